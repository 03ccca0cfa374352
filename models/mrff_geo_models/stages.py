"""Splits an exported graph into its early and late layers, so that either can run alone."""

from collections.abc import Sequence

import onnx
from onnx import TensorProto, helper
from onnx.helper import make_node

from .rewrite import CHANNELS_FIRST, CHANNELS_LAST, leading_to


def _empty(value: onnx.ValueInfoProto) -> TensorProto:
    shape = [axis.dim_value for axis in value.type.tensor_type.shape.dim]
    return helper.make_tensor(value.name, value.type.tensor_type.elem_type, shape, [])


def _branch(
    name: str,
    nodes: Sequence[onnx.NodeProto],
    weights: Sequence[TensorProto],
    outputs: Sequence[str],
) -> onnx.GraphProto:
    """A graph whose own values are renamed, since no name may be used twice in a model."""
    results = [onnx.ValueInfoProto(name=output) for output in outputs]
    graph = helper.make_graph(nodes, name, [], results, weights)
    own = {x for node in nodes for x in node.output} | {tensor.name for tensor in weights}
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [f"{name}/{x}" if x in own else x for x in names]
    for value in (*graph.output, *graph.initializer):
        value.name = f"{name}/{value.name}"
    return graph


def _if_given(
    name: str, then: onnx.GraphProto, otherwise: onnx.GraphProto, outputs: Sequence[str]
) -> list[onnx.NodeProto]:
    return [
        make_node("Size", [name], [f"{name}/size"]),
        make_node("Cast", [f"{name}/size"], [f"{name}/given"], to=TensorProto.BOOL),
        make_node("If", [f"{name}/given"], outputs, then_branch=then, else_branch=otherwise),
    ]


def in_stages(graph: onnx.GraphProto, early: Sequence[str]) -> onnx.GraphProto:
    """The graph that `export` describes. `early` names all that the late layers take."""
    maker = {name: node for node in graph.node for name in node.output}
    int8 = maker[early[0]].op_type == "DequantizeLinear"
    cuts = [maker[name].input[0] if int8 else name for name in early]
    kind, axes = TensorProto.UINT8 if int8 else TensorProto.FLOAT, [1, None, None, None]
    made, given = ([f"{role}{i}" for i in range(len(cuts))] for role in ("early", "given"))
    results = [output.name for output in graph.output]

    nodes, weights = leading_to(graph, cuts)
    nodes += [make_node("Transpose", [x], [f"{x}/last"], perm=CHANNELS_LAST) for x in cuts]
    first = _branch("early", nodes, weights, [f"{x}/last" for x in cuts])
    copies = [make_node("Identity", [x], [f"{x}/copy"]) for x in given]
    no_first = _branch("given", copies, [], [f"{x}/copy" for x in given])

    nodes, weights = leading_to(graph, results, cuts)
    front = [
        make_node("Transpose", [x], [cut], perm=CHANNELS_FIRST)
        for x, cut in zip(made, cuts, strict=True)
    ]
    second = _branch("late", [*front, *nodes], weights, results)
    blanks = [make_node("Constant", [], [x.name], value=_empty(x)) for x in graph.output]
    no_second = _branch("none", blanks, [], results)

    inputs = [*graph.input, *(helper.make_tensor_value_info(x, kind, axes) for x in given)]
    return helper.make_graph(
        [
            *_if_given("pixels", first, no_first, made),
            *_if_given("floor", second, no_second, results),
        ],
        graph.name,
        inputs,
        [*graph.output, *(helper.make_tensor_value_info(x, kind, axes) for x in made)],
        [_empty(value) for value in inputs],
    )
