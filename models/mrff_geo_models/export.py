"""Export to ONNX: the convolutions, in float32 or int8, joined to the float32 decode.

The graph takes `pixels` (1, row, column, band) uint8 and `floor` (1,), and gives `boxes`,
`scores`, `classes` and `masks`, as `decode.Kept` describes them. The sides are multiples of 32.

It also runs in two stages. Without `floor` it gives only the (1, row, column, channel) maps
`early0`, `early1`…, for pixels whose sides are multiples of 8. Without `pixels` it goes on from
such maps, in `given0`, `given1`…
"""

import logging
import warnings
from collections.abc import Iterable, Sequence

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from .architecture import ANCHORS_PER_SCALE, EARLY_STRIDES
from .decode import Detector
from .network import Maps, Network
from .quantise import quantise, sink_dequantise
from .rewrite import mix_before_upsampling, quicken
from .stages import in_stages

_OUTPUTS = ["boxes", "scores", "classes", "masks"]
_EARLY = [f"stride{stride}" for stride in EARLY_STRIDES]
_KERNEL_WIDTH = 16


class _Body(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network.folded()
        for head in self.network.scales:
            # These logits only shortlist cells. Features are never negative, so a class's
            # greatest weights over the anchors give one logit that is at least any of theirs.
            count = head.score.out_channels // ANCHORS_PER_SCALE
            # The quick int8 kernel needs a round number of outputs; repeats change no maximum.
            rows = torch.arange(-(-count // _KERNEL_WIDTH) * _KERNEL_WIDTH) % count
            for name, values in list(head.score.named_parameters()):
                greatest = values.unflatten(0, (ANCHORS_PER_SCALE, count)).amax(0)
                setattr(head.score, name, nn.Parameter(greatest[rows]))

    def forward(self, x: Tensor) -> list[Tensor]:
        early = self.network.backbone.early(x)
        logits, features, shared = self.network.late(early)
        return [*early, *logits, *features, *([] if shared is None else [shared])]


class _Decode(Detector):
    def forward(self, maps: list[Tensor], floor: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        count = len(self.network.scales)
        shared = maps[-1] if self.network.masks else None
        return tuple(self.decode(Maps(maps[:count], maps[count : 2 * count], shared), floor))[1:]


def _to_onnx(
    module: nn.Module,
    example: tuple,
    inputs: Sequence[str],
    outputs: Sequence[str],
    shapes: tuple | None = None,
) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            example,
            input_names=inputs,
            output_names=outputs,
            dynamic_shapes=shapes,
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    del graph.value_info[:]
    # The exporter notes the source file and line of every node, which are the user's own business.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
    return model


class Export:
    """A network traced once, from which either precision can be had."""

    def __init__(self, network: Network) -> None:
        network = network.cpu()
        body, example = _Body(network), torch.zeros(1, network.bands, 64, 96)
        maps = [torch.zeros(x.shape) for x in body(example)[len(_EARLY) :]]
        self.names = [f"map{i}" for i in range(len(maps))]
        self.logit_names = self.names[: len(network.scales)]
        # Tracing at one size is several times quicker, and no node of the body depends on size.
        self.body = _to_onnx(body, (example,), ["x"], [*_EARLY, *self.names])
        sides = mix_before_upsampling(self.body.graph)
        self.early = [*(sides[name] for name in _EARLY if name in sides), _EARLY[-1]]
        outputs = self.body.graph.output
        del outputs[: len(_EARLY)]
        outputs.extend(
            helper.make_tensor_value_info(x, TensorProto.FLOAT, None) for x in self.early
        )
        for value in (*self.body.graph.input, *outputs):
            for axis in value.type.tensor_type.shape.dim:
                axis.Clear()
        free = torch.export.Dim.DYNAMIC
        shapes = [{1: free, 2: free}] * (2 * len(network.scales)) + [{2: free, 3: free}]
        decode = _to_onnx(
            _Decode(network.folded()),
            (maps, torch.tensor([0.5])),
            [*self.names, "floor"],
            _OUTPUTS,
            (shapes[: len(maps)], None),
        )
        self.decode = onnx.compose.add_prefix(
            decode, "decode/", rename_inputs=False, rename_outputs=False
        )
        self.bands = network.bands

    def float32(self, staged: bool = True) -> bytes:
        """Without stages it takes whole windows only, and is a little quicker on those."""
        return self._finished(self._joined(self.body), staged)

    def int8(self, samples: Iterable[NDArray[np.uint8]]) -> bytes:
        """Calibrated on (row, column, band) samples whose sides are multiples of 32."""
        graph = self._joined(quantise(self.body, samples, self.logit_names))
        sink_dequantise(graph)
        quicken(graph)
        return self._finished(graph)

    def _finished(self, graph: onnx.GraphProto, staged: bool = True) -> bytes:
        graph = in_stages(graph, self.early) if staged else graph
        opsets = [helper.make_opsetid("", 18)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()

    def _joined(self, body: onnx.ModelProto) -> onnx.GraphProto:
        front = [
            helper.make_node("Transpose", ["pixels"], ["planes"], perm=[0, 3, 1, 2]),
            helper.make_node("DequantizeLinear", ["planes", "step", "black"], ["x"]),
        ]
        constants = [
            numpy_helper.from_array(np.array(1 / 255, np.float32), "step"),
            numpy_helper.from_array(np.array(0, np.uint8), "black"),
        ]
        shape: list[int | str] = [1, "row", "column", self.bands]
        return helper.make_graph(
            [*front, *body.graph.node, *self.decode.graph.node],
            "mrff-yolo",
            [
                helper.make_tensor_value_info("pixels", TensorProto.UINT8, shape),
                helper.make_tensor_value_info("floor", TensorProto.FLOAT, [None]),
            ],
            self.decode.graph.output,
            [*constants, *body.graph.initializer, *self.decode.graph.initializer],
        )
