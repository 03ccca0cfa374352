"""`mrff_geo.train`"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mrff_geo_models.architecture import NMS_IOU
from mrff_geo_models.card import Card
from mrff_geo_models.schedule import Schedule

from ..engines.choose import require_torch, resolve_device
from ..errors import LabelError, ModelError, OptionError
from ..evaluation.predict import open_labelled
from ..labels.dataset import Labelling, read_dataset
from ..labels.table import LabelledScene
from ..messages import log
from ..model import Model, ModelLike, load_model
from ..paths import PathLike
from ..scenes.areas import AreaLike
from . import plan, scale
from .folder import ModelFolder
from .recipe import Recipe, load_recipe
from .split import split_by_ground

_RATE, _RATE_FOR_KNOWN_CLASSES = 4e-3, 5e-4
_EXPORT_SECONDS = 30


def train(
    *data: PathLike,
    output: PathLike,
    val: Sequence[PathLike] = (),
    model: ModelLike = None,
    from_scratch: bool = False,
    recipe: PathLike = "fast",
    size: str | None = None,
    backbone: str | None = None,
    mask_head: str | None = None,
    without: Sequence[str] = (),
    minutes: float | None = None,
    steps: int | None = None,
    batch: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    classes: Sequence[str] | None = None,
    aoi: AreaLike | None = None,
    complete: bool = False,
    class_field: str | None = None,
    rename: Mapping[str, str] | None = None,
    point_size: float | None = None,
    bands: Sequence[int] | None = None,
    resolution: float | None = None,
    train_resolution: float | None = None,
    device: str = "auto",
    resume: bool = False,
    overwrite: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """Train a model on scenes and their labels, into the folder `output`. Returns its figures.

    The arguments are the options of `mrff-geo train`. Ctrl-C saves the best model so far before
    the KeyboardInterrupt goes on.
    """
    started = time.monotonic()
    require_torch("Training", "onnx", "onnxscript")
    from .design import choose_architecture, with_mask_head
    from .fit import fit

    if minutes is not None and steps is not None:
        raise OptionError("Give --minutes or --steps, not both.")
    if not all(
        value is None or 0 < value < 1e9 for value in (minutes, steps, batch, learning_rate)
    ):
        raise OptionError("--minutes, --steps, --batch and --learning-rate must be above 0.")
    folder = ModelFolder(Path(output), resume, overwrite)
    settings = load_recipe(recipe)
    device = resolve_device(device)
    design = choose_architecture(size or settings.size, backbone, without, settings.paper)
    parent = _parent(
        model,
        from_scratch or settings.from_scratch,
        design if size or backbone or without else None,
    )
    if parent and parent.card.architecture:
        design = parent.card.architecture

    renames = {**(parent.card.aliases if parent else {}), **settings.rename, **(rename or {})}
    scenes, held_out = _read(
        data, val, settings, Labelling(class_field, renames, point_size, aoi, complete, resolution)
    )
    names = plan.choose_classes(scenes, classes or settings.classes)
    scenes, held_out = (_for_classes(part, names) for part in (scenes, held_out))
    known = parent is not None and set(names) <= set(parent.card.classes)
    inputs = scale.choose_bands(scenes, bands, parent.card.inputs if parent else None)
    if parent and known and train_resolution is None and scale.suits(scenes, parent.card.inputs):
        inputs = replace(
            inputs, resolution=parent.card.inputs.resolution, zoom=parent.card.inputs.zoom
        )
    else:
        inputs = scale.choose_scale(scenes, inputs, train_resolution)

    training, validation = (
        [open_labelled(scene, inputs, bands) for scene in part] for part in (scenes, held_out)
    )
    used = sum(own.ground.area for own, _ in training) / sum(
        own.header.frame.area for own, _ in training
    )
    if not validation:
        training, validation = split_by_ground(training, seed)
    if not any(own.objects.any() for own, _ in validation):
        log.info(
            "There are too few labels to hold some out, so the scores are on the training ground."
        )
        training = validation = training + validation

    design = with_mask_head(
        design, mask_head or settings.mask_head, any(s.kind == "outline" for s in scenes)
    )
    card = plan.describe_model(
        Card(names, {}, {}, inputs), design, training, settings, parent.card if parent else None
    )
    budget = 60 * (minutes or 10)
    rate = _RATE_FOR_KNOWN_CLASSES if known else _RATE
    schedule = Schedule(
        steps=steps or (None if minutes else settings.steps),
        seconds=max(budget / 2, budget - _EXPORT_SECONDS - (time.monotonic() - started)),
        crop=settings.crop or scale.crop_side(card.object_pixels),
        batch=batch or settings.batch,
        rate=learning_rate or settings.learning_rate or rate,
        seed=seed,
        paper=settings.paper,
        markings=settings.markings,
    )
    facts = {
        "recipe": Path(recipe).name,
        "parent": parent and {"name": parent.name, "checksum": parent.checksum},
        "seed": seed,
        "crop": schedule.crop,
        "point_size": point_size,
        "ground_used": used,
    }
    card = replace(card, training=facts)
    plan.announce(card, training, validation)
    card = fit(card, parent, training, validation, schedule, folder, device, progress)
    return {"model": str(output), "thresholds": card.thresholds, **card.training, **card.accuracy}


def _parent(model: ModelLike, from_scratch: bool, asked: Any) -> Model | None:
    """The model to fine-tune. `asked` is the architecture that the options describe, if any do."""
    if from_scratch and model is not None:
        raise OptionError("Give --model or train from scratch, not both.")
    if from_scratch:
        return None
    parent = load_model(model)
    if parent.card.architecture is None:
        raise ModelError(
            f"{parent.name} is not a model of mrff-geo's, so it cannot be fine-tuned; leave "
            "out --model."
        )
    if asked not in (None, replace(parent.card.architecture, mask_head=None, nms_iou=NMS_IOU)):
        if model is not None:
            raise OptionError(
                f"{parent.name} is another network than the options ask for; leave out one "
                "or the other."
            )
        log.info(
            "The bundled model is another network than the options ask for, so this one starts "
            "from scratch."
        )
        return None
    log.info("Fine-tuning %s.", parent.name)
    return parent


def _read(
    data: Sequence[PathLike], val: Sequence[PathLike], recipe: Recipe, labelling: Labelling
) -> tuple[list[LabelledScene], list[LabelledScene]]:
    """The scenes for training, and any that the user set apart for validation."""
    if recipe.sources:
        if len(data) != 1:
            raise OptionError(
                "This recipe names its own sources; pass the one folder that holds them."
            )
        return recipe.read(data[0], "train"), recipe.read(data[0], "val")
    dataset = read_dataset(data, labelling)
    dataset.report()
    if not (scenes := dataset.split("train", None)):
        raise LabelError(
            "The labelled scenes are all in val or test folders; pass some to train on."
        )
    if dataset.split("test"):
        log.info("The test folder is left for `evaluate`.")
    return scenes, read_dataset(val, labelling).scenes if val else dataset.split("val")


def _for_classes(scenes: Sequence[LabelledScene], names: Sequence[str]) -> list[LabelledScene]:
    return [scene.only(names) for scene in scenes if scene.classes & set(names)]
