"""Turns a trained network into a model folder: export, the int8 check, thresholds, accuracy."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mrff_geo_models.card import CPU_GRAPH, Card
from mrff_geo_models.crops import draw_crop
from mrff_geo_models.export import Export
from mrff_geo_models.ground import Ground
from mrff_geo_models.network import Network
from mrff_geo_models.runtime import session
from mrff_geo_models.sampler import Sampler
from mrff_geo_models.weights import save_network

from ..cores import usable_cores
from ..engines.cpu import CpuEngine
from ..evaluation.predict import Predictions
from ..evaluation.summary import summarise
from ..evaluation.trial import near_boxes
from ..geometry import box_iou
from ..messages import log
from ..settings import Cutting
from . import pictures
from .split import Pair, limited
from .thresholds import choose_thresholds

_CALIBRATION_CROPS = 48
_LEAST_AGREEMENT = 0.97
_CHECKED_PIXELS = 12e6


def finish(
    network: Network,
    card: Card,
    grounds: Sequence[Ground],
    training: Sequence[Pair],
    validation: Sequence[Pair],
    folder: Path,
) -> Card:
    """Write the model's files into `folder`, and return its finished card."""
    sampler = Sampler(grounds, np.random.default_rng(0))
    plans = [sampler.plan(card.training["crop"], 0.5) for _ in range(_CALIBRATION_CROPS)]
    crops = [draw_crop(grounds, plan, with_masks=False) for plan in plans]
    export = Export(network)
    graphs = {"float32": export.float32(), "int8": export.int8(crop.pixels for crop in crops)}
    engines = {
        name: CpuEngine(partial(session, graph), name, usable_cores())
        for name, graph in graphs.items()
    }

    def predict(pairs: Sequence[Pair], precision: str, single_pass: bool) -> Predictions:
        cutting = Cutting(single_pass=single_pass)
        return Predictions(
            pairs, card, engines[precision], cutting, card.training.get("point_size"), floor=0.025
        )

    checked = [*limited(training, _CHECKED_PIXELS / 2), *limited(validation, _CHECKED_PIXELS / 2)]
    agreement = _agreement(predict(checked, "float32", True), predict(checked, "int8", True))
    precision = "int8" if agreement >= _LEAST_AGREEMENT else "float32"
    log.info(
        "int8 agrees with float32 on %.1f%% of detections, so cpu.onnx is %s.",
        100 * agreement,
        precision,
    )

    predictions = predict(validation, precision, False)
    thresholds = choose_thresholds(predictions)
    levels = np.array(list(thresholds.values()))
    kept = predictions.trial(levels)
    ranked = kept if card.merge == "dissolve" else predictions.trial(0.025)
    card = replace(
        card,
        precision=precision,
        thresholds=thresholds,
        single_pass_thresholds=choose_thresholds(predict(validation, precision, True)),
        training=card.training | {"int8_agreement": agreement},
        accuracy={"validation": summarise(ranked, kept, thresholds)},
    )
    save_network(network, folder)
    (folder / CPU_GRAPH).write_bytes(graphs[precision])
    card.save(folder)
    pictures.draw_crops(crops[:16], folder / "training_crops.png")
    pictures.draw_results(predictions, levels, folder / "validation.png")
    return card


def _agreement(exact: Predictions, rounded: Predictions) -> float:
    """The share of either's confident detections that the other has too, at a like confidence."""
    levels, agreed, total = np.array(list(choose_thresholds(exact).values())), 0, 0
    for sides in zip(
        exact.merged(levels / 2, "best"), rounded.merged(levels / 2, "best"), strict=True
    ):
        for one, other in (sides, sides[::-1]):
            one = one[one.scores >= levels[one.classes]]
            a, b = near_boxes(one.boxes, other.boxes)
            alike = (box_iou(one.boxes[a], other.boxes[b]) >= 0.5) & (
                one.classes[a] == other.classes[b]
            )
            agreed += len(set(a[alike & (other.scores[b] > one.scores[a] - 0.15)]))
            total += len(one)
    return agreed / total if total else 1.0
