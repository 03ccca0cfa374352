"""The torch engine. It is made for CUDA, and runs on a CPU as well."""

import threading
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from mrff_geo_models.decode import Detector, Kept
from mrff_geo_models.network import Maps, Network

from ..detections import Detections
from ..errors import DeviceError
from ..messages import log
from .base import Windows, from_network

_GPU_BATCH_PIXELS = 32 * 608**2
_GRAPHS_KEPT = 4
_USES_BEFORE_CAPTURE = 2


class TorchEngine:
    def __init__(self, network: Network, device: torch.device) -> None:
        self._device, self._on_gpu = device, device.type == "cuda"
        self.name = (
            f"{torch.cuda.get_device_name(device)} (torch, float16)"
            if self._on_gpu
            else "CPU (torch, float32)"
        )
        self._detector = Detector(network.folded().to(device))
        self.batch_pixels = _GPU_BATCH_PIXELS if self._on_gpu else 608**2
        self._turn = threading.Lock()
        self._graphs: dict[torch.Size, Callable[[Tensor], Maps]] = {}
        self._uses: dict[torch.Size, int] = {}
        self._uploads = torch.cuda.Stream(device) if self._on_gpu else None

    def __call__(self, windows: Windows, floor: float) -> Detections:
        image = self._upload(windows.image)  # outside the lock, so it overlaps another's compute
        parts: list[list[np.ndarray]] = []
        with self._turn, torch.inference_mode():
            done, (rows, columns, _) = 0, windows.padded_shape
            while done < len(windows.origins):
                size = max(1, self.batch_pixels // (rows * columns))
                origins = windows.origins[done : done + size]
                try:
                    kept = self._infer(image, windows._replace(origins=origins), floor)
                except torch.OutOfMemoryError:
                    self._halve_batch(len(origins), rows * columns)
                    continue
                view, *rest = (column.cpu().numpy() for column in kept)
                parts.append([view + done, *rest])
                done += len(origins)
        return from_network(windows, *map(np.concatenate, zip(*parts, strict=True)))

    def _upload(self, image: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(image)
        if self._uploads is not None:
            with torch.cuda.stream(self._uploads):
                tensor = tensor.pin_memory().to(self._device, non_blocking=True)
            self._uploads.synchronize()
        return tensor

    def _infer(self, image: Tensor, windows: Windows, floor: float) -> Kept:
        count, (width, height) = len(windows.origins), windows.size
        # Rounding the batch up leaves few distinct shapes, and a CUDA graph serves just one.
        slots = count if count < 8 or not self._on_gpu else -(-count // 8) * 8
        batch = image.new_zeros((slots, *windows.padded_shape))
        cuts = [image[y : y + height, x : x + width] for x, y in windows.origins.tolist()]
        batch[:count, :height, :width] = torch.stack(cuts)
        maps = self._maps(batch)
        maps = maps._replace(logits=[logits[:count] for logits in maps.logits])
        return self._detector.decode(maps, torch.tensor([floor], device=self._device))

    def _convolve(self, batch: Tensor) -> Maps:
        with torch.autocast(self._device.type, torch.float16, self._on_gpu, cache_enabled=False):
            return self._detector.network(batch)

    def _maps(self, batch: Tensor) -> Maps:
        shape = batch.shape
        self._uses[shape] = self._uses.get(shape, 0) + 1
        due = self._uses[shape] > _USES_BEFORE_CAPTURE and len(self._graphs) < _GRAPHS_KEPT
        if self._on_gpu and due and shape not in self._graphs:
            self._graphs[shape] = self._capture(batch)
        return self._graphs.get(shape, self._convolve)(batch)

    def _capture(self, example: Tensor) -> Callable[[Tensor], Maps]:
        """The convolutions as one CUDA graph: a small network is bound by kernel launches."""
        graph, given = torch.cuda.CUDAGraph(), example.clone()
        # Other threads go on uploading meanwhile, which the default mode forbids.
        with (
            torch.cuda.device(self._device),
            torch.cuda.graph(graph, capture_error_mode="thread_local"),
        ):
            maps = self._convolve(given)

        def replay(batch: Tensor) -> Maps:
            given.copy_(batch)
            graph.replay()
            return maps

        return replay

    def _halve_batch(self, count: int, pixels: int) -> None:
        if count == 1:
            raise DeviceError(
                "One window does not fit in the GPU's memory; lower --tile-size, or use "
                "--device cpu."
            )
        self.batch_pixels = count // 2 * pixels
        self._graphs.clear()
        self._uses.clear()
        log.info("The GPU ran out of memory; going on with batches of %d.", count // 2)
