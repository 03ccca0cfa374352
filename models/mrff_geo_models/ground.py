"""Labelled ground as the training loop sees it: arrays, in pixels."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

LABELLED_CELL = 4
"""Pixels along one side of a cell of `Ground.labelled`."""

Outline = list[NDArray[np.float32]]
"""Rings of (point, [x, y]). A ring inside another is a hole."""


@dataclass(frozen=True)
class Ground:
    """One image, or one labelled part of a large scene. Boxes are [x0, y0, x1, y1]."""

    path: Path
    """An .npy file of (row, column, band) uint8, mapped for each crop and never loaded whole."""
    shape: tuple[int, int]
    source: int
    """Sources share the attention of training more evenly than their sizes would."""
    taught: NDArray[np.bool_]
    """By class: whether ground with no label is known to hold none."""
    labelled: NDArray[np.uint8] | None
    """Non-zero in the cells where labelling is complete. None means everywhere."""
    boxes: NDArray[np.float32]
    classes: NDArray[np.int64]
    outlines: list[Outline | None]
    teaches_masks: bool
    """False if the outlines only let crops turn freely, as circles round points do."""
    ignored: NDArray[np.float32]
    """Boxes that are neither object nor background."""
    rejected: NDArray[np.float32]
    """Boxes of known false alarms, which are shown more often than other background."""

    def pixels(self) -> NDArray[np.uint8]:
        return np.load(self.path, mmap_mode="r")
