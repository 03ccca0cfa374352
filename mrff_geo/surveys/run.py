"""`mrff_geo.survey` and `mrff_geo.estimate_survey`"""

import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mrff_geo_models.card import Inputs

from ..engines.choose import check_device, load_engine
from ..errors import OptionError, SceneError
from ..features import SceneResult
from ..job import Job
from ..messages import log, some
from ..model import ModelLike, load_model
from ..output.files import check_place
from ..output.target import Target
from ..paths import PathLike, file_name
from ..scenes.areas import AreaLike, describe_area, read_area
from ..scenes.scene import Reading, Scene, open_scene
from ..settings import Cutting, keeping
from ..tiling import Block, window_groups
from .cluster import cluster_runner, connected
from .combine import combine, keep_apart
from .inputs import Inventory, take_inventory
from .pace import seconds_a_pixel
from .region import choose_crs
from .zones import read_zones, zone_table

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

_MOST_SHIFT = 200


class PartialSurveyWarning(UserWarning):
    """Some scenes could not be searched."""


def survey(
    *inputs: PathLike | Sequence[PathLike],
    output: PathLike | None = None,
    model: ModelLike = None,
    tile_size: int = 600,
    stride: int | None = None,
    single_pass: bool = False,
    confidence: float | None = None,
    classes: Sequence[str] | None = None,
    min_size: float | None = None,
    max_size: float | None = None,
    merge: str | None = None,
    geometry: str | None = None,
    aoi: AreaLike | None = None,
    exclude: AreaLike | None = None,
    bands: Sequence[int] | None = None,
    resolution: float | None = None,
    height: float | None = None,
    dem: PathLike | None = None,
    asset: str | None = None,
    crs: str | None = None,
    max_shift: float = 15.0,
    per_scene: bool = False,
    zones: Any = None,
    scheduler: Any = None,
    workers: int | None = None,
    device: str = "auto",
    layer: str = "detections",
    overwrite: bool = False,
    progress: bool = False,
) -> "GeoDataFrame":
    """Find the objects in many scenes, each once, and write them to `output` if it is given.

    Returns what `detect` does. Scenes that failed are in `attrs["failed"]`, with a
    PartialSurveyWarning. `scheduler` is an address or a Dask Client; the other arguments are the
    options of `mrff-geo survey`.
    """
    if not 0 <= max_shift <= _MOST_SHIFT:
        raise OptionError(
            f"--max-shift {max_shift} is past the limits; give 0 to {_MOST_SHIFT} metres."
        )
    if zones is not None and output is None:
        raise OptionError("The zones' table is a layer of the output; give an output too.")
    check_device(device)
    loaded, cutting = load_model(model), Cutting(tile_size, stride, single_pass)
    keep = keeping(
        loaded.card, single_pass, confidence, classes, merge, geometry, min_size, max_size
    )
    target = (
        None
        if output is None
        else Target(Path(output), layer, overwrite, (), [aoi, exclude], zones is not None)
    )
    job = Job("survey", loaded, cutting, keep, target, progress)
    with job.claimed(), ExitStack() as stack:
        inventory = take_inventory(inputs, asset, height, dem)
        scenes = _open(
            inventory,
            loaded.card.inputs,
            Reading(bands, resolution, read_area(aoi), read_area(exclude)),
        )
        if target:
            check_place(target.path, [scene.header.path for scene in scenes])
        job.failed = inventory.failed
        out_crs, near = choose_crs([scene.header for scene in scenes], crs)
        job.check(scenes, out_crs)
        districts = None if zones is None else read_zones(zones, out_crs, near)
        if scheduler is None and workers is None:
            runner = job.local_runner(device)
        else:
            runner, job.device = cluster_runner(
                stack.enter_context(connected(scheduler, workers)), loaded, device
            )

        results: dict[int, SceneResult] = {}
        for number, result in job.search(scenes, runner, out_crs, near):
            if isinstance(result, SceneError):
                job.failed[scenes[number].header.path] = str(result)
            else:
                results[number] = result
        if not results:
            raise _nothing_readable(job.failed)
        results = dict(sorted(results.items()))
        # Scenes with no georeference all lie at one place, and have no ground in common.
        apart = per_scene or not all(scene.header.placement.georeferenced for scene in scenes)
        objects = keep_apart(results, keep) if apart else combine(results, keep, out_crs, max_shift)
        detections = job.table(objects, scenes, out_crs)
        wanted = [
            name
            for name, level in zip(loaded.card.classes, keep.thresholds, strict=True)
            if level <= 1
        ]
        by_zone = districts and zone_table(
            districts, detections, [r.coverage for r in results.values()], wanted
        )
        options = {
            "aoi": describe_area(aoi),
            "exclude": describe_area(exclude),
            "max_shift": max_shift,
            "per_scene": apart,
        }
        job.finish(detections, list(results.values()), out_crs, options, scenes, by_zone)
    detections.attrs["skipped"] = inventory.skipped
    if job.failed:
        warnings.warn(f"Not searched: {some(list(job.failed))}", PartialSurveyWarning, stacklevel=2)
    return detections


def estimate_survey(
    *inputs: PathLike | Sequence[PathLike],
    model: ModelLike = None,
    tile_size: int = 600,
    stride: int | None = None,
    single_pass: bool = False,
    aoi: AreaLike | None = None,
    exclude: AreaLike | None = None,
    bands: Sequence[int] | None = None,
    resolution: float | None = None,
    height: float | None = None,
    dem: PathLike | None = None,
    asset: str | None = None,
    device: str = "auto",
) -> dict[str, Any]:
    """What `survey` would take on this machine, from the headers and a few trial windows."""
    loaded, cutting = load_model(model), Cutting(tile_size, stride, single_pass)
    inventory = take_inventory(inputs, asset, height, dem)
    scenes = _open(
        inventory,
        loaded.card.inputs,
        Reading(bands, resolution, read_area(aoi), read_area(exclude)),
    )
    tilings = [cutting.tiling(scene.grid, loaded.card) for scene in scenes]
    counts = np.array(
        [sum(map(len, window_groups(*pair))) for pair in zip(scenes, tilings, strict=True)]
    )
    pixels = [
        scene.grid.rows * scene.grid.columns if scene.area is None else scene.area.area
        for scene in scenes
    ]
    km2 = (
        sum(
            n * (scene.grid.resolution or np.nan) ** 2
            for n, scene in zip(pixels, scenes, strict=True)
        )
        / 1e6
    )

    engine, pace = load_engine(loaded, device), 0.0
    if counts.any():
        scene, tiling = scenes[counts.argmax()], tilings[counts.argmax()]
        block = Block(scene, 0, tiling, next(window_groups(scene, tiling)), 0.5)
        pace = seconds_a_pixel(block, engine)
    return {
        "scenes": len(scenes),
        "area_km2": float(km2) if np.isfinite(km2) else None,
        "windows": int(counts.sum()),
        "seconds": float(counts @ [tiling.x.size * tiling.y.size for tiling in tilings] * pace),
        "device": engine.name,
        "skipped": inventory.skipped,
        "failed": inventory.failed,
    }


def _open(inventory: Inventory, inputs: Inputs, reading: Reading) -> list[Scene]:
    """Every scene, decided. A fault that an option would mend stops the run here."""
    scenes = []
    for header in inventory.headers:
        try:
            if reading.misses(header):
                inventory.skipped[header.path] = "scene outside --aoi"
            else:
                scenes.append(open_scene(header, inputs, reading))
        except SceneError as error:
            inventory.failed[header.path] = str(error)
    for kind in Counter(inventory.skipped.values()):
        names = [file_name(path) for path, own in inventory.skipped.items() if own == kind]
        log.info("Skipped, as a %s: %s", kind, some(names))
    if not scenes:
        raise _nothing_readable(inventory.failed)
    kinds = {
        (s.bands, s.header.dtype, s.header.placement.remark, round(s.resolution or 0, 2)): s
        for s in scenes
    }
    log.info("%s scenes, such as:", f"{len(scenes):,}")
    for scene in list(kinds.values())[:5]:
        log.info("  %s", scene.describe())
    return scenes


def _nothing_readable(failed: dict[str, str]) -> SceneError:
    return SceneError(
        next(
            iter(failed.values()),
            "There is no scene to search in these inputs; check them, and --aoi.",
        )
    )
