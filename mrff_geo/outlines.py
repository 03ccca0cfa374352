"""From mask logits to valid polygons."""

from functools import cache

import contourpy
import numpy as np
import shapely
from numpy.typing import NDArray

from mrff_geo_models.architecture import MASK_REACH

from .geometry import Floats, Shapes, box_shapes, repaired

_TOLERANCE = 0.2  # in mask samples
_AT_ONCE = 128  # tracing takes 30 kB a mask, which a thread's heap would keep for good
_SMALL_PART = 0.15
_SMALL_HOLE = 0.002


def trace(masks: NDArray[np.float32], boxes: Floats, size: tuple[int, int]) -> Shapes:
    """The outline of each (detection, row, column) mask, within a window of (width, height).

    A mask with nothing in it gives its box.
    """
    cuts = range(_AT_ONCE, len(masks), _AT_ONCE)
    parts = zip(np.split(masks, cuts), np.split(boxes, cuts), strict=True)
    return np.concatenate([_trace(*part, size) for part in parts])


@cache
def _sample_places(pitch: int) -> tuple[Floats, ...]:
    return np.meshgrid(np.arange(pitch, dtype=float), np.arange(_AT_ONCE * pitch, dtype=float))


def _trace(masks: NDArray[np.float32], boxes: Floats, size: tuple[int, int]) -> Shapes:
    count, side = masks.shape[:2]
    shapes = np.full(count, None, object)
    if count:
        # The masks are stacked with a blank border each, so that one call traces them all.
        pitch = side + 2
        sheet = np.full((count, pitch, pitch), -4.0)
        sheet[:, 1:-1, 1:-1] = masks.clip(-4, 4)
        x, y = (axis[: count * pitch] for axis in _sample_places(pitch))
        # The threaded tracer uses just this thread here, but it lets other threads run.
        tracer = contourpy.contour_generator(
            x, y, sheet.reshape(-1, pitch), name="threaded", fill_type="ChunkCombinedOffsetOffset"
        )
        (points,), (rings,), (parts,) = tracer.filled(0, 5)  # type: ignore[misc]
        if points is not None:
            pieces = shapely.from_ragged_array(shapely.GeometryType.POLYGON, points, (rings, parts))
            owner = (points[rings[parts[:-1]], 1] // pitch).astype(int)  # type: ignore[index]
            pieces = shapely.simplify(pieces, _TOLERANCE, preserve_topology=False)
            pieces, whose = shapely.get_parts(
                pieces, return_index=True
            )  # simplifying may split one
            owner = owner[whose]
            xy, piece = shapely.get_coordinates(pieces, return_index=True)
            box = boxes[owner[piece]]
            xy[:, 1] -= owner[piece] * pitch
            xy = ((xy - 0.5) / side - 0.5) * MASK_REACH * (box[:, 2:] - box[:, :2])
            xy = (xy + (box[:, :2] + box[:, 2:]) / 2).clip(0, size)
            _gather(shapely.set_coordinates(pieces, xy), owner, shapes)
    shapes = repaired(shapes)
    blank = ~(shapely.area(shapes) > 0)
    shapes[blank] = box_shapes(boxes[blank].clip(0, size * 2))
    return shapes


def _gather(pieces: Shapes, owner: NDArray[np.int64], shapes: Shapes) -> None:
    """Put each owner's pieces into `shapes` as one geometry, without the crumbs."""
    area, largest = shapely.area(pieces), np.zeros(len(shapes))
    np.maximum.at(largest, owner, area)
    kept = np.flatnonzero(area > _SMALL_PART * largest[owner])
    shapes[owner[kept]] = pieces[kept]
    several = kept[np.bincount(owner[kept])[owner[kept]] > 1]
    if len(several):
        several = several[np.argsort(owner[several], kind="stable")]
        shapely.multipolygons(pieces[several], indices=owner[several], out=shapes)


def without_pinholes(shapes: Shapes) -> Shapes:
    """Shapes without the specks of holes that the union of wavering outlines leaves."""
    shapes = shapes.copy()
    for i in np.flatnonzero(shapely.get_num_interior_rings(shapes)):
        shape = shapes[i]
        holes = [r for r in shape.interiors if shapely.Polygon(r).area > _SMALL_HOLE * shape.area]
        shapes[i] = shapely.Polygon(shape.exterior, holes)
    return shapes
