"""The CPU engine: onnxruntime, with one single-threaded inference on each core."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from mrff_geo_models.card import damaged
from mrff_geo_models.runtime import onnxruntime, session

from ..detections import Detections
from ..geometry import Ints
from .base import Windows
from .frames import from_network, patch

_PATCH_PIXELS = 2_400_000  # a larger one shares little more, and each core holds one


def open_session(graph: bytes, path: Path) -> onnxruntime.InferenceSession:
    try:
        return session(graph)
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise damaged(path, error) from error


def _groups(windows: Windows, least: int) -> list[Ints]:
    """Neighbouring windows that share a patch: `least` groups or more, if there are so many."""
    every = np.arange(len(windows.origins))
    if not windows.context:
        return list(every[:, None])

    def pixels(members: Ints) -> int:
        return math.prod(patch(windows, members).shape) * (len(members) > 1)

    groups = [every]
    while (most := pixels(groups[0])) > _PATCH_PIXELS or (most and len(groups) < least):
        origins = windows.origins[members := groups.pop(0)]
        places = origins[:, np.ptp(origins, axis=0).argmax()]
        first = places < places.mean()
        groups = sorted([*groups, members[first], members[~first]], key=pixels, reverse=True)
    return groups


class CpuEngine:
    def __init__(self, graph: onnxruntime.InferenceSession, precision: str, threads: int) -> None:
        self.name = f"CPU (onnxruntime, {precision}, {threads} thread{'s' * (threads > 1)})"
        self._graph, self._threads = graph, threads
        self._pool = ThreadPoolExecutor(threads, "infer")
        self._unfinished: set[Future] = set()

    def __call__(self, windows: Windows, floor: float) -> Detections:
        groups = _groups(windows, least=self._threads - len(self._unfinished))
        futures = [self._pool.submit(self._infer, windows, members, floor) for members in groups]
        for future in futures:
            self._unfinished.add(future)
            future.add_done_callback(self._unfinished.discard)
        results = zip(*(future.result() for future in futures), strict=True)
        view, *rest = map(np.concatenate, results)
        order = np.argsort(view, kind="stable")
        return from_network(windows, view[order], *(column[order] for column in rest))

    def _infer(self, windows: Windows, members: Ints, floor: float) -> list[np.ndarray]:
        source, shape, frames = patch(windows, members)
        seen = windows.image[source]
        pixels = np.zeros((1, *shape, seen.shape[2]), np.uint8)
        pixels[0, : seen.shape[0], : seen.shape[1]] = seen
        feed = {"pixels": pixels, "floor": np.array([floor], np.float32)}
        options = onnxruntime.RunOptions()
        if len(self._unfinished) <= self._threads:  # nothing waits, so merging may want the memory
            options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        if not windows.context:
            found = self._graph.run(None, feed, options)[:4]
            return [members.repeat(len(found[0])), *found]
        *found, counts = self._graph.run(None, feed | {"frames": frames}, options)
        return [members.repeat(counts), *found]
