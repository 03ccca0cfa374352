"""Vectorised helpers on boxes, as (n, [x0, y0, x1, y1]) arrays, and on arrays of shapes."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray

from .cores import usable_cores

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Shapes = NDArray[np.object_]
Mapping = Callable[[Floats], Floats]
"""From (n, [x, y]) points in one frame to the same points in another."""

_ROWS_A_PART = 64


def on_all_cores(function: Callable[..., NDArray], *columns: NDArray) -> NDArray:
    """A slow row-by-row function of shapely's, which lets other threads run, done in parts."""
    if (count := min(4 * usable_cores(), len(columns[0]) // _ROWS_A_PART)) < 2:
        return function(*columns)
    with ThreadPoolExecutor(usable_cores()) as pool:
        parts = pool.map(function, *(np.array_split(column, count) for column in columns))
        return np.concatenate(list(parts))


def apply(transform: Affine, xy: Floats) -> Floats:
    a, b, c, d, e, f = transform[:6]
    return np.column_stack([a * xy[:, 0] + b * xy[:, 1] + c, d * xy[:, 0] + e * xy[:, 1] + f])


def box_area(boxes: Floats) -> Floats:
    return np.maximum(boxes[:, 2] - boxes[:, 0], 0) * np.maximum(boxes[:, 3] - boxes[:, 1], 0)


def box_overlap(a: Floats, b: Floats) -> Floats:
    """Row by row, the box that both cover. It is inverted where there is none."""
    return np.hstack([np.maximum(a[:, :2], b[:, :2]), np.minimum(a[:, 2:], b[:, 2:])])


def box_iou(a: Floats, b: Floats) -> Floats:
    shared = box_area(box_overlap(a, b))
    return shared / np.maximum(box_area(a) + box_area(b) - shared, 1e-300)


def box_centres(boxes: Floats) -> Floats:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def grown(boxes: Floats, margin: NDArray[np.floating] | float) -> Floats:
    return boxes + np.multiply.outer(margin, [-1, -1, 1, 1])


def box_shapes(boxes: Floats) -> Shapes:
    return shapely.box(*boxes.T)


def shape_iou(a: Shapes, b: Shapes) -> Floats:
    shared = shapely.area(shapely.intersection(a, b))
    return shared / np.maximum(shapely.area(a) + shapely.area(b) - shared, 1e-300)


def each_point(shapes: Shapes, move: Callable[[Floats, Ints], Floats]) -> Shapes:
    """Shapes with their points moved by a function that is told whose each point is."""
    xy, owner = shapely.get_coordinates(shapes, return_index=True)
    return shapely.set_coordinates(shapes.copy(), move(xy, owner))


def translated(shapes: Shapes, shifts: Floats) -> Shapes:
    return each_point(shapes, lambda xy, owner: xy + shifts[owner]) if shifts.any() else shapes


def repaired(shapes: Shapes) -> Shapes:
    """The same ground as valid polygons."""
    broken = ~shapely.is_valid(shapes)
    if broken.any():
        shapes = shapes.copy()
        shapes[broken] = shapely.make_valid(
            shapes[broken], method="structure", keep_collapsed=False
        )
    return shapes


def mapped_area(area: Any, mapping: Mapping) -> Any:
    """One area in another frame, its edges cut short enough to follow any curve."""
    if area.is_empty:
        return area
    x0, y0, x1, y1 = area.bounds
    dense = shapely.segmentize(area, max(x1 - x0, y1 - y0) / 32)
    return repaired(shapely.transform(np.array([dense]), mapping))[0]


def components(count: int, a: Ints, b: Ints) -> Ints:
    """For each of `count` nodes, the lowest node that the links a–b connect it to."""
    root = np.arange(count)
    while (apart := root[a] != root[b]).any():
        a, b = a[apart], b[apart]
        np.minimum.at(root, np.maximum(root[a], root[b]), np.minimum(root[a], root[b]))
        while ((above := root[root]) != root).any():
            root = above
    return root


def run_starts(keys: NDArray[Any]) -> Ints:
    """Where each run of equal keys begins."""
    return np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]][: len(keys)])


def best_of(keys: Ints, merit: NDArray[Any]) -> Ints:
    """For each distinct key, in order, the row of highest merit; the first of equals."""
    order = np.argsort(keys, kind="stable")
    starts = run_starts(keys[order])
    if not len(starts):
        return starts
    ranked = merit[order]
    top = np.repeat(np.maximum.reduceat(ranked, starts), np.diff(np.r_[starts, len(keys)]))
    winners = order[ranked == top]
    return winners[run_starts(keys[winners])]
