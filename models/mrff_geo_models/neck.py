"""The top-down path that gives each scale the context of the coarser ones."""

import torch
from torch import Tensor, nn

from .architecture import Architecture
from .layers import Conv, DenseBlock, FiveConvolutions

# int8 kernels work on 16 channels at a time, so a narrower layer is no quicker.
_NARROWEST = 16


class Neck(nn.Module):
    """Backbone maps in, one map for each detection scale out, finest first."""

    def __init__(self, design: Architecture) -> None:
        super().__init__()
        self.laterals, self.blocks, self.outlets = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        self.widths: list[int] = []
        for scale in range(3, 3 - len(design.strides), -1):
            inputs, width = design.widths[scale], design.neck[scale]
            if scale < 3:
                self.laterals.append(Conv(design.neck[scale + 1], width))
                inputs += width
            growth, layers = design.growth[scale], design.dense_layers[scale]
            self.blocks.append(
                DenseBlock(inputs, width, growth, layers, 0 if design.full_size else _NARROWEST)
                if design.dense[scale]
                else FiveConvolutions(inputs, width)
            )
            self.outlets.append(Conv(width, 2 * width, 3) if design.full_size else nn.Identity())
            self.widths.insert(0, 2 * width if design.full_size else width)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        routes = [self.blocks[0](maps[-1])]
        for i, lateral in enumerate(self.laterals, 1):
            above = nn.functional.interpolate(lateral(routes[-1]), scale_factor=2.0)
            routes.append(self.blocks[i](torch.cat([above, maps[-1 - i]], 1)))
        return [outlet(x) for outlet, x in zip(self.outlets, routes, strict=True)][::-1]
