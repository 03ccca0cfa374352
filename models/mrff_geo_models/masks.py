"""The two mask heads. Each turns a shared map and one code per detection into mask logits."""

import torch
from torch import Tensor, nn

from .architecture import MASK_REACH, MASK_SIDE
from .ops import crop_and_resize


class MaskHead(nn.Module):
    """Samples the shared map near each box; a subclass says what a code does with the samples."""

    map_width: int
    code_size: int

    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.shared = nn.Conv2d(width, self.map_width, 1)

    def forward(self, shared: Tensor, image: Tensor, boxes: Tensor, codes: Tensor) -> Tensor:
        """(detection, MASK_SIDE, MASK_SIDE) logits over each box grown by MASK_REACH."""
        margin = (boxes[:, 2:] - boxes[:, :2]) * ((MASK_REACH - 1) / 2)
        regions = torch.cat([boxes[:, :2] - margin, boxes[:, 2:] + margin], 1) / self.stride
        samples = crop_and_resize(shared, image, regions, MASK_SIDE).flatten(2)
        return self.combine(samples, codes).unflatten(1, (MASK_SIDE, MASK_SIDE))

    def combine(self, samples: Tensor, codes: Tensor) -> Tensor:
        """(detection, channel, sample) and (detection, code) to (detection, sample)."""
        raise NotImplementedError


class CondInst(MaskHead):
    """The code is the weights of a three-layer network over the map and relative coordinates."""

    map_width = 8
    _parts = (64, 24, 64, 8, 8, 1)
    code_size = sum(_parts)
    place: Tensor

    def __init__(self, width: int, stride: int) -> None:
        super().__init__(width, stride)
        axis = torch.linspace(-2, 2, MASK_SIDE)
        y, x = torch.meshgrid(axis, axis, indexing="ij")
        place = torch.stack([x, y, torch.ones_like(x)]).flatten(1)
        self.register_buffer("place", place, persistent=False)
        # Codes are offsets from one ordinary network, which learns before they do.
        self.common = nn.Parameter(torch.randn(self.code_size) * 0.35)

    def combine(self, samples: Tensor, codes: Tensor) -> Tensor:
        w1, w_place, w2, b2, w3, b3 = (self.common + 0.3 * codes).split(self._parts, 1)
        x = w1.unflatten(1, (8, 8)) @ samples + w_place.unflatten(1, (8, 3)) @ self.place
        x = w2.unflatten(1, (8, 8)) @ x.relu() + b2[..., None]
        return (w3[:, None] @ x.relu()).flatten(1) + b3


class BlendMask(MaskHead):
    """The map holds four bases; the code is a coarse attention map that blends them."""

    map_width = 4
    _side = 7
    code_size = map_width * _side**2
    enlarge: Tensor

    def __init__(self, width: int, stride: int) -> None:
        super().__init__(width, stride)
        cells = torch.eye(self._side**2).view(1, -1, self._side, self._side)
        enlarge = nn.functional.interpolate(cells, MASK_SIDE, mode="bilinear")[0].flatten(1)
        self.register_buffer("enlarge", enlarge, persistent=False)

    def combine(self, samples: Tensor, codes: Tensor) -> Tensor:
        attention = codes.unflatten(1, (self.map_width, self._side**2)) @ self.enlarge
        return (samples * attention.softmax(1)).sum(1)


MASK_HEADS: dict[str, type[MaskHead]] = {"condinst": CondInst, "blendmask": BlendMask}
