"""The ground that was really searched: the scene less its nodata and its black collar."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray

from .geometry import Bools, Shapes
from .scenes.areas import polygons_of
from .scenes.reader import EMPTY, IMAGERY, Rect

CELL = 4
"""Blank ground is traced in cells of this many pixels a side."""


class Blanks(NamedTuple):
    """Polygons in working pixels."""

    empty: Shapes
    dark: Shapes
    """Black or empty, and reaching the block's edge. Whether it is a collar is known only later."""


def _highest(state: NDArray[np.uint8], before: int) -> NDArray[np.uint8]:
    """The highest of each run of CELL rows. The first run starts `before` rows outside."""
    rows = np.arange(CELL)[:, None] + np.arange(-before, len(state), CELL)
    return reduce(np.maximum, (state[own] for own in rows.clip(0, len(state) - 1)))


def _reaching_the_edge(mask: Bools) -> Bools:
    ringed = np.pad(mask.astype(np.uint8, "C"), 1, constant_values=1)
    cv2.floodFill(ringed, None, (0, 0), (2,))
    return ringed[1:-1, 1:-1] == 2


def find_blanks(state: NDArray[np.uint8] | None, rect: Rect) -> Blanks:
    if state is None:
        return Blanks(np.empty(0, object), np.empty(0, object))
    left, top = rect.x0 % CELL, rect.y0 % CELL
    cells = _highest(_highest(state, top).T, left).T
    place = Affine.translation(rect.x0 - left, rect.y0 - top) * Affine.scale(CELL)
    masks = cells == EMPTY, _reaching_the_edge(cells != IMAGERY)
    return Blanks(*(np.array(polygons_of(mask, place), object) for mask in masks))


def imagery(frame: Any, read: Sequence[Rect], blanks: Sequence[Blanks]) -> Any:
    """The part of the frame that holds imagery, as far as the rectangles that were read show."""
    empty = [shape for blank in blanks for shape in blank.empty]
    dark = [shape for blank in blanks for shape in blank.dark]
    if not empty and not dark:
        return frame
    parts = shapely.get_parts(shapely.union_all(dark))
    inside = shapely.union_all([shapely.box(*rect) for rect in read])
    collar = parts[~shapely.contains_properly(inside, parts)]
    return frame.difference(shapely.union_all([*empty, *collar])).simplify(0)
