"""`mrff_geo.detect`"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from .errors import OptionError, SceneError
from .job import Job
from .messages import log
from .model import ModelLike, load_model
from .output.target import Target
from .paths import PathLike, is_remote
from .scenes.areas import AreaLike, describe_area, read_area
from .scenes.header import read_header
from .scenes.scene import Reading, open_scene
from .settings import Cutting, keeping

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


def detect(
    scene: PathLike,
    output: PathLike | None = None,
    *,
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
    device: str = "auto",
    layer: str = "detections",
    overwrite: bool = False,
    progress: bool = False,
) -> "GeoDataFrame":
    """Find the objects in one scene, and write them to `output` if it is given.

    Returns one row for each object, in the scene's CRS, with the run's figures in `attrs`.
    The arguments are the options of `mrff-geo detect`.
    """
    loaded, cutting = load_model(model), Cutting(tile_size, stride, single_pass)
    keep = keeping(
        loaded.card, single_pass, confidence, classes, merge, geometry, min_size, max_size
    )
    target = (
        None if output is None else Target(Path(output), layer, overwrite, [scene], [aoi, exclude])
    )
    job = Job("detect", loaded, cutting, keep, target, progress)
    with job.claimed():
        header = read_header(scene, height, dem)
        reading = Reading(bands, resolution, read_area(aoi), read_area(exclude))
        if reading.misses(header):
            extent = ", ".join(f"{x:.8g}" for x in header.footprint(header.placement.crs).bounds)
            raise OptionError(
                f"--aoi lies outside {header.name}, which spans {extent}; check its place and CRS."
            )
        opened, crs = open_scene(header, loaded.card.inputs, reading), header.placement.crs
        job.check([opened], crs)
        log.info("%s", opened.describe())
        ((_, result),) = job.search([opened], job.local_runner(device), crs)
        if isinstance(result, SceneError):
            if not is_remote(header.source):  # a connection may come back, but a bad file stays bad
                job.forget()
            raise result
        options = {"aoi": describe_area(aoi), "exclude": describe_area(exclude)}
        return job.finish(job.table(result.objects, [opened], crs), [result], crs, options)
