"""Crops gathered into tensors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .architecture import MASK_SIDE
from .crops import Crop


class Batch(NamedTuple):
    """See `Crop`. Objects of all crops run along one axis; `image` says whose each is."""

    pixels: Tensor
    taught: Tensor
    image: Tensor
    boxes: Tensor
    classes: Tensor
    weights: Tensor
    mask_of: Tensor
    """By object: its row in `mask_boxes` and `masks`, or -1 if it has no outline."""
    mask_boxes: Tensor
    masks: Tensor

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(tensor.to(device, non_blocking=True) for tensor in self))


def gather(crops: Sequence[Crop]) -> Batch:
    def floats(values: list, *shape: int) -> Tensor:
        return torch.from_numpy(np.array(values, np.float32).reshape(-1, *shape))

    masked = torch.tensor(
        [i in c.masks for c in crops for i in range(len(c.boxes))], dtype=torch.bool
    )
    masks = [pair for crop in crops for pair in crop.masks.values()]
    return Batch(
        pixels=torch.from_numpy(np.stack([crop.pixels for crop in crops])),
        taught=torch.from_numpy(np.stack([crop.taught for crop in crops])),
        image=torch.tensor([i for i, c in enumerate(crops) for _ in c.boxes], dtype=torch.long),
        boxes=floats([box for crop in crops for box in crop.boxes], 4),
        classes=torch.tensor([k for crop in crops for k in crop.classes], dtype=torch.long),
        weights=floats([weight for crop in crops for weight in crop.weights]),
        mask_of=torch.where(masked, masked.cumsum(0) - 1, -1),
        mask_boxes=floats([box for box, _ in masks], 4),
        masks=floats([mask for _, mask in masks], MASK_SIDE, MASK_SIDE) / 255,
    )
