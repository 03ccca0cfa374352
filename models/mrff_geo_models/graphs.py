"""CUDA graphs. A GPU runs a small network's kernels sooner than Python can launch them."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from .network import Maps, Network

_USES_BEFORE_CAPTURE = 2
_GRAPHS_KEPT = 6


class Replayed:
    """A function of tensors and hashable values, for inference on one thread.

    On a GPU, the shapes that it meets again and again get a graph each.
    """

    def __init__(self, function: Callable[..., Maps]) -> None:
        self._function = function
        self._graphs: dict[tuple, tuple[torch.cuda.CUDAGraph, tuple, Maps]] = {}
        self._uses: Counter[tuple] = Counter()

    def __call__(self, *given: Any) -> Maps:
        key = tuple(x.shape if isinstance(x, Tensor) else x for x in given)
        if key not in self._graphs:
            self._uses[key] += any(isinstance(x, Tensor) and x.is_cuda for x in given)
            if self._uses[key] <= _USES_BEFORE_CAPTURE or len(self._graphs) == _GRAPHS_KEPT:
                return self._function(*given)
            self._capture(key, tuple(x.clone() if isinstance(x, Tensor) else x for x in given))
        graph, places, maps = self._graphs[key]
        for place, x in zip(places, given, strict=True):
            if isinstance(x, Tensor):
                place.copy_(x)
        graph.replay()
        return Maps.of([x.clone() for x in maps.tensors()])  # the next replay writes over them

    def clear(self) -> None:
        self._graphs.clear()
        self._uses.clear()

    def _capture(self, key: tuple, places: tuple) -> None:
        graph = torch.cuda.CUDAGraph()
        # Graphs never run at once, so they can share their working memory.
        pool = next((other.pool() for other, _, _ in self._graphs.values()), None)
        # Other threads go on uploading and decoding meanwhile, which the default mode forbids.
        with torch.cuda.graph(graph, pool, torch.cuda.Stream(), "thread_local"):
            maps = self._function(*places)
        self._graphs[key] = graph, places, maps


class _Flat(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return self.network(pixels).tensors()


def with_gradients(network: Network, examples: Iterable[Tensor]) -> Callable[[Tensor], Maps]:
    """The network for training, both of its passes as graphs, on pixels shaped like an example.

    No other thread may use the GPU while they are made.
    """
    # Each graph is made on a stream of its own, while all feed the same weights' gradients.
    torch.autograd.graph.set_warn_on_accumulate_grad_stream_mismatch(False)
    statistics = [x.clone() for x in network.buffers()]
    graphs: dict[torch.Size, Any] = {
        pixels.shape: torch.cuda.make_graphed_callables(
            _Flat(network), (pixels,), allow_unused_input=True
        )
        for pixels in examples
    }
    for now, before in zip(network.buffers(), statistics, strict=True):
        now.copy_(before)  # the examples are not imagery
    return lambda pixels: Maps.of(graphs[pixels.shape](pixels))
