"""MRFF-YOLO: backbone, neck, heads."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .architecture import ANCHORS_PER_SCALE, Architecture
from .backbone import Backbone
from .head import Head
from .layers import Conv
from .masks import MASK_HEADS, MaskHead
from .neck import Neck


class Maps(NamedTuple):
    """What the convolutions make of a batch. Lists run over the scales, finest first."""

    logits: list[Tensor]
    """(image, row, column, anchor × score)"""
    features: list[Tensor]
    """(image, row, column, channel)"""
    shared: Tensor | None
    """The mask head's (image, channel, row, column) map."""

    def tensors(self) -> tuple[Tensor, ...]:
        return *self.logits, *self.features, *([] if self.shared is None else [self.shared])

    @classmethod
    def of(cls, tensors: Sequence[Tensor]) -> "Maps":
        """The inverse of `tensors`."""
        scales, masks = divmod(len(tensors), 2)
        logits, features = list(tensors[:scales]), list(tensors[scales : 2 * scales])
        return cls(logits, features, tensors[-1] if masks else None)


class Network(nn.Module):
    def __init__(self, design: Architecture, bands: int, classes: int) -> None:
        super().__init__()
        self.design, self.bands, self.classes = design, bands, classes
        self.backbone = Backbone(design, bands)
        self.neck = Neck(design)
        self.masks: MaskHead | None = None
        if design.mask_head:
            self.masks = MASK_HEADS[design.mask_head](self.neck.widths[0], design.strides[0])
        code_size = self.masks.code_size if self.masks else 0
        self.scales = [
            Head(design, width, stride, classes, code_size)
            for width, stride in zip(self.neck.widths, design.strides, strict=True)
        ]
        self.heads = nn.ModuleList(self.scales)
        self.to(memory_format=torch.channels_last)

    def set_anchors(self, sizes: Tensor) -> None:
        """Deal (anchor, [width, height]) sizes, smallest first, to the scales.

        If objects are all of one size, a scale that does not suit it keeps to sizes that do, and
        so leaves them to the scale that sees them best. A coarser scale is wider, and does better
        on all that it may answer for, so its first anchor is the smallest that suits it.
        """
        for head, own in zip(self.scales, sizes.split(ANCHORS_PER_SCALE), strict=True):
            side = own.prod(1, keepdim=True).sqrt()
            least = 0 if head is self.scales[0] else 4 * head.stride
            most = None if head is self.scales[-1] else 14 * head.stride
            head.anchors.copy_(own * side.clamp(least, most) / side)
            if least and not self.design.paper_head:
                head.anchors[0] = least

    def folded(self) -> "Network":
        """A copy for inference, with each batch normalisation folded into its convolution."""
        network = copy.deepcopy(self).eval().requires_grad_(False)
        for layer in network.modules():
            if isinstance(layer, Conv):
                layer[0] = nn.utils.fuse_conv_bn_eval(layer[0], layer.pop(1))  # type: ignore[type-var, arg-type]
        return network

    def forward(self, pixels: Tensor) -> Maps:
        """`pixels` is (image, row, column, band) uint8, its sides multiples of 32."""
        return self.late(self.early(pixels))

    def early(self, pixels: Tensor) -> list[Tensor]:
        """The (image, channel, row, column) maps at EARLY_STRIDES."""
        return self.backbone.early(pixels.permute(0, 3, 1, 2) * (1 / 255))

    def late(self, early: Sequence[Tensor]) -> Maps:
        features = self.neck(self.backbone.late(early))
        logits = [head.score(f) for head, f in zip(self.scales, features, strict=True)]
        return Maps(
            [x.permute(0, 2, 3, 1) for x in logits],
            [x.permute(0, 2, 3, 1) for x in features],
            self.masks.shared(features[0]) if self.masks else None,
        )
