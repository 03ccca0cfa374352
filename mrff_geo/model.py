"""A model as a small picklable value: ours, someone's ONNX export, or a Python function."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mrff_geo_models import card as cards
from mrff_geo_models.card import Card, Inputs

from .errors import ModelError
from .paths import PathLike

WindowFunction = Callable[[Any], Sequence[Sequence[Any]]]


@dataclass(frozen=True)
class Model:
    name: str
    card: Card
    checksum: str | None = None
    """None for a function, whose results can never be taken to be the same again."""
    path: Path | None = None
    function: WindowFunction | None = None


ModelLike = PathLike | Model | WindowFunction | None


def custom_model(
    function: WindowFunction,
    classes: Sequence[str] = ("object",),
    *,
    outlines: bool = False,
    threshold: float = 0.5,
    bands: Sequence[str] = cards.RGB,
    resolution: tuple[float, float] | None = None,
) -> Model:
    """Make any detector the engine.

    `function` takes (window, row, column, band) uint8 pixels. For each window it returns
    `(shapes, scores, class_numbers)`, where `shapes` is (n, [x0, y0, x1, y1]) in the window's
    pixels, or shapely polygons if `outlines`. `resolution` is the finest and coarsest metres
    per pixel that it can take.
    """
    thresholds = dict.fromkeys(classes, threshold)
    card = Card(
        tuple(classes),
        thresholds,
        thresholds,
        Inputs(tuple(bands), resolution),
        outlines=outlines,
        geometry="outline" if outlines else "box",
    )
    return Model(getattr(function, "__name__", type(function).__name__), card, function=function)


def load_model(model: ModelLike = None) -> Model:
    if isinstance(model, Model):
        return model
    if callable(model):
        return custom_model(model)
    bundled = model is None or (os.fspath(model) == cards.BUNDLED.name and not os.path.isdir(model))
    path = cards.BUNDLED if model is None or bundled else Path(model).absolute()
    if (
        path.name in (cards.CARD, cards.WEIGHTS, cards.CPU_GRAPH)
        and path.with_name(cards.CARD).exists()
    ):
        path = path.parent
    if path.suffix.lower() == ".onnx" and not path.is_dir():
        from .engines.ultralytics import read_card

        return Model(path.name, read_card(path), cards.checksum(path), path)
    if not path.is_dir():
        raise ModelError(
            f"{model} is not a model; give a folder that `mrff-geo train` wrote, an Ultralytics "
            f".onnx export, or '{cards.BUNDLED.name}' for the bundled one."
        )
    card = cards.load_card(path)
    return Model(
        path.name, card, cards.checksum(path / cards.WEIGHTS, path / cards.CPU_GRAPH), path
    )
