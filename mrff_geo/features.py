"""Objects placed on the map, measured on the ground, and set out as the user's table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely
from numpy.typing import NDArray

from . import crs as systems
from .detections import Objects
from .geometry import (
    Floats,
    Shapes,
    box_centres,
    box_shapes,
    each_point,
    mapped_area,
    on_all_cores,
    repaired,
)
from .pipeline import Sighted
from .scenes.scene import Scene
from .settings import Keeping

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


@dataclass(frozen=True, kw_only=True)
class Placed(Objects):
    """Objects in the output's CRS. Their `view` is the scene's number."""

    rectangles: Shapes
    """Each box as its scene saw it, which may be turned on the map."""


@dataclass(frozen=True)
class SceneResult:
    scene: Scene
    objects: Placed
    coverage: Any
    windows: int


def place(
    sighted: Sighted, objects: Objects, number: int, crs: str | None, near: float | None
) -> SceneResult:
    """`near` is a longitude of the region, for an output in degrees."""
    scene = sighted.scene
    convert = systems.converter(scene.header.placement.crs, crs, near)

    def to_output(xy: Floats) -> Floats:
        return convert(scene.to_map(xy))

    def on_map(part: Objects) -> Placed:
        columns = vars(part.mapped(to_output)) | {"view": np.full(len(part), number)}
        return Placed(**columns, rectangles=shapely.transform(box_shapes(part.boxes), to_output))

    placed = Placed.join([on_map(objects[rows]) for rows in objects.parts()])
    straight = scene.header.placement.transform is not None and systems.same(
        scene.header.placement.crs, crs
    )
    coverage = (
        shapely.transform(sighted.coverage, to_output)
        if straight
        else mapped_area(sighted.coverage, to_output)
    )
    return SceneResult(scene, placed, coverage, sighted.windows)


def stated_metres_per_unit(scene: Scene) -> float:
    """For a scene with no CRS: what --resolution makes of one of its map units, or NaN."""
    return (scene.resolution or np.nan) / np.sqrt(np.linalg.norm(scene.header.pixel, axis=0).prod())


def _measure(objects: Placed, metres: Floats, turned: bool) -> dict[str, NDArray]:
    """The sizes, and the smallest `rectangles` if `turned`. Both are found on the ground."""
    known = np.isfinite(metres).all((1, 2))
    metres = np.where(np.reshape(known, (-1, 1, 1)), metres, np.eye(2))
    centres = box_centres(objects.boxes)
    shapes = objects.rectangles if objects.outlines is None else objects.outlines
    ground = each_point(shapes, lambda xy, i: np.einsum("ngm,nm->ng", metres[i], xy - centres[i]))
    rectangles = (
        ground if objects.outlines is None else on_all_cores(shapely.oriented_envelope, ground)
    )
    xy, owner = shapely.get_coordinates(rectangles, return_index=True)
    first = np.searchsorted(owner, np.arange(len(objects)))
    sides = np.array([np.hypot(*(xy[first + i + 1] - xy[first + i]).T) for i in (0, 1)])
    sizes = {"area_m2": shapely.area(ground), "length_m": sides.max(0), "width_m": sides.min(0)}
    columns = {name: np.where(known, size, np.nan) for name, size in sizes.items()}
    if turned:
        back = np.linalg.inv(metres)
        columns["rectangles"] = each_point(
            rectangles, lambda xy, i: np.einsum("nmg,ng->nm", back[i], xy) + centres[i]
        )
    return columns


def feature_table(
    objects: Placed,
    scenes: Sequence[Scene],
    classes: Sequence[str],
    keeping: Keeping,
    crs: str | None,
) -> "GeoDataFrame":
    from geopandas import GeoDataFrame

    objects = objects[np.argsort(-objects.scores, kind="stable")]
    metres = systems.metres_per_unit(crs, box_centres(objects.boxes))
    if crs is None:
        metres = np.multiply.outer(
            np.array([stated_metres_per_unit(s) for s in scenes])[objects.view], np.eye(2)
        )
    turned = keeping.geometry == "rotated"
    parts = [_measure(objects[rows], metres[rows], turned) for rows in objects.parts()]
    sizes = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    shapes = sizes.pop("rectangles", objects.rectangles)
    if keeping.geometry == "outline":
        shapes = repaired(objects.shapes)
    elif keeping.geometry == "point":
        shapes = shapely.centroid(objects.shapes)
    columns = {
        "class": np.array(classes, object)[objects.classes],
        "confidence": objects.scores,
        **sizes,
        "views": objects.sightings.astype(np.int32),
        "at_edge": objects.cut,
        "scene": np.array([scene.header.name for scene in scenes], object)[objects.view],
        "acquired": np.array([scene.header.acquired for scene in scenes], object)[objects.view],
        "status": np.full(len(objects), None, object),
    }
    length = sizes["length_m"]
    kept = ~(length < (keeping.min_size or 0)) & ~(
        length > (np.inf if keeping.max_size is None else keeping.max_size)
    )
    return GeoDataFrame(
        {name: column[kept] for name, column in columns.items()}, geometry=shapes[kept], crs=crs
    )
