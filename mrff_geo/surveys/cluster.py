"""Sends blocks to Dask workers. Only the client merges and writes."""

import importlib.util
import logging
import os
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any

from mrff_geo_models.card import BUNDLED

from ..blocks import BlockReader, Outcome, Runner, Searched, search_block
from ..cores import usable_cores
from ..engines.base import Engine
from ..engines.choose import gpu_count, load_engine
from ..errors import DeviceError, ModelError, OptionError, SceneError
from ..model import Model, load_model
from ..tiling import Block

_BLOCKS_A_THREAD = 3
_WAIT_FOR_WORKERS = 3600  # a batch queue can be slow
_MOST_LOCAL_WORKERS = 256

_loading = threading.Lock()
_engines: dict[str, Engine] = {}
_thread = threading.local()


def _engine(run: str, model: Model, device: str) -> Engine:
    """On a worker: this run's engine, which is loaded once."""
    from distributed import get_worker

    with _loading:
        if run not in _engines:
            own = model if model.function else load_model(model.path)
            if own.checksum != model.checksum:
                raise ModelError(
                    f"A worker has another {model.name} than this machine; install the same on all."
                )
            _engines.clear()
            _engines[run] = load_engine(own, device, get_worker().state.nthreads)
        return _engines[run]


def _engine_name(run: str, model: Model, device: str) -> str:
    return _engine(run, model, device).name


def _search(block: Block, run: str, model: Model, device: str) -> Searched | SceneError:
    reader = vars(_thread).setdefault("reader", BlockReader())
    try:
        return search_block(block, reader.read(block), _engine(run, model, device))
    except SceneError as error:
        reader.close()
        return error


@contextmanager
def connected(scheduler: Any, workers: int | None) -> Iterator[Any]:
    """A client: the user's own, one for a scheduler's address, or one for new local workers."""
    if scheduler is not None and workers is not None:
        raise OptionError("Give --scheduler or --workers, not both.")
    if workers is not None and not 0 < workers <= _MOST_LOCAL_WORKERS:
        raise OptionError(
            f"--workers {workers} is past the limits; give 1 to {_MOST_LOCAL_WORKERS}."
        )
    if not importlib.util.find_spec("distributed"):
        raise DeviceError(
            'A cluster needs Dask; install it with `pip install ".[dask]"` in mrff-geo\'s '
            "source folder."
        )
    from distributed import Client

    with ExitStack() as stack:
        if workers:
            scheduler = stack.enter_context(_local_cluster(workers))
        try:
            client = (
                scheduler
                if isinstance(scheduler, Client)
                else stack.enter_context(Client(scheduler, timeout=10, set_as_default=False))
            )
        except (OSError, ValueError) as error:
            raise DeviceError(
                f"No Dask scheduler answers at {scheduler}; check the address."
            ) from error
        yield client


def _local_cluster(workers: int) -> Any:
    from distributed import Nanny, Scheduler, SpecCluster

    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = [visible.split(",")[i] if visible else str(i) for i in range(gpu_count())]
    common = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    own = {
        "nthreads": max(1, usable_cores() // workers),
        "memory_limit": 0,
        "silence_logs": logging.ERROR,
    }
    specs = {
        i: {
            "cls": Nanny,
            "options": common
            | own
            | {"env": {"CUDA_VISIBLE_DEVICES": gpus[i % len(gpus)]} if gpus else {}},
        }
        for i in range(workers)
    }
    return SpecCluster(
        specs, {"cls": Scheduler, "options": common | {"port": 0}}, silence_logs=logging.ERROR
    )


def cluster_runner(client: Any, model: Model, device: str) -> tuple[Runner, str]:
    """The runner, and the name of a worker's engine."""
    from distributed import KilledWorker, as_completed

    # Each installation has the bundled model in a place of its own.
    shared = uuid.uuid4().hex, replace(model, path=None) if model.path == BUNDLED else model, device
    try:
        client.wait_for_workers(1, _WAIT_FOR_WORKERS)
    except TimeoutError as error:
        raise DeviceError("No worker joined the cluster within an hour; start some.") from error
    name = client.submit(_engine_name, *shared).result()

    def run(blocks: Iterable[Block]) -> Iterator[Outcome]:
        blocks, done = iter(blocks), as_completed(loop=client.loop)
        flying: dict[Any, Block] = {}
        try:
            while True:
                room = _BLOCKS_A_THREAD * max(1, sum(client.nthreads().values())) - len(flying)
                for block in islice(blocks, max(0, room)):
                    light = replace(
                        block, scene=replace(block.scene, area=None)
                    )  # windows are chosen already
                    future = client.submit(
                        _search, light, *shared, key=f"search-{uuid.uuid4().hex}"
                    )
                    flying[future] = block
                    done.add(future)
                if not flying:
                    return
                batch = done.next_batch()
                try:
                    outcomes = client.gather(batch)
                except KilledWorker:
                    outcomes = [_outcome(future, flying[future]) for future in batch]
                yield from zip(map(flying.pop, batch), outcomes, strict=True)
        finally:
            client.cancel(list(flying))

    def _outcome(future: Any, block: Block) -> Searched | SceneError:
        try:
            return future.result()
        except KilledWorker:
            return SceneError(
                f"Workers kept dying on {block.scene.header.name}; check the file, and "
                "their memory."
            )

    return run, f"{name}, on Dask workers"
