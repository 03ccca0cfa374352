"""Rewrites the slow spots of an exported graph into quicker nodes that compute the same.

onnxruntime runs int8 with channels last, so the transposes written here cancel against its own.
"""

from collections.abc import Collection, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

CHANNELS_LAST, CHANNELS_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]


def leading_to(
    graph: onnx.GraphProto, wanted: Sequence[str], given: Collection[str] = ()
) -> tuple[list[onnx.NodeProto], list[onnx.TensorProto]]:
    """The nodes and weights that make the `wanted` values from the `given` ones."""
    needed, nodes = set(wanted), []
    for node in reversed(graph.node):
        if needed.intersection(node.output).difference(given):
            needed.update(node.input)
            nodes.append(node)
    return nodes[::-1], [tensor for tensor in graph.initializer if tensor.name in needed]


class _Editor:
    def __init__(self, graph: onnx.GraphProto, prefix: str) -> None:
        self.graph, self.nodes, self.prefix = graph, list(graph.node), prefix
        self.maker = {name: node for node in self.nodes for name in node.output}
        self.user = {name: node for node in self.nodes for name in node.input}
        self.stored = {tensor.name: tensor for tensor in graph.initializer}

    def constant(self, value: object) -> str:
        name = f"{self.prefix}/constant{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def add(self, before: onnx.NodeProto, kind: str, *inputs: str, **settings: object) -> str:
        name = f"{self.prefix}/{kind}{len(self.nodes)}"
        node = helper.make_node(kind, inputs, [name], name, **settings)  # type: ignore[arg-type]
        self.nodes.insert(self.nodes.index(before), node)
        return name

    def reshape(self, before: onnx.NodeProto, x: str, channels: int) -> str:
        """Channels-last rows regrouped into pixels of this many channels."""
        return self.add(
            before, "Reshape", x, self.constant(np.array([0, 0, -1, channels], np.int64))
        )

    def value(self, name: str) -> np.ndarray:
        return numpy_helper.to_array(self.stored[name])

    def finish(self) -> None:
        self.graph.ClearField("node")
        self.graph.node.extend(self.nodes)
        nodes, weights = leading_to(self.graph, [output.name for output in self.graph.output])
        for field, kept in (("node", nodes), ("initializer", weights)):
            self.graph.ClearField(field)
            getattr(self.graph, field).extend(kept)


def mix_before_upsampling(graph: onnx.GraphProto) -> dict[str, str]:
    """Split each 1×1 convolution over an upsampled map and a backbone map into a sum of two.

    One then runs on a quarter of the cells, and windows can share the other. Returns the name of
    what that makes, by the name of its backbone map.
    """
    editor, sides = _Editor(graph, "mix"), {}
    for resize in [node for node in editor.nodes if node.op_type == "Resize"]:
        join = editor.user[resize.output[0]]
        conv = editor.user[join.output[0]]
        kernel = editor.value(conv.input[1])  # the upsampled map is as wide as the result
        coarse, fine = map(editor.constant, np.split(kernel, [len(kernel)], axis=1))
        resize.input[0] = editor.add(resize, "Conv", resize.input[0], coarse)
        sides[join.input[1]] = editor.add(conv, "Conv", join.input[1], fine, *conv.input[2:])
        conv.CopyFrom(helper.make_node("Add", [join.input[0], sides[join.input[1]]], conv.output))
    editor.finish()
    return sides


def quicken(graph: onnx.GraphProto) -> None:
    """For an int8 graph, whose bytes do not change."""
    editor = _Editor(graph, "quicken")
    _widen_stem(editor)
    for node in [node for node in editor.nodes if node.op_type == "Resize"]:
        _upsample_by_copying(editor, node)
    editor.finish()


def _widen_stem(editor: _Editor) -> None:
    """Three bands miss the quick kernel, so take four pixels as one, and give two at a time."""
    conv = next(node for node in editor.nodes if node.op_type == "Conv")
    settings = {setting.name: setting for setting in conv.attribute}
    if list(settings["strides"].ints) != [2, 2]:
        return
    weights, bias = (editor.maker[name] for name in conv.input[1:])
    kernel = editor.value(weights.input[0])
    outputs, bands = kernel.shape[:2]
    wide = np.zeros((2, outputs, 8, bands, 3), kernel.dtype)  # over this group and the one before
    for pixel in range(2):
        wide[pixel, :, 3 + 2 * pixel : 6 + 2 * pixel] = kernel.transpose(0, 3, 1, 2)
    wide = wide.reshape(2 * outputs, 2, 4 * bands, 3).transpose(0, 2, 3, 1)
    for node in (weights, bias):
        values = [np.tile(editor.value(name), 2) for name in node.input]
        node.input[:] = map(editor.constant, [wide, *values[1:]] if node is weights else values)
    for name, numbers in (("strides", [2, 1]), ("pads", [1, 1, 1, 0]), ("kernel_shape", [3, 2])):
        if name in settings:
            settings[name].ints[:] = numbers

    front = editor.user["pixels"]
    front.input[0] = editor.reshape(front, "pixels", 4 * bands)
    pairs = editor.user[conv.output[0]].output[0]
    after = editor.user[pairs]
    singles = editor.reshape(
        after, editor.add(after, "Transpose", pairs, perm=CHANNELS_LAST), outputs
    )
    after.input[0] = editor.add(after, "Transpose", singles, perm=CHANNELS_FIRST)


def _upsample_by_copying(editor: _Editor, resize: onnx.NodeProto) -> None:
    """Resize moves one byte at a time, and Concat whole pixels and rows."""
    after = editor.user[editor.user[resize.output[0]].output[0]]
    x = editor.add(after, "Transpose", editor.maker[resize.input[0]].input[0], perm=CHANNELS_LAST)
    for axis, growth in ((3, [1, 1, 2, 1]), (2, [1, 2, 1, 1])):
        factors = editor.constant(np.array(growth, np.int64))
        shape = editor.add(after, "Mul", editor.add(after, "Shape", x), factors)
        x = editor.add(after, "Reshape", editor.add(after, "Concat", x, x, axis=axis), shape)
    after.input[0] = editor.add(after, "Transpose", x, perm=CHANNELS_FIRST)
