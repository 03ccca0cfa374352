"""The detection head of one scale.

Class scores run over every cell, to shortlist some. Boxes, mask codes and the final scores are
computed for those few alone, which saves most of the head's cost and keeps them out of int8.
"""

import torch
from torch import Tensor, nn

from .architecture import ANCHORS_PER_SCALE, Architecture

_RARE = -7.0  # the logit that untrained scores start from


class Head(nn.Module):
    anchors: Tensor

    def __init__(
        self, design: Architecture, width: int, stride: int, classes: int, code_size: int
    ) -> None:
        super().__init__()
        self.stride = stride
        self.score = nn.Conv2d(width, ANCHORS_PER_SCALE * (classes + design.paper_head), 1)
        self.box = nn.Linear(width, ANCHORS_PER_SCALE * 4)
        self.code = nn.Linear(width, code_size) if code_size else None
        self.register_buffer("anchors", torch.full((ANCHORS_PER_SCALE, 2), 4.0 * stride))
        assert self.score.bias is not None
        with torch.no_grad():
            self.box.weight *= 0.1
            self.box.bias.zero_()
            bias = self.score.bias.view(ANCHORS_PER_SCALE, -1)
            if design.paper_head:
                bias[:, -1] = _RARE / 2  # a squared error has no gradient far out on the sigmoid
            else:
                bias[:] = _RARE

    def logits(self, features: Tensor) -> Tensor:
        """(cell, channel) features to (cell, anchor × score), as `score` gives for a whole map."""
        return nn.functional.linear(features, self.score.weight.flatten(1), self.score.bias)


def place_boxes(
    offsets: Tensor, cell_xy: Tensor, stride: Tensor | int, anchors: Tensor, design: Architecture
) -> Tensor:
    """Equation 10: (cell, anchor, [x0, y0, x1, y1]) in pixels, from what `Head.box` gives.

    Cells are at (column, row). They may each have a stride and anchors of their own.
    """
    reach = 1.0 if design.paper_head else 2.0  # k: how many cells wide the range of a centre is
    shift, growth = offsets.unflatten(1, (ANCHORS_PER_SCALE, 4)).chunk(2, 2)
    centre = (reach * shift.sigmoid() - (reach - 1) / 2 + cell_xy[:, None]) * stride
    half = anchors * growth.clamp(-4.0, 4.0).exp() / 2
    return torch.cat([centre - half, centre + half], -1)
