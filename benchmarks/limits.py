"""What bounds the pipeline from either side. Run by speed.py.

limits.py bare PIXELS.npy     inference of the windows, and nothing else
limits.py boxes SCENE OUT     `detect` with the outlines left untraced
limits.py feed SCENE          windows a second, with an engine that returns at once
limits.py merge COUNT         seconds to merge so many raw boxes
limits.py cluster             blocks a second that one client schedules and stores
"""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np


def bare(path: str) -> None:
    from mrff_geo.cores import usable_cores
    from mrff_geo_models.card import BUNDLED, CPU_GRAPH, load_card
    from mrff_geo_models.runtime import session

    image, graph = np.load(path, mmap_mode="r"), session((BUNDLED / CPU_GRAPH).read_bytes())
    floor = np.array([min(load_card(BUNDLED).thresholds.values()) / 2], np.float32)
    starts = np.minimum(np.arange(0, len(image) - 300, 300), len(image) - 608)

    def infer(corner: tuple[int, int]) -> None:
        y, x = corner
        graph.run(None, {"pixels": image[None, y : y + 608, x : x + 608].copy(), "floor": floor})

    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(infer, [(y, x) for y in starts for x in starts]))


def boxes(scene: str, output: str) -> None:
    import mrff_geo
    from mrff_geo.engines import cpu, frames
    from mrff_geo.model import load_model

    cpu.from_network = lambda *columns: frames.from_network(*columns[:-1], columns[-1][:, :0])
    model = load_model()
    mrff_geo.detect(
        scene,
        output,
        model=replace(model, card=replace(model.card, outlines=False)),
        overwrite=True,
    )


class AtOnce:
    """An engine that finds the same three objects on every 300 px of ground."""

    name = "a stand-in"

    def __call__(self, windows: object, floor: float) -> object:
        from mrff_geo.detections import Detections

        corners = np.array(
            [(x + d, y + d) for x in (0, 300) for y in (0, 300) for d in (20, 120, 220)], float
        )
        view = np.arange(len(windows.origins)).repeat(len(corners))
        found = np.tile(np.hstack([corners, corners + 40]), (len(windows.origins), 1))
        return Detections(found, np.full(len(view), 0.9), view * 0, view)


def feed(scene: str) -> None:
    import mrff_geo
    from mrff_geo import job

    job.load_engine = lambda *_: AtOnce()
    figures = mrff_geo.detect(scene, model=mrff_geo.custom_model(AtOnce)).attrs
    print(figures["windows"] / figures["seconds"])


def merge(count: str) -> None:
    import shapely

    from mrff_geo.detections import Detections
    from mrff_geo.pipeline import Sighted
    from mrff_geo.settings import Keeping
    from mrff_geo.tiling import Axis, Tiling

    rng, objects = np.random.default_rng(0), int(count) // 4
    side = int(np.sqrt(objects / 10) + 3) * 300
    tiling = Tiling(*[Axis.regular(side, 600, 300)] * 2)
    corners = rng.uniform(300, side - 300, (objects, 2)).repeat(4, 0)
    column, row = (
        (corners // 300 - np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (objects, 1))).astype(int).T
    )
    view = row * tiling.x.count + column
    seen = np.hstack([corners, corners + 30]) + rng.normal(0, 1, (len(view), 4))
    seen[:, 2:] = np.maximum(np.minimum(seen[:, 2:], tiling.bounds(view)[:, 2:]), seen[:, :2] + 1)
    raw = Detections(seen, rng.uniform(0.5, 1, len(view)), view * 0, view)
    started = time.perf_counter()
    Sighted(SimpleNamespace(area=None), tiling, raw, shapely.box(0, 0, side, side), 0).objects(
        Keeping(np.array([0.3]), "union")
    )
    print(time.perf_counter() - started)


def cluster() -> None:
    """The client and the scheduler share a process, as they do with --workers."""
    from mrff_geo.model import load_model
    from mrff_geo.pipeline import Search
    from mrff_geo.scenes.header import read_header
    from mrff_geo.scenes.scene import Reading, open_scene
    from mrff_geo.settings import Cutting
    from mrff_geo.state import State
    from mrff_geo.surveys import cluster

    def search(block: object, *shared: object) -> object:
        from mrff_geo.blocks import Searched
        from mrff_geo.coverage import find_blanks

        found = AtOnce()(SimpleNamespace(origins=block.windows), 0)
        return Searched(found, find_blanks(None, block.rect), len(block.windows))

    cluster._search, model = search, load_model()
    blank = '<VRTDataset rasterXSize="90000" rasterYSize="90000"><VRTRasterBand/></VRTDataset>'
    scene = open_scene(read_header(blank, name="blank"), model.card.inputs, Reading())
    with tempfile.TemporaryDirectory() as folder, cluster.connected(None, 1) as client:
        client.nthreads = lambda: {"as if there were": 32}
        runner, _ = cluster.cluster_runner(client, model, "cpu")
        state, started = State(Path(folder, "state")), time.perf_counter()
        ((_, sighted),) = Search(model.card, Cutting(), 0.2, runner, state)([scene])
        blocks = len(state.stored(scene))
        print(
            f"{blocks / (time.perf_counter() - started):.0f} blocks a second, of "
            f"{sighted.windows / blocks:.0f} windows"
        )
        state.close()


if __name__ == "__main__":
    {own.__name__: own for own in (bare, boxes, feed, merge, cluster)}[sys.argv[1]](*sys.argv[2:])
