"""Static int8 for the convolutions, arranged so that no float work is left between them."""

import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from .runtime import session

_COPIES = ("Concat", "Split", "Resize", "Transpose")
_BLIND_TO_SCALE = ("Transpose", "GatherND", "ReduceMax")
_LOGIT_RANGE = (-9.0, 6.0)


def _ranges(body: onnx.ModelProto, feeds: Sequence[dict]) -> dict[str, tuple[float, float]]:
    """The whole range of each activation. Its rare peaks are the objects, so none is clipped."""
    probe = onnx.ModelProto()
    probe.CopyFrom(body)
    names = [name for node in body.graph.node for name in node.output]
    del probe.graph.output[:]
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    run = session(probe.SerializeToString()).run
    seen = np.array([[(x.min(), x.max()) for x in run(None, feed)] for feed in feeds])
    low, high = seen[..., 0].min(0), seen[..., 1].max(0)
    return {name: (min(a, 0.0), max(b, 1e-3)) for name, a, b in zip(names, low, high, strict=True)}


def _share_scales(graph: onnx.GraphProto, ranges: dict[str, tuple[float, float]]) -> None:
    """Give both sides of a node that only moves values one range, so that it copies bytes."""
    groups = [[*n.input, *n.output] for n in graph.node if n.op_type in _COPIES]
    groups = [[name for name in group if name in ranges] for group in groups]
    for _ in groups:
        for group in groups:
            widest = min(ranges[n][0] for n in group), max(ranges[n][1] for n in group)
            ranges.update(dict.fromkeys(group, widest))


@contextmanager
def _without_advice() -> Iterator[None]:
    """The library advises on the root logger, and would set that up for good given no handler."""
    logging.root.addHandler(quiet := logging.NullHandler())
    logging.root.addFilter(others := lambda record: "onnxruntime" not in record.pathname)
    try:
        yield
    finally:
        logging.root.removeFilter(others)
        logging.root.removeHandler(quiet)


def quantise(
    body: onnx.ModelProto, samples: Iterable[NDArray[np.uint8]], logits: Sequence[str]
) -> onnx.ModelProto:
    """The body in QDQ form. Weights use 7 bits: with 8, CPUs without VNNI overflow."""
    from onnxruntime import quantization

    feeds = [{"x": x.transpose(2, 0, 1)[None] * np.float32(1 / 255)} for x in samples]
    ranges = _ranges(body, feeds) | {"x": (0.0, 1.0)}
    for node in body.graph.node:
        if node.output[0] in logits:
            ranges.update(dict.fromkeys([node.input[0], node.output[0]], _LOGIT_RANGE))
    _share_scales(body.graph, ranges)
    for node in body.graph.node:
        if node.op_type == "Relu":
            ranges[node.input[0]] = ranges[node.output[0]]

    class OneFeed(quantization.CalibrationDataReader):
        """The library insists on calibrating, though every range is given."""

        left = iter(feeds[:1])

        def get_next(self) -> dict | None:
            return next(self.left, None)

    overrides = {
        name: [{"rmin": np.float32(low), "rmax": np.float32(high)}]
        for name, (low, high) in ranges.items()
    }
    with _without_advice(), tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(body, source)
        quantization.quantize_static(
            source,
            result,
            OneFeed(),
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"TensorQuantOverrides": overrides},
        )
        return onnx.load(result)


def sink_dequantise(graph: onnx.GraphProto) -> None:
    """Let the decode search and gather in int8, and turn only what it picked into floats."""
    scaled: dict[str, list[str]] = {}
    nodes = []
    for node in graph.node:
        nodes.append(node)
        if node.op_type == "DequantizeLinear":
            scaled[node.output[0]] = list(node.input)
        elif (
            node.name.startswith("decode/")
            and node.op_type in _BLIND_TO_SCALE
            and node.input[0] in scaled
        ):
            node.input[0], *scale = scaled[node.input[0]]
            result, node.output[0] = node.output[0], node.output[0] + "/int8"
            scaled[result] = [node.output[0], *scale]
            nodes.append(onnx.helper.make_node("DequantizeLinear", scaled[result], [result]))
    needed = {name for node in nodes for name in node.input} | {out.name for out in graph.output}
    kept = [node for node in nodes if needed.intersection(node.output)]
    graph.ClearField("node")
    graph.node.extend(kept)
