"""The CPU engine: onnxruntime, with one single-threaded inference on each core."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cached_property, partial
from pathlib import Path
from threading import get_ident

import numpy as np
from numpy.typing import NDArray

from mrff_geo_models.architecture import COARSEST_STRIDE
from mrff_geo_models.card import damaged
from mrff_geo_models.runtime import onnxruntime, session

from ..detections import Detections
from ..geometry import Ints
from ..messages import counted
from .base import Windows
from .frames import Patch, frames, from_network, patch
from .tiles import Tile, Tiles, cut, gather

Feed = dict[str, NDArray]

_FOUND = ["boxes", "scores", "classes", "masks"]
_GROUP_SIDE = 1200


def open_session(graph: bytes, path: Path) -> onnxruntime.InferenceSession:
    try:
        return session(graph)
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise damaged(path, error) from error


def _pixels(windows: Windows, place: Patch) -> NDArray[np.uint8]:
    seen = windows.image[place.source]
    pixels = np.zeros((1, *place.shape, seen.shape[2]), np.uint8)
    pixels[0, : seen.shape[0], : seen.shape[1]] = seen
    return pixels


class CpuEngine:
    """Runs the graph that `mrff_geo_models.export` describes."""

    def __init__(
        self, load: Callable[[], onnxruntime.InferenceSession], precision: str, threads: int
    ) -> None:
        self.name = f"CPU (onnxruntime, {precision}, {counted(threads, 'thread')})"
        self._pool = ThreadPoolExecutor(threads, "infer")
        self._loading = self._pool.submit(load)  # while the first block is read
        self._tiles = Tiles()
        self._callers: set[int] = set()

    @property
    def _graph(self) -> onnxruntime.InferenceSession:
        return self._loading.result()

    @cached_property
    def _maps(self) -> list[str]:
        return [x.name for x in self._graph.get_outputs() if x.name.startswith("early")]

    def __call__(self, windows: Windows, floor: float) -> Detections:
        feed = {"floor": np.array([floor], np.float32)}
        self._callers.add(get_ident())
        try:
            view, *rest = map(np.concatenate, zip(*self._infer(windows, feed), strict=True))
        finally:
            self._callers.remove(get_ident())
        if not self._callers:  # the search may be over, and merging wants the memory
            self._free_memory(feed, bands=windows.image.shape[2])
        order = np.argsort(view, kind="stable")
        return from_network(windows, view[order], *(column[order] for column in rest))

    def _infer(self, windows: Windows, feed: Feed) -> Iterator[list[NDArray]]:
        """The network's output, in parts, each with a first column of its windows' numbers."""
        boxes = frames(windows.origins, windows.size, windows.context)
        every = np.arange(len(boxes))
        if not windows.context:
            return self._pool.map(partial(self._whole, windows, boxes, feed), every)
        if not self._maps:
            cell = np.unique(windows.origins // _GROUP_SIDE, axis=0, return_inverse=True)[1]
            groups = [every[cell == own] for own in np.unique(cell)]
            return self._pool.map(partial(self._format_2, windows, boxes, feed), groups)
        boxes += windows.corner * 2
        early = partial(self._early, windows)
        tiles = self._tiles.under(windows, boxes, lambda box: self._pool.submit(early, box))
        wait([tile.maps for tile in tiles])  # here, so that no core has to
        return self._pool.map(partial(self._late, tiles, boxes, feed), every)

    def _free_memory(self, feed: Feed, bands: int) -> None:
        """onnxruntime gives memory back only at the end of a run, so make the least one."""
        options = onnxruntime.RunOptions()
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        pixels = np.zeros((1, COARSEST_STRIDE, COARSEST_STRIDE, bands), np.uint8)
        self._graph.run(_FOUND, feed | {"pixels": pixels}, options)

    def _search(self, view: int, feed: Feed) -> list[NDArray]:
        found = self._graph.run(_FOUND, feed)
        return [np.full(len(found[0]), view), *found]

    def _whole(self, windows: Windows, boxes: Ints, feed: Feed, view: int) -> list[NDArray]:
        return self._search(
            view, feed | {"pixels": _pixels(windows, patch(windows, boxes[[view]]))}
        )

    def _early(self, windows: Windows, box: Ints) -> list[NDArray]:
        place = patch(windows, box[None])
        maps = self._graph.run(self._maps, {"pixels": _pixels(windows, place)})
        return [cut(x[0], np.array([0, 0, *place.shape[::-1]]), place.boxes[0]) for x in maps]

    def _late(self, tiles: list[Tile], boxes: Ints, feed: Feed, view: int) -> list[NDArray]:
        maps = gather(tiles, boxes[view])
        return self._search(view, feed | {f"given{i}": x[None] for i, x in enumerate(maps)})

    def _format_2(self, windows: Windows, boxes: Ints, feed: Feed, views: Ints) -> list[NDArray]:
        """That graph has no stages. It takes a patch and its frames, and counts each one's rows."""
        place = patch(windows, boxes[views])
        given = {"pixels": _pixels(windows, place), "frames": place.boxes}
        *found, counts = self._graph.run(None, feed | given)
        return [views.repeat(counts), *found]
