"""Picks the engine for a model and a device."""

import ctypes
import importlib.util
import re
from functools import partial
from typing import TYPE_CHECKING

from mrff_geo_models.card import CPU_GRAPH, read_file

from ..cores import usable_cores
from ..errors import DeviceError, OptionError
from ..model import Model
from .base import Engine

if TYPE_CHECKING:
    import torch


def require_torch(purpose: str, *also: str) -> None:
    if not all(importlib.util.find_spec(name) for name in ("torch", *also)):
        raise DeviceError(
            f'{purpose} needs torch; install it with `pip install ".[torch]"` in mrff-geo\'s '
            "source folder (the extra `mrff-geo[torch]`)."
        )


def gpu_count() -> int:
    """GPUs that torch sees. Importing torch takes seconds, so look for a driver first."""
    for driver in ("libcuda.so.1", "nvcuda.dll"):
        try:
            ctypes.CDLL(driver)
        except OSError:
            continue
        if importlib.util.find_spec("torch"):
            import torch

            return torch.cuda.device_count() if torch.cuda.is_available() else 0
    return 0


def check_device(device: str) -> None:
    if not re.fullmatch(r"auto|cpu|torch-cpu|cuda(:\d+)?", device):
        raise OptionError(
            f"--device {device} is unknown; use auto, cpu, cuda, cuda:N or torch-cpu."
        )


def resolve_device(device: str) -> str:
    """`cpu`, `torch-cpu`, or a GPU that is there."""
    check_device(device)
    if device == "auto":
        return "cuda:0" if gpu_count() else "cpu"
    if device != "cpu":
        require_torch(f"--device {device}")
    if device.startswith("cuda") and int(device[5:] or 0) >= gpu_count():
        raise DeviceError(
            f"torch sees no GPU '{device}'; use --device cpu, or install the NVIDIA driver and a "
            "CUDA build of torch."
        )
    return device


def torch_device(device: str) -> "torch.device":
    import torch

    return torch.device(resolve_device(device).removeprefix("torch-"))


def load_engine(model: Model, device: str = "auto", threads: int | None = None) -> Engine:
    threads = threads or usable_cores()
    if model.path is None:
        from .function import FunctionEngine

        return FunctionEngine(model)
    if model.card.architecture is None:
        from .ultralytics import UltralyticsEngine

        if device not in ("auto", "cpu"):
            raise OptionError("An imported ONNX model runs on the CPU only; leave out --device.")
        return UltralyticsEngine(model.path, threads)
    if resolve_device(device) == "cpu":
        from .cpu import CpuEngine, open_session

        path = model.path / CPU_GRAPH
        load = partial(open_session, read_file(path), path)
        return CpuEngine(load, model.card.precision, threads)
    from mrff_geo_models.weights import load_network

    from .cuda import TorchEngine

    return TorchEngine(load_network(model.path, model.card), torch_device(device))
