"""Scores the bundled model on the test splits, and prints the figures of docs/accuracy.md.

    python benchmarks/accuracy.py DATA [sets] [float] [robustness] [merges] [--card]

--card also records the results of `sets` in the bundled card.
"""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import rasterio
import shapely
from affine import Affine

import mrff_geo
from mrff_geo.detections import Detections
from mrff_geo.engines.choose import load_engine
from mrff_geo.evaluation.measures import average_precisions
from mrff_geo.evaluation.predict import Predictions, open_labelled
from mrff_geo.evaluation.trial import Trial, near_boxes
from mrff_geo.geometry import box_area, box_iou, box_overlap
from mrff_geo.labels.dataset import Labelling, read_dataset
from mrff_geo.model import load_model
from mrff_geo.settings import Cutting
from mrff_geo_models.card import BUNDLED, CPU_GRAPH, load_card

SETS = ("rsod", "airbus-aircraft", "airbus-oil", "vhr10")
VHR10_METRES = 0.6  # nominal, as in the recipe; it only turns megapixels into km²


def score(title: str, folder: Path, **options: object) -> dict:
    figures = mrff_geo.evaluate(folder, complete=True, **options)
    shares = {key: figures[key] for key in ("map50", "precision", "recall", "f1")} | {
        "mask AP": figures.get("mask", {}).get("ap")
    }
    print(
        f"{title}:",
        ", ".join(f"{key} {100 * x:.1f}" for key, x in shares.items() if x is not None),
        flush=True,
    )
    return figures


def sets(data: Path, model: Path = BUNDLED) -> None:
    results = {}
    for name in SETS:
        figures = score(
            name,
            data / name / "test",
            model=model,
            resolution=VHR10_METRES if name == "vhr10" else None,
        )
        keys = "labels", "ap50", "precision", "recall", "f1", "background"
        results[name] = {
            kind: {key: own[key] for key in keys} for kind, own in figures["classes"].items()
        }
        for kind, own in results[name].items():
            outlines = figures.get("mask", {}).get("classes", {}).get(kind, {}).get("f1")
            print(
                "  ",
                kind,
                *(f"{100 * own[key]:.1f}" for key in keys[1:5]),
                own["background"],
                outlines or "",
            )
        if "mask" in figures:
            print("   mask AP50", figures["mask"]["ap50"])
    if "--card" in sys.argv and model == BUNDLED:
        card = load_card(BUNDLED)
        replace(card, accuracy=card.accuracy | {"test": results}).save(BUNDLED)


def in_float(data: Path) -> None:
    from mrff_geo_models.export import Export
    from mrff_geo_models.weights import load_network

    with tempfile.TemporaryDirectory() as folder:
        model = shutil.copytree(BUNDLED, Path(folder, "float32"))
        (model / CPU_GRAPH).write_bytes(Export(load_network(model, load_card(model))).float32())
        sets(data, model)


def robustness(data: Path) -> None:
    """Resampled scenes keep their labels in place, and are said to have their old pixel size."""
    for name in SETS[1:3]:
        score(f"{name}, --single-pass", data / name / "test", single_pass=True)
    changes = {
        "0.7×": lambda image: cv2.resize(image, None, fx=0.7, fy=0.7, interpolation=cv2.INTER_AREA),
        "1.4×": lambda image: cv2.resize(
            image, None, fx=1.4, fy=1.4, interpolation=cv2.INTER_CUBIC
        ),
        "grey": lambda image: cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None],
        "haze": lambda image: (0.55 * image + 0.45 * 210).astype(np.uint8),
    }
    for title, change in changes.items():
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(data / "airbus-aircraft/test/labels.gpkg", folder)
            for path in (data / "airbus-aircraft/test").glob("*.jpg"):
                with rasterio.open(path) as source:
                    planes = change(np.dstack(source.read())).transpose(2, 0, 1)
                    place = (
                        source.crs,
                        source.transform * Affine.scale(source.width / planes.shape[2]),
                    )
                with rasterio.open(
                    Path(folder, f"{path.stem}.tif"),
                    "w",
                    "GTiff",
                    *planes.shape[::-1],
                    *place,
                    "uint8",
                ) as file:
                    file.write(planes)
            score(f"airbus-aircraft, {title}", Path(folder), resolution=0.5)


def greedy(raw: Detections, absorb: bool) -> Detections:
    """NMS at IoU 0.5; or, to `absorb`, SAHI's default rule: union at half the smaller box."""
    raw = raw[np.argsort(-raw.scores, kind="stable")]
    a, b = near_boxes(raw.boxes, raw.boxes)
    smaller = np.minimum(box_area(raw.boxes[a]), box_area(raw.boxes[b]))
    overlap = (
        box_area(box_overlap(raw.boxes[a], raw.boxes[b])) / smaller
        if absorb
        else box_iou(raw.boxes[a], raw.boxes[b])
    )
    boxes, alive = raw.boxes.copy(), np.ones(len(raw), bool)
    for i, j in np.c_[a, b][(a < b) & (overlap >= 0.5) & (raw.classes[a] == raw.classes[b])]:
        if alive[i] and alive[j]:
            alive[j] = False
            if absorb:
                boxes[i] = shapely.total_bounds(shapely.box(*boxes[[i, j]].T))
    return replace(raw, boxes=boxes, outlines=None)[alive]


def merges(data: Path) -> None:
    model = load_model()
    card, kind = model.card, model.card.classes.index("storage_tank")
    scenes = read_dataset([data / "airbus-oil/test"], Labelling(complete=True)).scenes
    seen = Predictions(
        [open_labelled(s, card.inputs, None) for s in scenes], card, load_engine(model), Cutting()
    )
    rules = {
        rule: lambda level, rule=rule: seen.merged(level, rule)
        for rule in ("union", "best", "dissolve")
    }
    for rule, absorb in (("NMS", False), ("SAHI's rule", True)):
        rules[rule] = lambda level, absorb=absorb: [
            greedy(s.raw[s.raw.scores >= level], absorb) for s in seen.sighted
        ]
    for rule, merged in rules.items():
        trials = [
            Trial.of(seen.labelled, card.classes, merged(level))
            for level in (0.01, 0.1, card.thresholds["storage_tank"])
        ]
        precision = max(
            average_precisions(trial)[kind] for trial in trials
        )  # each rule at its best floor
        found, truth = (
            np.bincount(side.view, minlength=len(scenes))
            for side in (trials[-1].found, trials[-1].truth)
        )
        print(
            f"{rule}: AP50 {100 * precision:.1f}, {found.sum()} of {truth.sum()}, error by scene "
            f"{np.abs(found - truth).sum() / truth.sum():.1%}"
        )


if __name__ == "__main__":
    parts = {"sets": sets, "float": in_float, "robustness": robustness, "merges": merges}
    for part in [word for word in sys.argv[2:] if word in parts] or parts:
        parts[part](Path(sys.argv[1]))
