"""`mrff_geo.evaluate`"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..detections import Detections
from ..engines.choose import load_engine
from ..errors import LabelError, OptionError, OutputError
from ..labels.dataset import Labelling, read_dataset
from ..labels.table import LabelledScene
from ..messages import log
from ..model import ModelLike, load_model
from ..names import fold
from ..output.files import check_free, staged
from ..output.layers import write_layer
from ..paths import PathLike
from ..scenes.areas import AreaLike
from ..settings import LOWEST_CONFIDENCE, Cutting, keeping
from .exhibits import draw_curves, outcome_layer
from .measures import Figures, survey_figures
from .predict import Predictions, open_labelled
from .stored import read_stored
from .summary import shape_figures, summarise
from .trial import Trial

SURVEY_CONFIDENCE = 0.1


def evaluate(
    *data: PathLike,
    model: ModelLike = None,
    detections: PathLike | None = None,
    tile_size: int = 600,
    stride: int | None = None,
    single_pass: bool = False,
    confidence: float | None = None,
    classes: Sequence[str] | None = None,
    merge: str | None = None,
    aoi: AreaLike | None = None,
    complete: bool = False,
    class_field: str | None = None,
    rename: Mapping[str, str] | None = None,
    point_size: float | None = None,
    match_distance: float | None = None,
    bands: Sequence[int] | None = None,
    resolution: float | None = None,
    beta: float = 1.0,
    plot: PathLike | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
    device: str = "auto",
    progress: bool = False,
) -> Figures:
    """Score a model, or a finished run's `detections`, on labelled scenes. Returns the figures.

    `plot` names a PNG for the precision-recall curves, and `output` a GeoPackage for the hits,
    misses and false alarms. The other arguments are the options of `mrff-geo evaluate`.
    """
    if detections is not None and model is not None:
        raise OptionError("Give --model or --detections, not both.")
    if plot is not None:
        check_free(Path(plot), overwrite, data, ".png")
    if output is not None:
        if Path(output).exists():  # it may hold other layers, or be open in QGIS
            raise OutputError(f"{output} is there already; choose a new name for the outcomes.")
        check_free(Path(output), False, (), ".gpkg")
    loaded, cutting = load_model(model), Cutting(tile_size, stride, single_pass)
    card = loaded.card
    point_size = point_size or match_distance or card.training.get("point_size")
    match_distance = match_distance or point_size
    labelling = Labelling(
        class_field, card.aliases | dict(rename or {}), point_size, aoi, complete, resolution
    )
    dataset = read_dataset(data, labelling)
    dataset.report()
    scenes = dataset.scenes
    if split := next((name for name in ("test", "val") if dataset.split(name)), None):
        scenes = dataset.split(split)
        log.info("Scoring the %s folder.", split)

    figures: Figures = {}
    merged: Callable[[Any], list[Detections]]
    if detections is None:
        keep = keeping(card, single_pass, confidence, classes, merge)
        names, thresholds, rule = [fold(name) for name in card.classes], keep.thresholds, keep.merge
        scenes = _with_classes(scenes, names, np.isfinite(thresholds))
        engine = load_engine(loaded, device)
        log.info("Model %s on %s", loaded.name, engine.name)
        pairs = [open_labelled(scene, card.inputs, bands) for scene in scenes]
        folded = replace(card, classes=tuple(names), merge=rule)
        predictions = Predictions(pairs, folded, engine, cutting, match_distance, progress=progress)
        windows = sum(sighted.windows for sighted in predictions.sighted)
        figures = {"windows": windows, "windows_per_second": windows / predictions.seconds}
        scenes, merged = predictions.labelled, cache(lambda at: predictions.merged(np.array(at)))
    else:
        scenes = [replace(s, ground=s.complete_ground(1), partial=False) for s in scenes]
        names, stored = read_stored(detections, scenes)
        wanted = np.array([not classes or name in map(fold, classes) for name in names])
        scenes = _with_classes(scenes, names, wanted)
        thresholds = np.full(len(names), confidence or 0.0)
        rule = "stored"

        def merged(at: Any) -> list[Detections]:
            return stored

    def trial(at: np.ndarray | float) -> Trial:
        at = np.broadcast_to(at, len(names))
        # Under `dissolve` the threshold comes before the merge; otherwise one merge serves all.
        results = merged(tuple(at) if rule == "dissolve" else LOWEST_CONFIDENCE)
        return Trial.of(
            scenes, names, [r[r.scores >= at[r.classes]] for r in results], match_distance
        )

    kept = trial(thresholds)
    ranked = trial(np.minimum(thresholds, SURVEY_CONFIDENCE) if rule == "dissolve" else 0.0)
    figures = (
        summarise(ranked, kept, dict(zip(names, thresholds.tolist(), strict=True)), beta) | figures
    )
    figures |= shape_figures(ranked, kept, beta) | {
        "survey": survey_figures(trial(SURVEY_CONFIDENCE))
    }
    if plot is not None:
        with staged(Path(plot), overwrite) as path:
            draw_curves(ranked, path)
    if output is not None:
        with staged(Path(output), overwrite=False) as path:
            write_layer(path, "outcomes", outcome_layer(kept))
    return figures


def _with_classes(
    scenes: Sequence[LabelledScene], names: Sequence[str], wanted: np.ndarray
) -> list[LabelledScene]:
    """The scenes, labelled only for the classes that are to be scored."""
    labelled = frozenset().union(*(scene.classes for scene in scenes))
    sought = frozenset(name for name, chosen in zip(names, wanted, strict=True) if chosen)
    if len(labelled) == len(sought) == 1 and not labelled <= set(names):
        log.info("Taking the labels' one class, %s, as %s.", *labelled, *sought)
        return [
            replace(s, names=np.full(len(s.names), min(sought)), classes=sought) for s in scenes
        ]
    scored = labelled & sought
    if not scored:
        raise LabelError(
            f"The labels have {', '.join(sorted(labelled)) or 'no class'} and the detector has "
            f"{', '.join(names)}; match them with --rename OLD=NEW."
        )
    if unknown := labelled - set(names):
        log.info("Not scored, since the detector has no such class: %s", ", ".join(sorted(unknown)))
    return [scene.only(scored) for scene in scenes]
