"""Tiles of the early maps: any frame is cut rightly from them, and little is made twice."""

from concurrent.futures import Future
from functools import partial

import numpy as np
import pytest

from mrff_geo.engines.base import Windows
from mrff_geo.engines.frames import frames
from mrff_geo.engines.tiles import Tiles, gather


def places(box):
    """Maps at two strides, in which each cell holds its own place in the scene."""
    x0, y0, x1, y1 = box
    return [np.dstack(np.mgrid[y0:y1:stride, x0:x1:stride]) for stride in (4, 8)]


class Maker:
    def __init__(self):
        self.tiles, self.made = Tiles(), 0

    def start(self, windows, box):
        self.made += np.prod(box[2:] - box[:2])
        future = Future()
        future.set_result(places(box + windows.corner * 2))
        return future

    def block(self, origins, scene="one", size=600):
        boxes = frames(origins, (size, size), 32)
        corner = tuple(boxes[:, :2].min(0))
        windows = Windows(None, origins - corner, (size, size), 32, scene, corner)
        tiles = self.tiles.under(windows, boxes, partial(self.start, windows))
        for box in boxes:
            assert all(map(np.array_equal, gather(tiles, box), places(box), strict=True))
        return tiles


def rows(first, count, across=13, stride=300):
    return np.mgrid[:across, first : first + count].reshape(2, -1).T * stride


@pytest.mark.parametrize("down", [1, 3])
def test_a_column_of_blocks_makes_each_part_once(down):
    maker, held = Maker(), None
    for first in range(0, 6, down):
        held = maker.block(rows(first, down))
    assert held
    assert maker.made == 4208 * 2104


@pytest.mark.parametrize("scenes", [("one", "another"), (None, None)])
def test_scenes_share_nothing(scenes):
    maker = Maker()
    first, second = (maker.block(rows(0, 2), scene) for scene in scenes)
    assert not set(first) & set(second)


def test_a_tile_that_nobody_holds_is_forgotten():
    maker = Maker()
    for _ in range(2):
        maker.block(rows(0, 1))
    assert maker.made == 2 * 4208 * 608


@pytest.mark.parametrize("seed", range(12))
def test_blocks_with_gaps_in_any_order(seed):
    rng, maker, held = np.random.default_rng(seed), Maker(), []
    size = int(rng.integers(100, 1300))
    stride = int(rng.integers(size // 4, size * 3 // 4))
    for first in rng.permutation(6):
        origins = rows(first, 2, 6, stride)
        kept = rng.permutation(origins)[: rng.choice([2, 12])]
        held.append(maker.block(kept, size=size))
