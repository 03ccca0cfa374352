"""The CPU engine: onnxruntime, with one single-threaded inference on each core."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from mrff_geo_models.card import damaged
from mrff_geo_models.runtime import onnxruntime, session

from ..detections import Detections
from .base import Windows, from_network


def open_session(graph: bytes, path: Path) -> onnxruntime.InferenceSession:
    try:
        return session(graph)
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise damaged(path, error) from error


class CpuEngine:
    def __init__(self, graph: onnxruntime.InferenceSession, precision: str, threads: int) -> None:
        self.name = f"CPU (onnxruntime, {precision}, {threads} thread{'s' * (threads > 1)})"
        self._graph, self._pool = graph, ThreadPoolExecutor(threads, "infer")

    def __call__(self, windows: Windows, floor: float) -> Detections:
        width, height = windows.size

        def infer(index: int) -> list[np.ndarray]:
            pixels = np.zeros((1, *windows.padded_shape), np.uint8)
            pixels[0, :height, :width] = windows.pixels(index)
            return self._graph.run(None, {"pixels": pixels, "floor": np.array([floor], np.float32)})

        results = list(self._pool.map(infer, range(len(windows.origins))))
        view = np.repeat(np.arange(len(results)), [len(boxes) for boxes, *_ in results])
        return from_network(windows, view, *map(np.concatenate, zip(*results, strict=True)))
