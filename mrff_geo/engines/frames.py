"""How our network sees windows: as frames on a patch of pixels.

Overlapping windows share the network's early layers, which run over patches that take no heed of
their sides. A patch reaches as far past the ground that it serves as those layers see, so a
window's result does not depend on how the patches lie.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mrff_geo_models.architecture import COARSEST_STRIDE, EARLY_STRIDES

from ..detections import Detections
from ..geometry import Ints, box_area
from ..outlines import trace
from .base import Windows

GRID = EARLY_STRIDES[-1]
"""Frames that share start on multiples of this."""


class Patch(NamedTuple):
    source: tuple[slice, slice]
    """The rows and columns of the image that go in its top left corner. The rest is black."""
    shape: tuple[int, int]
    """(row, column)"""
    boxes: Ints
    """(box, [x0, y0, x1, y1]) in the patch: the ground that it serves."""


def frame_size(size: tuple[int, int], context: int) -> Ints:
    """[width, height]: a window is padded, never shrunk."""
    slack = GRID - 1 if context else 0
    return -(-(np.array(size) + slack) // COARSEST_STRIDE) * COARSEST_STRIDE


def _insets(origins: Ints, context: int) -> Ints:
    """(window, [x, y]): where each window starts in its frame."""
    return origins % (GRID if context else 1)


def frames(origins: Ints, size: tuple[int, int], context: int) -> Ints:
    """(window, [x0, y0, x1, y1])"""
    starts = origins - _insets(origins, context)
    return np.hstack([starts, starts + frame_size(size, context)])


def reach(boxes: Ints, context: int) -> Ints:
    """[x0, y0, x1, y1] of all these boxes, with their context."""
    return np.r_[np.maximum(boxes[:, :2].min(0) - context, 0), boxes[:, 2:].max(0) + context]


def patch(windows: Windows, boxes: Ints) -> Patch:
    """The patch for these boxes of the image. With no context, it serves just one frame."""
    low, high = reach(boxes, windows.context).reshape(2, 2)
    (x0, y0), (x1, y1) = low.tolist(), (high if windows.context else low + windows.size).tolist()
    columns, rows = (high - low).tolist()
    return Patch(np.s_[y0:y1, x0:x1], (rows, columns), boxes - np.tile(low, 2))


def from_network(
    windows: Windows,
    view: NDArray,
    boxes: NDArray,
    scores: NDArray,
    classes: NDArray,
    masks: NDArray,
) -> Detections:
    """Our network's output, moved from frames to windows and cut to them, with masks traced."""
    boxes = boxes.astype(float) - np.tile(_insets(windows.origins[view], windows.context), 2)
    inside = boxes.clip(0, windows.size * 2)
    kept = box_area(inside) >= 1
    outlines = trace(masks[kept], boxes[kept], windows.size) if masks.shape[1] else None
    return Detections(inside[kept], scores[kept].astype(float), classes[kept], view[kept], outlines)
