"""The few numbers that size a network. Per-scale tuples run over strides 4, 8, 16 and 32."""

from dataclasses import dataclass
from typing import Literal

Backbone = Literal["mrff", "vovnet"]
MaskHead = Literal["condinst", "blendmask"]

ANCHORS_PER_SCALE = 3
COARSEST_STRIDE = 32
EARLY_STRIDES = (4, 8)
"""The backbone's maps that overlapping windows can share."""
NMS_IOU = 0.6
MASK_SIDE = 28
"""A mask is a square of this many samples, laid over its detection's box."""
MASK_REACH = 1.2
"""A mask covers its box grown by this factor, so that a tight box does not trim the outline."""


@dataclass(frozen=True)
class Architecture:
    """Widths, depths and ablation switches.

    With `res2` and `dense` all false and no `fourth_scale`, the network is YOLOv3.
    """

    stem: int
    widths: tuple[int, ...]
    units: tuple[int, ...]
    neck: tuple[int, ...]
    growth: tuple[int, ...]
    dense_layers: tuple[int, ...]
    full_size: bool = False
    """Darknet-53's stride-1 stem and first stage, and a 3×3 convolution before each head."""
    backbone: Backbone = "mrff"
    res2: tuple[bool, ...] = (False, False, True, True)
    dense: tuple[bool, ...] = (True, True, True, True)
    fourth_scale: bool = True
    mask_head: MaskHead | None = None
    paper_head: bool = False
    """The paper's objectness score and its decode, in which only the centre cell answers."""
    nms_iou: float = NMS_IOU

    @property
    def strides(self) -> tuple[int, ...]:
        return (4, 8, 16, 32) if self.fourth_scale else (8, 16, 32)

    @property
    def early_reach(self) -> int | None:
        """How far the early maps see, in pixels. None for VoVNet, which averages whole maps."""
        if self.backbone == "vovnet":
            return None
        stages = zip(EARLY_STRIDES, self.units, self.res2, strict=False)
        stem = 4 if self.full_size else 1
        return stem + sum(s // 2 + s * units * (3 if res2 else 1) for s, units, res2 in stages)


SIZES = {
    "nano": Architecture(
        stem=16,
        widths=(32, 64, 128, 256),
        units=(2, 4, 3, 2),
        neck=(32, 64, 96, 128),
        growth=(16, 32, 32, 64),
        dense_layers=(1, 2, 4, 4),
    ),
    "small": Architecture(
        stem=32,
        widths=(64, 128, 256, 512),
        units=(2, 4, 3, 2),
        neck=(48, 96, 128, 256),
        growth=(16, 32, 64, 64),
        dense_layers=(2, 4, 4, 4),
    ),
    "paper": Architecture(
        stem=32,
        widths=(128, 256, 512, 1024),
        units=(2, 8, 8, 4),
        neck=(64, 128, 256, 512),
        growth=(16, 32, 64, 128),
        dense_layers=(4, 4, 4, 4),
        full_size=True,
    ),
}
