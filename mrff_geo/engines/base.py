"""The one interface that every engine has."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from mrff_geo_models.architecture import COARSEST_STRIDE

from ..detections import Detections
from ..geometry import Ints, box_area
from ..outlines import trace


class Windows(NamedTuple):
    """Windows of one size in one image."""

    image: NDArray[np.uint8]
    """(row, column, band)"""
    origins: Ints
    """(window, [x, y])"""
    size: tuple[int, int]
    """(width, height)"""

    def pixels(self, index: int) -> NDArray[np.uint8]:
        x, y = self.origins[index]
        return self.image[y : y + self.size[1], x : x + self.size[0]]

    @property
    def padded_shape(self) -> tuple[int, int, int]:
        """The (row, column, band) that a network takes: a window is padded, never shrunk."""
        width, height = (-(-side // COARSEST_STRIDE) * COARSEST_STRIDE for side in self.size)
        return height, width, self.image.shape[2]


class Engine(Protocol):
    name: str
    """The device and the precision, for people to read."""

    def __call__(self, windows: Windows, floor: float) -> Detections:
        """Detections over `floor`, each in its window's pixels. Threads may call it at once."""


def from_network(
    windows: Windows,
    view: NDArray,
    boxes: NDArray,
    scores: NDArray,
    classes: NDArray,
    masks: NDArray,
) -> Detections:
    """Our network's output, cut to the window, with its masks traced."""
    inside = boxes.astype(float).clip(0, windows.size * 2)
    kept = box_area(inside) >= 1
    outlines = (
        trace(masks[kept], boxes[kept].astype(float), windows.size) if masks.shape[1] else None
    )
    return Detections(inside[kept], scores[kept].astype(float), classes[kept], view[kept], outlines)
