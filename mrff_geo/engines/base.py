"""The one interface that every engine has."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ..detections import Detections
from ..geometry import Ints


class Windows(NamedTuple):
    """Windows of one size in one image."""

    image: NDArray[np.uint8]
    """(row, column, band)"""
    origins: Ints
    """(window, [x, y])"""
    size: tuple[int, int]
    """(width, height)"""
    context: int = 0
    """See `Tiling`."""
    scene: object = None
    """If given, the image is a part of this, and equal scenes have the same pixels."""
    corner: tuple[int, int] = (0, 0)
    """(x, y) of the image in the scene"""

    def pixels(self, index: int) -> NDArray[np.uint8]:
        x, y = self.origins[index]
        return self.image[y : y + self.size[1], x : x + self.size[0]]


class Engine(Protocol):
    name: str
    """The device and the precision, for people to read."""

    def __call__(self, windows: Windows, floor: float) -> Detections:
        """Detections over `floor`, each in its window's pixels. Threads may call it at once."""
