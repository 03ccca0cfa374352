"""Searching blocks on this machine, with reading, inference and tracing all overlapped."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, groupby, islice
from typing import NamedTuple

import numpy as np

from .cores import usable_cores
from .coverage import Blanks, find_blanks
from .detections import Detections, nothing
from .engines.base import Engine, Windows
from .errors import SceneError
from .scenes.reader import IMAGERY, Pixels, SceneReader
from .tiling import Block

_PIXELS_AHEAD = 5_000_000  # for each reader
_MOST_READERS = 12
_RUN = 6  # neighbouring blocks that one reader takes, so that it decodes their shared rows once


class Searched(NamedTuple):
    """What a block gave, in the scene's working pixels."""

    found: Detections
    blanks: Blanks
    windows: int
    """Those that held imagery, and so were searched."""


Outcome = tuple[Block, Searched | SceneError]
Runner = Callable[[Iterable[Block]], Iterator[Outcome]]
"""Searches blocks, taking them as it has room, and gives their outcomes in any order.

It may pass over the rest of a scene that has failed.
"""


def search_block(block: Block, pixels: Pixels, engine: Engine) -> Searched:
    """`pixels` are those of the block's `read_rect`."""
    tiling, windows, state, corner = block.tiling, block.windows, pixels.state, block.read_rect[:2]
    inside = tiling.bounds(windows) - corner * 2
    if state is not None:
        shown = [state[y0:y1, x0:x1].max() == IMAGERY for x0, y0, x1, y1 in inside]
        windows, inside = windows[shown], inside[shown]
        x0, y0, x1, y1 = np.subtract(block.rect, corner * 2)
        state = state[y0:y1, x0:x1]
    found = nothing()
    if len(windows):
        size = tiling.x.size, tiling.y.size
        scene = block.number, block.scene
        part = Windows(pixels.image, inside[:, :2], size, tiling.context, scene, corner)
        found = engine(part, block.floor)
        found = replace(found.moved(inside[found.view, :2] + corner), view=windows[found.view])
    return Searched(found, find_blanks(state, block.rect), len(windows))


class BlockReader:
    """Reads blocks on one thread, and keeps the last one's scene open."""

    def __init__(self) -> None:
        self._open: SceneReader | None = None

    def read(self, block: Block) -> Pixels:
        if self._open is None or self._open.scene != block.scene:
            self.close()
            self._open = SceneReader(block.scene)
        return self._open.read(block.read_rect)

    def close(self) -> None:
        if self._open is not None:
            self._open.close()
        self._open = None


def _runs(blocks: Iterable[Block]) -> Iterator[list[Block]]:
    for (_, in_order), own in groupby(blocks, lambda b: (b.number, b.scene.header.in_order)):
        while run := list(islice(own, None if in_order else _RUN)):
            yield run


def _dealt(blocks: Iterable[Block], readers: int) -> Iterator[tuple[int, Block]]:
    """Each block with its reader's number. The readers take turns, each on a run of its own."""
    runs = _runs(blocks)
    turns = deque(enumerate(chain.from_iterable(runs) for _ in range(readers)))
    while turns:
        lane, own = turns.popleft()
        if block := next(own, None):
            turns.append((lane, own))
            yield lane, block


def local_runner(engine: Engine, readers: int | None = None) -> Runner:
    cores = usable_cores()
    # Decoding is an eighth of the work on a CPU, and most of it beside a GPU.
    share = 1 / 8 if engine.name.startswith("CPU") else 3 / 4
    readers = readers or min(_MOST_READERS, max(1, int(share * cores)))
    most_blocks = 4 * max(cores, readers)

    def run(blocks: Iterable[Block]) -> Iterator[Outcome]:
        lanes = [(ThreadPoolExecutor(1, "read"), BlockReader()) for _ in range(readers)]
        searchers = ThreadPoolExecutor(most_blocks, "search")
        waiting: deque[tuple[Block, Future[Searched]]] = deque()
        failed: set[int] = set()

        def search(block: Block, read: Future[Pixels]) -> Searched:
            return search_block(block, read.result(), engine)

        def enough_behind_the_oldest() -> bool:
            behind = [block for block, _ in waiting][1:]
            pixels = sum(block.pixels for block in behind)
            windows = sum(len(block.windows) for block in behind)
            return windows > cores and pixels > _PIXELS_AHEAD * readers

        def oldest() -> Outcome:
            block, future = waiting.popleft()
            try:
                return block, future.result()
            except SceneError as error:
                failed.add(block.number)
                return block, error

        try:
            for lane, block in _dealt(blocks, readers):
                if block.number in failed:
                    continue
                thread, reader = lanes[lane]
                future = searchers.submit(search, block, thread.submit(reader.read, block))
                waiting.append((block, future))
                while len(waiting) >= most_blocks or enough_behind_the_oldest():
                    yield oldest()
            while waiting:
                yield oldest()
        finally:
            for thread, reader in lanes:
                thread.shutdown(cancel_futures=True)
                reader.close()
            searchers.shutdown(cancel_futures=True)

    return run
