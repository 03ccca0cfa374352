"""Times whole processes, in turn, and prints the medians. Run it on an idle machine, with [test].

    python benchmarks/speed.py DATA [peers] [scale] [others] [gpu] [--runs 3]

DATA holds airbus-aircraft, airbus-oil and naip-trees.
Scenes and the peers' venvs go in benchmarks/work.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
import venv
from dataclasses import replace
from pathlib import Path

import numpy as np
import rasterio
from scenes import WORK, mosaic, small_scenes, stored_as

HERE = Path(__file__).parent
OURS = Path(sys.executable).with_name("mrff-geo")
LIMITS = [sys.executable, HERE / "limits.py"]
OUT = WORK / "out.gpkg"
SIDE, LARGE, HUGE = 7680, 24288, 67_500
PEERS = {
    "sahi": ["sahi==0.17.0", "torch", "onnxruntime", "safetensors"],
    "deepforest": ["deepforest==2.1.0", "safetensors"],
}
# A child's peak memory starts from its parent's, so a small process stands between.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure(command: list) -> tuple[float, int, str]:
    """Seconds, peak megabytes and the last line printed."""
    for stale in WORK.glob("out.*"):
        stale.unlink()
    started = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-S", "-c", LAUNCHER, *map(str, command)],
        capture_output=True,
        text=True,
        cwd=WORK,
    )
    if result.returncode:
        sys.exit(result.stderr)
    *lines, peak = result.stdout.splitlines()
    said = [line for line in lines if not line.startswith("Wrote")]
    return time.perf_counter() - started, int(peak) * 1024 // 10**6, "".join(said[-1:])[:70]


def compare(commands: dict[str, list], runs: int) -> None:
    rounds = [[measure(command) for command in commands.values()] for _ in range(runs)]
    for name, results in zip(commands, zip(*rounds, strict=True), strict=True):
        seconds, peaks, said = zip(*results, strict=True)
        print(
            f"{name:36}{statistics.median(seconds):8.2f} s{max(peaks):6} MB  "
            f"{sorted(said)[runs // 2]}",
            flush=True,
        )


def detect(scene: Path, *options: object) -> list:
    return [OURS, "detect", scene, "-o", OUT, *options]


def peer(name: str, backend: object, scene: Path) -> list:
    python = WORK / name / "bin/python"
    if not python.exists():
        venv.create(WORK / name, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", *PEERS[name]], check=True)
    return [python, HERE / "peers.py", name, backend, scene]


def peers(data: Path, runs: int) -> None:
    from mrff_geo_models.card import BUNDLED, CPU_GRAPH, load_card
    from mrff_geo_models.export import Export
    from mrff_geo_models.weights import load_network

    scene = mosaic(data, SIDE)
    network = load_network(BUNDLED, load_card(BUNDLED))
    network.masks = None  # the peers make boxes only
    (WORK / "float32.onnx").write_bytes(Export(network).float32(staged=False))
    np.save(
        WORK / "pixels.npy", np.ascontiguousarray(rasterio.open(scene).read().transpose(1, 2, 0))
    )
    commands = {
        "mrff-geo": detect(scene, "--device", "cpu"),
        "mrff-geo --single-pass": detect(scene, "--device", "cpu", "--single-pass"),
        "bare inference": [*LIMITS, "bare", WORK / "pixels.npy"],
        "SAHI, torch": peer("sahi", "torch", scene),
        "DeepForest, torch": peer("deepforest", "torch", scene),
        "SAHI, onnxruntime float32": peer("sahi", WORK / "float32.onnx", scene),
        "SAHI, our int8 file": peer("sahi", BUNDLED / CPU_GRAPH, scene),
    }
    compare(commands, runs)


def scale(data: Path, runs: int) -> None:
    scene = mosaic(data, LARGE)
    commands = {
        "ten times the area": detect(scene),
        "ten times the area, --single-pass": detect(scene, "--single-pass"),
        "ten times the area, dense": detect(mosaic(data, LARGE, "dense")),
        "windows a second with no engine": [*LIMITS, "feed", scene],
        **{
            f"survey of {n} scenes": [OURS, "survey", small_scenes(scene, n), "-o", OUT]
            for n in (100, 1000)
        },
    }
    compare(commands, runs)


def others(data: Path, runs: int) -> None:
    small, scene, dense = mosaic(data, 600), mosaic(data, 3840), mosaic(data, 3840, "dense")
    commands = {
        "--help": [OURS, "--help"],
        "import mrff_geo": [sys.executable, "-c", "import mrff_geo"],
        "info": [OURS, "info", scene],
        "600 px": detect(small),
        "600 px, from Python": [
            sys.executable,
            "-c",
            f"import mrff_geo; mrff_geo.detect({str(small)!r})",
        ],
        "3,840 px, tiled": detect(scene),
        "3,840 px, striped": detect(stored_as(scene, "striped.tif", compress="deflate", zlevel=1)),
        "3,840 px, JPEG": detect(stored_as(scene, "plain.jpg", quality=90)),
        "3,840 px, dense, outlines": detect(dense, "--geometry", "outline"),
        "3,840 px, dense, no outlines": [*LIMITS, "boxes", dense, OUT],
        "evaluate": [OURS, "evaluate", data / "airbus-oil/test"],
        **{f"seconds to merge {n:,} boxes": [*LIMITS, "merge", n] for n in (100_000, 1_000_000)},
    }
    compare(commands, runs)
    train = [OURS, "train", data / "airbus-oil", "-o", WORK / "trained", "--overwrite", "--steps"]
    once = {f"train, {steps} steps": [*train, steps] for steps in (10, 60)}
    compare({"one Dask client": [*LIMITS, "cluster"], **once}, 1)


def untrained(size: str) -> Path:
    """A model folder for a GPU to time. It finds nothing."""
    from mrff_geo_models.architecture import SIZES
    from mrff_geo_models.card import BUNDLED, CPU_GRAPH, load_card
    from mrff_geo_models.network import Network
    from mrff_geo_models.weights import save_network

    card = replace(load_card(BUNDLED), architecture=SIZES[size], outlines=False)
    (folder := WORK / size).mkdir(exist_ok=True)
    card.save(folder)
    save_network(Network(SIZES[size], len(card.inputs.bands), len(card.classes)), folder)
    (folder / CPU_GRAPH).touch()
    return folder


def gpu(data: Path, runs: int) -> None:
    """The first row is the start-up, which every other row includes."""
    scene, large, huge = (mosaic(data, side) for side in (SIDE, LARGE, HUGE))
    ours = {
        "600 px": [mosaic(data, 600)],
        "625 windows": [scene],
        "6,400 windows": [large],
        "6,400 windows, paper size": [large, "--model", untrained("paper")],
        "50,176 windows": [huge],
        "50,176 windows of suburbs": [mosaic(data, HUGE, "suburbs")],
    }
    commands = {name: detect(*given, "--device", "cuda") for name, given in ours.items()}
    compare(commands | {"625 windows, SAHI": peer("sahi", "cuda", scene)}, runs)
    compare({"6,400 windows, SAHI": peer("sahi", "cuda", large)}, 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=lambda path: Path(path).absolute())
    parser.add_argument("parts", nargs="*", default=["peers", "scale", "others"])
    parser.add_argument("--runs", type=int, default=3)
    asked = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    for part in asked.parts:
        {own.__name__: own for own in (peers, scale, others, gpu)}[part](asked.data, asked.runs)
