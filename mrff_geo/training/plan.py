"""From the labels and the options to the card of the model that is to be trained."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from mrff_geo_models.architecture import NMS_IOU, Architecture
from mrff_geo_models.card import Card

from ..errors import LabelError
from ..labels.dataset import class_counts
from ..labels.table import WINDOW, LabelledScene
from ..messages import counted, log
from ..names import fold
from .recipe import Recipe
from .split import Pair

MOST_CLASSES = 200
_POINTS_IOU = 0.2  # a crown has no sharp centre, so its detections scatter more than a box's do


def choose_classes(scenes: Sequence[LabelledScene], asked: Sequence[str]) -> tuple[str, ...]:
    counts = class_counts(scenes)
    classes = tuple(dict.fromkeys(map(fold, asked))) or tuple(sorted(counts))
    if not classes:
        raise LabelError("The labels hold no object to learn from; draw or confirm some.")
    if missing := [name for name in classes if name not in counts]:
        raise LabelError(f"No label is of the class {missing[0]}; choose from {', '.join(counts)}.")
    if len(classes) > MOST_CLASSES:
        raise LabelError(
            f"The labels have {len(classes):,} classes, past the limit of {MOST_CLASSES}; check "
            "--class-field."
        )
    return classes


def describe_model(
    base: Card, design: Architecture, training: Sequence[Pair], recipe: Recipe, parent: Card | None
) -> Card:
    """`base` has the classes and inputs; this adds all else that is known before training."""
    sizes = np.concatenate([own.sizes / np.abs(scene.grid.steps).mean() for own, scene in training])
    scenes = [labelled for labelled, _ in training]
    corners = np.concatenate(
        [shapely.get_num_coordinates(s.shapes[s.objects]) for s in scenes if s.kind == "outline"]
        or [[]]
    )
    geometry = "point" if all(scene.kind == "point" for scene in scenes) else "box"
    if design.mask_head:
        geometry = "rotated" if (corners == 5).mean() > 0.9 else "outline"
    data = _describe_data(scenes, recipe)
    aliases = {**(parent.aliases if parent else {}), **recipe.rename}
    return replace(
        base,
        architecture=replace(design, nms_iou=_POINTS_IOU if geometry == "point" else NMS_IOU),
        outlines=design.mask_head is not None,
        frames=True,
        geometry=recipe.geometry or geometry,
        merge="dissolve" if sizes.max() > WINDOW and not recipe.sources else "union",
        object_pixels=round(float(np.percentile(sizes, 90))),
        aliases={old: new for old, new in aliases.items() if new in base.classes},
        terms=tuple(dict.fromkeys([*(parent.terms if parent else ()), *recipe.terms])),
        data=(*data, *(entry for entry in (parent.data if parent else ()) if entry not in data)),
        known_failures=tuple(recipe.known_failures),
    )


def _describe_data(scenes: Sequence[LabelledScene], recipe: Recipe) -> list[dict[str, Any]]:
    """A card travels with its model, so it holds the sources' names and not their paths."""
    stated = {f"{source.folder}/{source.images}": source for source in recipe.sources}
    entries = []
    for name in dict.fromkeys(scene.source for scene in scenes):
        own = [scene for scene in scenes if scene.source == name]
        entry = {
            "source": name if name in stated else Path(name).name,
            "scenes": len(own),
            "labels": dict(class_counts(own)),
        }
        if source := stated.get(name):
            entry |= {
                "resolution": source.resolution,
                "credit": source.credit,
                "terms": source.terms,
            }
        entries.append(entry)
    return entries


def announce(card: Card, training: Sequence[Pair], validation: Sequence[Pair]) -> None:
    for title, pairs in (("Training", training), ("Validation", validation)):
        counts = class_counts([labelled for labelled, _ in pairs])
        log.info(
            "%s: %s; %s",
            title,
            counted(len(pairs), "scene"),
            ", ".join(f"{counts[name]:,} {name}" for name in card.classes),
        )
    log.info("%s", training[0][1].describe())
    log.info(
        "Labelled ground: %.0f%% of the scenes that have labels.",
        100 * card.training["ground_used"],
    )
    span = card.inputs.resolution
    scale = (
        " to ".join(f"{x:g}" for x in sorted(set(span))) + " m"
        if span
        else f"{card.inputs.zoom:g}× the files'"
    )
    log.info(
        "Working resolution %s, crops of %d px, bands %s; results default to %s and %s.",
        scale,
        card.training["crop"],
        ", ".join(card.inputs.bands),
        card.geometry,
        card.merge,
    )
    for terms in card.terms:
        log.info("Terms that this model takes on: %s", terms)
