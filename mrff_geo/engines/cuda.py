"""The torch engine. It is made for CUDA, and runs on a CPU as well."""

import threading
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from mrff_geo_models.architecture import EARLY_STRIDES
from mrff_geo_models.decode import Detector, Kept
from mrff_geo_models.network import Maps, Network

from ..detections import Detections
from ..errors import DeviceError
from ..geometry import Ints
from ..messages import log
from .base import Windows
from .frames import frame_size, frames, from_network, patch

_GPU_BATCH_PIXELS = 64 * 608**2  # a whole block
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
        self._graphs: dict[torch.Size, Callable[[list[Tensor]], Maps]] = {}
        self._uses: dict[torch.Size, int] = {}
        self._uploads = torch.cuda.Stream(device) if self._on_gpu else None

    def __call__(self, windows: Windows, floor: float) -> Detections:
        image = self._upload(windows.image)  # outside the lock, so it overlaps another's compute
        parts: list[list[np.ndarray]] = []
        with self._turn, torch.inference_mode():
            left = np.arange(len(windows.origins))
            pixels = int(frame_size(windows.size, windows.context).prod())
            while len(left):
                members = left[: max(1, self.batch_pixels // pixels)]
                try:
                    kept = self._infer(image, windows, members, floor)
                except torch.OutOfMemoryError:
                    self._halve_batch(len(members), pixels)
                    continue
                view, *rest = (column.cpu().numpy() for column in kept)
                parts.append([members[view], *rest])
                left = left[len(members) :]
        return from_network(windows, *map(np.concatenate, zip(*parts, strict=True)))

    def _upload(self, image: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(image)
        if self._uploads is not None:
            with torch.cuda.stream(self._uploads):
                tensor = tensor.pin_memory().to(self._device, non_blocking=True)
            self._uploads.synchronize()
        return tensor

    def _infer(self, image: Tensor, windows: Windows, members: Ints, floor: float) -> Kept:
        count = len(members)
        # Rounding the batch up leaves few distinct shapes, and a CUDA graph serves just one.
        slots = count if count < 8 or not self._on_gpu else -(-count // 8) * 8
        with torch.autocast(self._device.type, torch.float16, self._on_gpu, cache_enabled=False):
            maps = self._maps(self._early(image, windows, np.resize(members, slots)))
        maps = maps._replace(logits=[logits[:count] for logits in maps.logits])
        return self._detector.decode(maps, torch.tensor([floor], device=self._device))

    def _early(self, image: Tensor, windows: Windows, members: Ints) -> list[Tensor]:
        """The early maps of each window's frame."""
        boxes = frames(windows.origins[members], windows.size, windows.context)
        patches = [patch(windows, own) for own in ([boxes] if windows.context else boxes[:, None])]
        seen = torch.stack([image[own.source] for own in patches])
        pixels = image.new_zeros((len(patches), *patches[0].shape, image.shape[2]))
        pixels[:, : seen.shape[1], : seen.shape[2]] = seen
        early = self._detector.network.early(pixels)
        if not windows.context:
            return early
        return [
            torch.stack([cells[y0:y1, x0:x1] for x0, y0, x1, y1 in cuts]).permute(0, 3, 1, 2)
            for cells, cuts in zip(
                (x[0].permute(1, 2, 0) for x in early),
                ((patches[0].boxes // stride).tolist() for stride in EARLY_STRIDES),
                strict=True,
            )
        ]

    def _late(self, early: list[Tensor]) -> Maps:
        return self._detector.network.late(early)

    def _maps(self, early: list[Tensor]) -> Maps:
        shape = early[0].shape
        self._uses[shape] = self._uses.get(shape, 0) + 1
        due = self._uses[shape] > _USES_BEFORE_CAPTURE and len(self._graphs) < _GRAPHS_KEPT
        if self._on_gpu and due and shape not in self._graphs:
            self._graphs[shape] = self._capture(early)
        return self._graphs.get(shape, self._late)(early)

    def _capture(self, example: list[Tensor]) -> Callable[[list[Tensor]], Maps]:
        """The late layers as one CUDA graph: a small network is bound by kernel launches."""
        graph, given = torch.cuda.CUDAGraph(), [x.clone() for x in example]
        # Other threads go on uploading meanwhile, which the default mode forbids.
        with (
            torch.cuda.device(self._device),
            torch.cuda.graph(graph, capture_error_mode="thread_local"),
        ):
            maps = self._late(given)

        def replay(early: list[Tensor]) -> Maps:
            for place, x in zip(given, early, strict=True):
                place.copy_(x)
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
