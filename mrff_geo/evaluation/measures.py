"""The two papers' measures of accuracy. Shares run from 0 to 1; None means nothing to measure."""

from typing import Any

import numpy as np
import shapely

from ..geometry import Bools, Floats, box_area
from .trial import Outcome, Pairs, Trial

Figures = dict[str, Any]

_COCO_IOUS = np.linspace(0.5, 0.95, 10)
_COCO_SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}
_PAPER_SIZES = {"small": (0, 0.0012), "medium": (0.0012, 0.005), "large": (0.005, np.inf)}


def share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def mean(values: Any) -> float | None:
    known = [value for value in values if value is not None]
    return share(sum(known), len(known))


def f_score(precision: float | None, recall: float | None, beta: float = 1.0) -> float | None:
    if not precision or not recall:
        return None if precision is None and recall is None else 0.0
    return (1 + beta**2) * precision * recall / (beta**2 * precision + recall)


def curve(trial: Trial, outcome: Outcome, kind: int, labels: int) -> tuple[Floats, Floats]:
    """One class's recall and precision, as the threshold falls past each detection."""
    rows = np.flatnonzero((trial.found.classes == kind) & (outcome.hit | outcome.false))
    hits = np.cumsum(outcome.hit[rows[np.argsort(-trial.found.scores[rows], kind="stable")]])
    return hits / labels, hits / np.arange(1, len(hits) + 1)


def average_precisions(
    trial: Trial,
    least: float = 0.5,
    pairs: Pairs | None = None,
    within: tuple[Bools, Bools] | None = None,
    coco: bool = False,
) -> list[float | None]:
    """By class, the area under the precision envelope: all of it, or COCO's 101 samples.

    `within` says which detections and which labels are of the size that is being scored.
    """
    of_size, counted = within or (np.ones(len(trial.found), bool), np.ones(len(trial.truth), bool))
    outcome = trial.match(least, pairs, counted)
    outcome = outcome._replace(false=outcome.false & of_size)
    result: list[float | None] = []
    for kind, labels in enumerate(
        np.bincount(trial.truth.classes[counted], minlength=len(trial.classes)).tolist()
    ):
        if not labels:
            result.append(None)
            continue
        recall, precision = curve(trial, outcome, kind, labels)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        if coco:
            result.append(
                float(np.r_[envelope, 0][np.searchsorted(recall, np.linspace(0, 1, 101))].mean())
            )
        else:
            result.append(float(np.diff(recall, prepend=0) @ envelope))
    return result


def _of_size(found: Floats, truth: Floats, low: float, high: float) -> tuple[Bools, Bools]:
    return (found >= low) & (found <= high), (truth >= low) & (truth <= high)


def coco_figures(trial: Trial, outlines: bool = False) -> Figures:
    """COCO's AP, with no cap on the detections in an image."""
    pairs = trial.outline_pairs() if outlines else trial.pairs
    found, truth = (
        shapely.area(s.shapes) if outlines else box_area(s.boxes)
        for s in (trial.found, trial.truth)
    )

    def by_iou(within: tuple[Bools, Bools] | None) -> list[float | None]:
        return [
            mean(average_precisions(trial, least, pairs, within, coco=True)) for least in _COCO_IOUS
        ]

    every = by_iou(None)
    sizes = {
        f"ap_{name}": mean(by_iou(_of_size(found, truth, *span)))
        for name, span in _COCO_SIZES.items()
    }
    return {"ap": mean(every), "ap50": every[0], "ap75": every[5], **sizes}


def paper_size_figures(trial: Trial) -> Figures:
    """AP50 by the share of its image that an object covers."""
    pixels = np.array([np.prod(scene.header.shape) for scene in trial.scenes])
    found, truth = (box_area(side.boxes) / pixels[side.view] for side in (trial.found, trial.truth))
    return {
        name: mean(average_precisions(trial, within=_of_size(found, truth, *span)))
        for name, span in _PAPER_SIZES.items()
    }


def count_figures(hits: int, false: int, labels: int, beta: float) -> Figures:
    precision, recall = share(hits, hits + false), share(hits, labels)
    return {
        "labels": int(labels),
        "hits": int(hits),
        "false_alarms": int(false),
        "precision": precision,
        "recall": recall,
        "miss_rate": share(labels - hits, labels),
        "f1": f_score(precision, recall),
        "f_beta": f_score(precision, recall, beta),
    }


def counts(trial: Trial, outcome: Outcome) -> np.ndarray:
    """(class, [hits, false alarms, labels])"""
    sets = trial.found.classes[outcome.hit], trial.found.classes[outcome.false], trial.truth.classes
    return np.column_stack([np.bincount(kinds, minlength=len(trial.classes)) for kinds in sets])


def background_figures(trial: Trial, outcome: Outcome, kind: int) -> Figures:
    """False objects in the scenes that hold none of the class, as most real ground does."""
    empty = trial.holds_none()[:, kind]
    false = int((outcome.false & (trial.found.classes == kind) & empty[trial.found.view]).sum())
    scenes = [scene for scene, chosen in zip(trial.scenes, empty, strict=True) if chosen]
    square_metres = sum(scene.ground.area * (scene.pixel_size or np.nan) ** 2 for scene in scenes)
    return {
        "false_objects": false,
        "megapixels": sum(scene.ground.area for scene in scenes) / 1e6,
        "per_100_km2": share(false, np.nan_to_num(square_metres) / 1e8),
    }


def survey_figures(trial: Trial) -> Figures:
    """The survey paper's measures: any overlap finds an object, and areas are compared whole."""
    found, truth = trial.found.shapes, trial.truth.shapes
    f, t, _ = trial.pairs
    meet = shapely.intersects(found[f], truth[t])
    right = np.isin(np.arange(len(found)), f[meet])
    counted = right | ~trial.excused
    precision, recall = (
        share(int(right.sum()), int(counted.sum())),
        share(len(set(t[meet])), len(truth)),
    )

    areas = np.zeros(3)
    keys = [side.view * len(trial.classes) + side.classes for side in (trial.found, trial.truth)]
    for key in np.unique(np.concatenate(keys)):
        a = shapely.disjoint_subset_union_all(found[(keys[0] == key) & counted])
        b = shapely.disjoint_subset_union_all(truth[keys[1] == key])
        areas += shapely.area([shapely.intersection(a, b), a, b])
    by_area = share(areas[0], areas[1]), share(areas[0], areas[2])
    return {
        "any_overlap": {"precision": precision, "recall": recall, "f1": f_score(precision, recall)},
        "by_area": {"precision": by_area[0], "recall": by_area[1], "f1": f_score(*by_area)},
    }
