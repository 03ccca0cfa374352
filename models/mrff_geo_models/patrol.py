"""Searches the training ground for false alarms, as `detect` would meet them.

Crops show little of the plain ground, and seldom at its own scale and colour. A class is looked for
only on ground that holds none of it: beside labelled objects, many an alarm is a real one.
"""

from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np
import torch

from .decode import Detector
from .ground import LABELLED_CELL, Ground
from .network import Network
from .sampler import Focus, at_box

_ROUNDS = 4  # over all the ground, in a run
_PIXEL_SHARE = 1 / 3  # of the crops', at most, which is about a tenth of the time
_TILE, _PAD = 1024, 128
_FLOOR, _CONFIDENT = 0.15, 0.4
_MOST_IN_A_TILE = 8


def _absent(ground: Ground) -> np.ndarray:
    return ground.taught & (np.bincount(ground.classes, minlength=len(ground.taught)) == 0)


def _spans(side: int) -> list[tuple[int, int]]:
    return list(pairwise(np.linspace(0, side, -(-side // _TILE) + 1).astype(int).tolist()))


def _is_background(ground: Ground, x: float, y: float) -> bool:
    x0, y0, x1, y1 = ground.ignored.T
    return not ((x0 <= x) & (x <= x1) & (y0 <= y) & (y <= y1)).any() and (
        ground.labelled is None or ground.labelled[int(y / LABELLED_CELL), int(x / LABELLED_CELL)]
    )


class Patrol:
    def __init__(self, grounds: Sequence[Ground], seed: int) -> None:
        self._grounds = grounds
        self._tiles = [
            (i, rows, columns)
            for i, ground in enumerate(grounds)
            if _absent(ground).any()
            for rows, columns in product(*map(_spans, ground.shape))
        ]
        np.random.default_rng(seed).shuffle(self._tiles)

    def due(self, progress: float, crop_pixels: float) -> int:
        """How many tiles should have been searched by now."""
        rounds = min(int(progress * _ROUNDS) + 1, _ROUNDS)
        return min(rounds * len(self._tiles), int(_PIXEL_SHARE * crop_pixels / _TILE**2))

    @torch.no_grad()
    def search(self, network: Network, turn: int, device: torch.device) -> list[Focus]:
        """The false alarms in the tile whose turn it is. A confident one is given twice."""
        i, (y0, y1), (x0, x1) = self._tiles[turn % len(self._tiles)]
        ground = self._grounds[i]
        pixels = ground.pixels()[None, y0:y1, x0:x1]
        pixels = np.pad(pixels, [(0, 0), (0, (y0 - y1) % _PAD), (0, (x0 - x1) % _PAD), (0, 0)])
        floor = torch.tensor([_FLOOR], device=device)
        kept = Detector(network)(torch.from_numpy(pixels).to(device), floor)
        boxes, scores, classes = (column.cpu().numpy() for column in kept[1:4])
        boxes = (boxes + (x0, y0) * 2).clip((x0, y0) * 2, (x1 - 1, y1 - 1) * 2)
        wanted = np.flatnonzero(_absent(ground)[classes])[:_MOST_IN_A_TILE]
        alarms = [at_box(i, boxes[n]) for n in (*wanted, *wanted[scores[wanted] > _CONFIDENT])]
        return [alarm for alarm in alarms if _is_background(ground, alarm.x, alarm.y)]
