"""Trains networks that differ in one part, for equal steps, and prints their accuracy and speed.

    python benchmarks/ablation.py DATA parts    YOLOv3 to MRFF-YOLO, on rsod
    python benchmarks/ablation.py DATA masks    both mask heads on both backbones, on vhr10

They are scored with --single-pass. Models are kept in benchmarks/work for the next run.
"""

import sys
import time
from pathlib import Path

import numpy as np

import mrff_geo
from mrff_geo_models.card import load_card
from mrff_geo_models.export import Export
from mrff_geo_models.runtime import session
from mrff_geo_models.weights import load_network

WORK = Path(__file__).parent / "work"
PARTS = {
    "YOLOv3": {"without": ["res2", "fourth-scale", "dense"]},
    "+ Res2": {"without": ["fourth-scale", "dense"]},
    "+ fourth scale": {"without": ["dense"]},
    "+ Dense": {},
}
MASKS = {
    f"{head} {backbone}": {"mask_head": head, "backbone": backbone}
    for backbone in ("mrff", "vovnet")
    for head in ("condinst", "blendmask")
}
VHR10_CLASSES = [
    *("airplane", "ship", "storage_tank", "baseball_diamond", "tennis_court"),
    *("basketball_court", "ground_track_field", "harbor", "bridge"),
]


def trained(name: str, data: Path, steps: int, **options: object) -> Path:
    folder = WORK / name.strip("+ ").replace(" ", "_")
    if not (folder / "card.json").exists():
        mrff_geo.train(
            data, output=folder, from_scratch=True, steps=steps, batch=8, overwrite=True, **options
        )
    return folder


def speed(model: Path) -> str:
    """Milliseconds of one core for a window in int8, even if `train` chose float32."""
    card, pixels = load_card(model), np.full((1, 608, 608, 3), 100, np.uint8)
    graph = (model / "cpu.onnx").read_bytes()
    if card.precision != "int8":
        graph = Export(load_network(model, card)).int8(pixels)
    run, times = session(graph).run, []
    for _ in range(25):
        started = time.process_time()
        run(None, {"pixels": pixels, "floor": np.array([0.2], np.float32)})
        times.append(time.process_time() - started)
    return f"{1000 * np.median(times):.1f}"


def parts(root: Path) -> None:
    models = {name: trained(name, root / "rsod", 500, **options) for name, options in PARTS.items()}
    print("| Network | Aircraft AP50 | Tank AP50 | Small objects' AP50 | ms a window |")
    for name, model in models.items():
        result = mrff_geo.evaluate(root / "rsod/test", model=model, single_pass=True)
        shares = [own["ap50"] for own in result["classes"].values()] + [
            result["ap50_by_size"]["small"]
        ]
        print(
            "",
            name,
            *(f"{100 * x:.1f}" for x in shares),
            speed(model),
            "",
            sep=" | ",
        )


def masks(root: Path) -> None:
    models = {
        name: trained(name, root / "vhr10", 600, classes=VHR10_CLASSES, **o)
        for name, o in MASKS.items()
    }
    print(
        "| Head, backbone | val mask AP | test box AP50 | test mask AP50 | test mask AP | "
        "ms a window |"
    )
    for name, model in models.items():
        val, test = (
            mrff_geo.evaluate(root / "vhr10" / split, model=model, single_pass=True)
            for split in ("val", "test")
        )
        shares = val["mask"]["ap"], test["coco"]["ap50"], test["mask"]["ap50"], test["mask"]["ap"]
        print(
            "",
            name,
            *(f"{100 * x:.1f}" for x in shares),
            speed(model),
            "",
            sep=" | ",
        )


if __name__ == "__main__":
    {"parts": parts, "masks": masks}[sys.argv[2]](Path(sys.argv[1]))
