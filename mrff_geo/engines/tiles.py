"""The early layers' maps of a scene, made in tiles so that each part is made about once."""

import math
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ..geometry import Ints
from .base import Windows
from .frames import GRID

_SIDE = 1100  # a larger tile spends little less on context, and each core works on one


@dataclass(frozen=True, eq=False)
class Tile:
    scene: object
    box: Ints
    """[x0, y0, x1, y1] in the scene"""
    maps: Future[list[NDArray]]
    """Each is (row, column, channel), and covers just the box."""


def _spans(low: int, high: int) -> list[tuple[int, int]]:
    cuts = np.linspace(low, high, math.ceil((high - low) / _SIDE) + 1) // GRID * GRID
    return list(pairwise(cuts.astype(int).tolist()))


class Tiles:
    """Hands out tiles, and knows of those that any thread still holds.

    Blocks go down a column, so each finds its top rows among the tiles of the one before.
    """

    def __init__(self) -> None:
        self._held: weakref.WeakSet[Tile] = weakref.WeakSet()
        self._turn = threading.Lock()

    def under(self, windows: Windows, frames: Ints, start: Callable[[Ints], Future]) -> list[Tile]:
        """Tiles that cover these (frame, [x0, y0, x1, y1]) of the scene.

        `start` begins to make a new one's maps, given its box in the windows' image.
        """
        scene, tiles = windows.scene or object(), []
        with self._turn:
            held = sorted((t for t in self._held if t.scene == scene), key=lambda t: t.box[1])
            for x0, x1 in _spans(int(frames[:, 0].min()), int(frames[:, 2].max())):
                over = frames[(frames[:, 0] < x1) & (frames[:, 2] > x0)]
                if not len(over):
                    continue
                top, bottom = int(over[:, 1].min()), int(over[:, 3].max())
                for tile in held:
                    left, upper, right, lower = tile.box
                    if (left, right) == (x0, x1) and upper <= top < min(lower, bottom):
                        tiles.append(tile)
                        top = min(lower, bottom)
                for y0, y1 in _spans(top, bottom):
                    box = np.array([x0, y0, x1, y1])
                    tiles.append(Tile(scene, box, start(box - windows.corner * 2)))
            self._held.update(tiles)
        return tiles


def cut(cells: NDArray, covered: Ints, box: Ints) -> NDArray:
    """The part of a (row, column, channel) map of the `covered` ground that lies in `box`."""
    x0, y0, x1, y1 = (box - [*covered[:2]] * 2) * len(cells) // (covered[3] - covered[1])
    return cells[y0:y1, x0:x1]


def gather(tiles: Sequence[Tile], frame: Ints) -> list[NDArray]:
    """A frame's maps, from the tiles that cover it."""
    maps: list[NDArray] = []
    boxes = np.array([tile.box for tile in tiles])
    parts = boxes.clip(np.tile(frame[:2], 2), np.tile(frame[2:], 2))
    for i in np.flatnonzero((parts[:, 2:] > parts[:, :2]).all(1)).tolist():
        box, sources = boxes[i], tiles[i].maps.result()
        if not maps:
            sides = (frame[2:] - frame[:2])[::-1]
            maps = [
                np.empty((*sides * len(x) // (box[3] - box[1]), x.shape[2]), x.dtype)
                for x in sources
            ]
        for cells, source in zip(maps, sources, strict=True):
            cut(cells, frame, parts[i])[:] = cut(source, box, parts[i])
    return maps
