"""The feature extractors: Darknet with Res2 units (MRFF), and VoVNet-v2."""

from collections.abc import Sequence

from torch import Tensor, nn

from .architecture import EARLY_STRIDES, Architecture
from .layers import Conv, OneShotAggregation, Res2Unit, ResidualUnit


def _units(design: Architecture, stage: int) -> list[nn.Module]:
    width, count = design.widths[stage], design.units[stage]
    if design.backbone == "vovnet":
        # One aggregation costs about three Darknet units.
        layers = 5 if design.full_size else 3
        return [OneShotAggregation(width, layers) for _ in range(max(1, round(count / 3)))]
    unit = Res2Unit if design.res2[stage] else ResidualUnit
    return [unit(width) for _ in range(count)]


class Backbone(nn.Module):
    """Pixels in, feature maps at strides 4, 8, 16 and 32 out."""

    def __init__(self, design: Architecture, bands: int) -> None:
        super().__init__()
        width = design.stem
        if design.full_size:
            self.stem = nn.Sequential(
                Conv(bands, width, 3), Conv(width, 2 * width, 3, 2), ResidualUnit(2 * width)
            )
            width *= 2
        else:
            self.stem = nn.Sequential(Conv(bands, width, 3, 2))
        self.stages = nn.ModuleList(
            nn.Sequential(Conv(inputs, design.widths[stage], 3, 2), *_units(design, stage))
            for stage, inputs in enumerate((width, *design.widths[:-1]))
        )

    def early(self, x: Tensor) -> list[Tensor]:
        return self._continued([self.stages[0](self.stem(x))], len(EARLY_STRIDES))

    def late(self, early: Sequence[Tensor]) -> list[Tensor]:
        """All four maps, from the early ones."""
        return self._continued(early, len(self.stages))

    def _continued(self, maps: Sequence[Tensor], count: int) -> list[Tensor]:
        maps = list(maps)
        while len(maps) < count:
            maps.append(self.stages[len(maps)](maps[-1]))
        return maps
