"""The torch engine. It is made for CUDA, and runs on a CPU as well.

One thread launches the network. A few others, the lanes, each upload a block, wait for its maps and
decode them, so that neither copies nor Python keep the GPU waiting.
"""

import copy
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mrff_geo_models.architecture import EARLY_STRIDES
from mrff_geo_models.decode import Detector, Kept
from mrff_geo_models.graphs import Replayed
from mrff_geo_models.network import Maps, Network

from ..detections import Detections
from ..errors import DeviceError
from ..geometry import Ints
from ..messages import log
from .base import Windows
from .frames import frame_size, frames, from_network, patch

_GPU_BATCH_PIXELS = 64 * 608**2  # a whole block
_LANES = 4
# cuDNN plans anew for each shape, and a CUDA graph serves just one, so sizes are rounded up.
_WINDOWS_STEP, _PATCH_STEP = 8, 256


@cache
def _threads(device: torch.device, process: int) -> tuple[ThreadPoolExecutor, ThreadPoolExecutor]:
    """The launcher and the lanes. They outlast an engine, as cuDNN keeps its plans by thread."""
    if device.type != "cuda":
        return ThreadPoolExecutor(1), ThreadPoolExecutor(1)
    return (
        ThreadPoolExecutor(1, "launch", torch.cuda.set_device, (device.index or 0,)),
        ThreadPoolExecutor(
            _LANES, "lane", lambda: torch.cuda.set_stream(torch.cuda.Stream(device))
        ),
    )


def _maps(network: Network, frame: tuple[int, int], pixels: Tensor, corners: Tensor) -> Maps:
    """Of each image; or, given (frame, [x, y]) `corners`, of those frames of the one image."""
    early = network.early(pixels.to(network.scales[0].anchors.dtype))
    if len(corners):
        for i, stride in enumerate(EARLY_STRIDES):
            cells = early[i][0].permute(1, 2, 0)
            x, y = (
                starts[:, None] // stride + torch.arange(side // stride, device=cells.device)
                for starts, side in zip(corners.T, frame, strict=True)
            )
            wanted = y[:, :, None] * cells.shape[1] + x[:, None]
            cut = cells.flatten(0, 1).index_select(0, wanted.flatten())
            early[i] = cut.unflatten(0, wanted.shape).permute(0, 3, 1, 2)
    return network.late(early)


class TorchEngine:
    def __init__(self, network: Network, device: torch.device) -> None:
        self._device, self._on_gpu = device, device.type == "cuda"
        self.name = (
            f"{torch.cuda.get_device_name(device)} (torch, float16)"
            if self._on_gpu
            else "CPU (torch, float32)"
        )
        network = network.folded().to(device)
        self._detector = Detector(network)
        self._maps = Replayed(
            partial(_maps, copy.deepcopy(network).half() if self._on_gpu else network)
        )
        self.batch_pixels = _GPU_BATCH_PIXELS if self._on_gpu else 608**2
        self._launcher, self._lanes = _threads(device, os.getpid())
        self._wait()

    def __call__(self, windows: Windows, floor: float) -> Detections:
        parts = self._lanes.submit(self._search, windows, floor).result()
        return from_network(windows, *map(np.concatenate, zip(*parts, strict=True)))

    @torch.inference_mode()
    def _search(self, windows: Windows, floor: float) -> list[list[NDArray]]:
        """The network's output, in batches, each with a first column of its windows' numbers."""
        parts, image, left = [], None, np.arange(len(windows.origins))
        pixels = int(frame_size(windows.size, windows.context).prod())
        while len(left):
            members = left[: max(1, self.batch_pixels // pixels)]
            try:
                image = self._upload(windows.image) if image is None else image
                kept = self._infer(image, windows, members, floor)
            except torch.OutOfMemoryError:
                self._halve_batch(len(members), pixels)
                continue
            view, *rest = (column.cpu().numpy() for column in kept)
            parts.append([members[view], *rest])
            left = left[len(members) :]
        return parts

    def _upload(self, image: NDArray[np.uint8]) -> Tensor:
        if not self._on_gpu:
            return torch.from_numpy(image)
        pinned = torch.empty(image.shape, dtype=torch.uint8, pin_memory=True)
        np.copyto(pinned.numpy(), image)  # torch's own copy would wake a thread on every core
        return pinned.to(self._device, non_blocking=True)

    def _infer(self, image: Tensor, windows: Windows, members: Ints, floor: float) -> Kept:
        count = len(members)
        slots = count + -count % _WINDOWS_STEP if count > _WINDOWS_STEP else count
        frame = tuple(frame_size(windows.size, windows.context).tolist())
        given = self._patches(image, windows, np.resize(members, slots))
        least = torch.tensor([floor], device=self._device)
        self._wait()
        maps, made = self._launcher.submit(self._launch, frame, *given).result()
        if made is not None:
            made.synchronize()
        return self._detector.decode(maps._replace(logits=[x[:count] for x in maps.logits]), least)

    def _patches(self, image: Tensor, windows: Windows, members: Ints) -> tuple[Tensor, Tensor]:
        """The `pixels` and `corners` of `_maps`."""
        boxes = frames(windows.origins[members], windows.size, windows.context)
        patches = [patch(windows, own) for own in ([boxes] if windows.context else boxes[:, None])]
        step = _PATCH_STEP if windows.context and self._on_gpu else 1
        shape = (side + -side % step for side in patches[0].shape)
        seen = torch.stack([image[own.source] for own in patches])
        pixels = image.new_zeros((len(patches), *shape, image.shape[2]))
        pixels[:, : seen.shape[1], : seen.shape[2]] = seen
        corners = patches[0].boxes[: None if windows.context else 0, :2]
        return pixels, torch.tensor(corners, device=self._device)

    @torch.inference_mode()
    def _launch(self, *given: object) -> tuple[Maps, torch.cuda.Event | None]:
        return self._maps(*given), self._mark()

    def _mark(self) -> torch.cuda.Event | None:
        """An event that passes when the work that this thread has asked for is done."""
        if not self._on_gpu:
            return None
        return torch.cuda.current_stream(self._device).record_event(torch.cuda.Event(blocking=True))

    def _wait(self) -> None:
        if (event := self._mark()) is not None:
            event.synchronize()

    def _halve_batch(self, count: int, pixels: int) -> None:
        if count == 1:
            raise DeviceError(
                "One window does not fit in the GPU's memory; lower --tile-size, or use "
                "--device cpu."
            )
        self._launcher.submit(self._maps.clear).result()
        if count // 2 * pixels < self.batch_pixels:  # another lane may have done so already
            self.batch_pixels = count // 2 * pixels
            log.info("The GPU ran out of memory; going on with batches of %d.", count // 2)
