"""The units that backbones and the neck are made of. Tensors are (batch, channel, row, column)."""

import torch
from torch import Tensor, nn


class Conv(nn.Sequential):
    """Convolution, batch normalisation and ReLU, which int8 runs as one kernel."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
            nn.BatchNorm2d(outputs, momentum=0.05),
            nn.ReLU(inplace=True),
        )


class ResidualUnit(nn.Module):
    """Darknet's unit: 1×1 to half the width, 3×3 back, and the skip."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(Conv(width, width // 2), Conv(width // 2, width, 3))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x)


class Res2Unit(nn.Module):
    """Equation 5: four slices, each seeing one more 3×3 convolution than the one before."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.open = Conv(width, width)
        self.branches = nn.ModuleList(Conv(width // 4, width // 4, 3) for _ in range(3))
        self.close = Conv(width, width)

    def forward(self, x: Tensor) -> Tensor:
        first, *slices = self.open(x).split(x.shape[1] // 4, dim=1)
        ys = [first]
        for part, branch in zip(slices, self.branches, strict=True):
            ys.append(branch(part if len(ys) == 1 else part + ys[-1]))
        return x + self.close(torch.cat(ys, 1))


class DenseBlock(nn.Module):
    """Equation 7: each layer is fed everything before it. A 1×1 convolution gathers them."""

    def __init__(self, inputs: int, width: int, growth: int, layers: int, narrowest: int) -> None:
        super().__init__()
        middle = max(growth // 2, narrowest)
        self.open = Conv(inputs, width)
        self.layers = nn.ModuleList(
            nn.Sequential(Conv(width + i * growth, middle), Conv(middle, growth, 3))
            for i in range(layers)
        )
        self.close = Conv(width + layers * growth, width)

    def forward(self, x: Tensor) -> Tensor:
        x = self.open(x)
        for layer in self.layers:
            x = torch.cat([x, layer(x)], 1)
        return self.close(x)


class FiveConvolutions(nn.Sequential):
    """YOLOv3's detection block, which the Dense block replaces."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__(
            Conv(inputs, width),
            Conv(width, 2 * width, 3),
            Conv(2 * width, width),
            Conv(width, 2 * width, 3),
            Conv(2 * width, width),
        )


class OneShotAggregation(nn.Module):
    """VoVNet-v2's unit: a chain of 3×3 convolutions joined once, channel attention, the skip."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        inner = width // 2
        self.chain = nn.ModuleList(Conv(inner if i else width, inner, 3) for i in range(layers))
        self.join = Conv(width + layers * inner, width)
        self.excite = nn.Conv2d(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        ys = [x]
        for layer in self.chain:
            ys.append(layer(ys[-1]))
        y = self.join(torch.cat(ys, 1))
        return x + y * nn.functional.hardsigmoid(self.excite(y.mean((2, 3), keepdim=True)))
