"""Makes a reader's rows fit their image: repaired, clipped, named alike, and each once."""

from collections.abc import Callable

import numpy as np
import shapely

from ..errors import LabelError
from ..geometry import Shapes, box_area, repaired, shape_iou
from ..scenes.header import Header
from .table import IGNORED, OBJECT, Notes, Row, Source

_TWICE_IOU = 0.7
_MOSTLY_OFF = 0.3


def kind_of(source: Source) -> str:
    """Whether the source is of points, boxes or real outlines. One outline can be a rectangle."""
    shapes = np.array([row.shape for rows in source.rows.values() for row in rows], object)
    points = shapely.get_dimensions(shapes) == 0
    if points.any() and points.mean() > 0.5:
        return "point"
    return "box" if are_boxes(shapes) else "outline"


def are_boxes(shapes: Shapes) -> bool:
    shapes = shapes[shapely.area(shapes) > 0]
    filled = shapely.area(shapes) / box_area(shapely.bounds(shapes).reshape(-1, 4))
    # A box that was drawn in another CRS is turned a little.
    boxes = filled > np.where(shapely.get_num_coordinates(shapes) == 5, 0.85, 0.98)
    return not len(boxes) or boxes.mean() > 0.75


def clean(
    rows: list[Row],
    header: Header,
    source: Source,
    kind: str,
    point_pixels: float | None,
    rename: Callable[[str], str],
    notes: Notes,
) -> tuple[Shapes, np.ndarray, np.ndarray]:
    """The shapes, names and roles of the rows that can be used."""
    shapes = np.array([row.shape for row in rows], object)
    names = np.array([rename(row.name) for row in rows], object)
    roles = np.array([row.role for row in rows], "U8")

    def note(reason: str, which: np.ndarray) -> None:
        notes.add(reason, *(rows[i].where for i in np.flatnonzero(which)))

    if source.normalised:
        shapes = shapely.transform(shapes, lambda xy: xy * header.shape[::-1])
    points = shapely.get_dimensions(shapes) == 0
    if points.any():
        if point_pixels is None:
            raise LabelError(
                f"{source.name} holds points; give --point-size, the width of an object in metres."
            )
        shapes[points] = shapely.buffer(shapes[points], point_pixels / 2, quad_segs=4)
    shapes = repaired(shapes)
    if kind == "box":
        shapes = np.where(shapely.area(shapes) > 0, shapely.envelope(shapes), shapes)
    area = shapely.area(shapes)
    note("Flat shapes, skipped", area == 0)

    over = (area > 0) & ~points & ~shapely.covered_by(shapes, header.frame)
    shapes[over] = shapely.intersection(shapes[over], header.frame)
    left = shapely.area(shapes)
    note("Shapes outside their image, skipped", over & (left == 0))
    note("Shapes over the image's edge, clipped", over & (left > 0) & (left < 0.999 * area))
    if source.partial:  # on the map, the rest of such an object is simply another scene's
        roles[left < _MOSTLY_OFF * area] = IGNORED

    unnamed = (names == "") & (roles == OBJECT)
    if len(source.classes) == 1:
        names[unnamed] = rename(*source.classes)
    else:
        note("Labels with no class, skipped", unnamed)
        roles[unnamed] = IGNORED

    kept = left > 0
    real = np.flatnonzero(kept & (roles == OBJECT))
    a, b = real[shapely.STRtree(shapes[real]).query(shapes[real])]
    a, b = (side[(a < b) & (names[a] == names[b])] for side in (a, b))
    twice = np.isin(np.arange(len(rows)), b[shape_iou(shapes[a], shapes[b]) >= _TWICE_IOU])
    note("Objects labelled twice, counted once", twice)
    kept &= ~twice
    return shapes[kept], names[kept].astype(str), roles[kept]
