"""Splits an exported graph so that its early layers run once, and the rest once for each frame."""

from collections.abc import Collection, Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from .architecture import EARLY_STRIDES
from .rewrite import CHANNELS_FIRST, CHANNELS_LAST

_INSIDE = "frame/"
_EVERYTHING = np.array([[0, 0, 2**30, 2**30]], np.int64)


def _leading_to(
    graph: onnx.GraphProto, wanted: Sequence[str], given: Collection[str] = ()
) -> tuple[list[onnx.NodeProto], list[TensorProto]]:
    """The nodes and weights that make the `wanted` values from the `given` ones."""
    needed, nodes = set(wanted), []
    for node in reversed(graph.node):
        if needed.intersection(node.output).difference(given):
            needed.update(node.input)
            nodes.append(node)
    return nodes[::-1], [tensor for tensor in graph.initializer if tensor.name in needed]


def _constant(name: str, value: object) -> TensorProto:
    return numpy_helper.from_array(np.array(value, np.int64), name)


def _one_frame(graph: onnx.GraphProto, cuts: Sequence[str], int8: bool) -> onnx.GraphProto:
    """The loop's body: it cuts a frame from the early maps, and appends what it finds there."""
    results = [output.name for output in graph.output]
    nodes, weights = _leading_to(graph, results, cuts)
    late = onnx.compose.add_prefix_graph(helper.make_graph(nodes, "late", [], [], weights), _INSIDE)
    for node in late.node:
        node.input[:] = [_INSIDE + name if name in cuts else name for name in node.input]

    node = helper.make_node
    front = [node("Gather", ["frames", "turn"], ["frame"])]
    constants = [_constant("axes", [2, 1] if int8 else [3, 2])]
    for cut, stride in zip(cuts, EARLY_STRIDES, strict=True):
        cells, part = f"cells{stride}", f"part{stride}" if int8 else _INSIDE + cut
        corners = [f"first{stride}", f"last{stride}"]
        constants.append(_constant(f"stride{stride}", stride))
        front += [
            node("Div", ["frame", f"stride{stride}"], [cells]),
            node("Split", [cells], corners, num_outputs=2),
            node("Slice", [cut + "/last" * int8, *corners, "axes"], [part]),
            *[node("Transpose", [part], [_INSIDE + cut], perm=CHANNELS_FIRST)] * int8,
        ]
    back = [
        *(node("SequenceInsert", [f"{x}/before", _INSIDE + x], [f"{x}/after"]) for x in results),
        node("Size", [_INSIDE + "scores"], ["count"]),
        node("Identity", ["going"], ["go_on"]),
    ]

    def scalar(name: str, kind: int) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, kind, [])

    def lists(when: str) -> list[onnx.ValueInfoProto]:
        return [
            helper.make_tensor_sequence_value_info(
                f"{output.name}/{when}", output.type.tensor_type.elem_type, None
            )
            for output in graph.output
        ]

    return helper.make_graph(
        [*front, *late.node, *back],
        "frame",
        [scalar("turn", TensorProto.INT64), scalar("going", TensorProto.BOOL), *lists("before")],
        [scalar("go_on", TensorProto.BOOL), *lists("after"), scalar("count", TensorProto.INT64)],
        [*constants, *late.initializer],
    )


def by_frames(graph: onnx.GraphProto, early: Sequence[str]) -> onnx.GraphProto:
    """The graph with the optional input `frames` and the output `counts`. See `export`.

    `early` names the maps at EARLY_STRIDES. In int8 they are cut as bytes, with channels last.
    """
    maker = {name: node for node in graph.node for name in node.output}
    int8 = maker[early[0]].op_type == "DequantizeLinear"
    cuts = [maker[name].input[0] if int8 else name for name in early]
    nodes, weights = _leading_to(graph, cuts)
    kinds = {output.name: output.type.tensor_type.elem_type for output in graph.output}
    node = helper.make_node
    nodes += [
        *(node("Transpose", [x], [x + "/last"], perm=CHANNELS_LAST) for x in cuts if int8),
        node("Shape", ["frames"], ["length"], end=1),
        node("Squeeze", ["length"], ["turns"]),
        *(node("SequenceEmpty", [], [f"{x}/none"], dtype=kind) for x, kind in kinds.items()),
        node(
            "Loop",
            ["turns", "", *(f"{x}/none" for x in kinds)],
            [*(f"{x}/each" for x in kinds), "counts"],
            body=_one_frame(graph, cuts, int8),
        ),
        *(node("ConcatFromSequence", [f"{x}/each"], [x], axis=0) for x in kinds),
    ]
    return helper.make_graph(
        nodes,
        graph.name,
        [*graph.input, helper.make_tensor_value_info("frames", TensorProto.INT64, ["frame", 4])],
        [*graph.output, helper.make_tensor_value_info("counts", TensorProto.INT64, ["frame"])],
        [*weights, _constant("frames", _EVERYTHING)],
    )
