"""The pictures in a model folder, from which a user sees how training went."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import pandas
from matplotlib.figure import Figure
from matplotlib.image import imsave

from mrff_geo_models.crops import Crop
from mrff_geo_models.loop import History

from ..evaluation.predict import Predictions
from ..geometry import box_centres
from ..scenes.reader import Rect, SceneReader

_LABEL, _FOUND = (0, 255, 0), (255, 0, 255)
_VIEW, _VIEWS = 384, 6


def draw_history(history: History, path: Path) -> None:
    figure = Figure((10, 4), layout="constrained")
    losses = figure.add_subplot(1, 2, 1, xlabel="step", title="training loss", yscale="log")
    smooth = (
        pandas.DataFrame(history.losses).rolling(max(1, history.step // 40), min_periods=1).mean()
    )
    if history.losses:
        losses.plot(smooth, label=list(smooth.columns))
        losses.legend()
    scores = figure.add_subplot(1, 2, 2, xlabel="step", title="validation AP50", ylim=(0, 1.01))
    scores.plot(*np.reshape(history.scores, (-1, 2)).T, "o-")
    figure.savefig(path, dpi=90)


def _with_boxes(pixels: np.ndarray, *sets: tuple[np.ndarray, tuple[int, int, int]]) -> np.ndarray:
    image = np.ascontiguousarray(pixels[..., np.arange(3) % pixels.shape[2]])
    for boxes, colour in sets:
        for x0, y0, x1, y1 in np.round(boxes).astype(int).tolist():
            cv2.rectangle(image, (x0, y0), (x1, y1), colour)
    return image


def _sheet(images: Sequence[np.ndarray], across: int, path: Path) -> None:
    side = max(max(image.shape) for image in images) + 4
    sheet = np.full(
        (-(-len(images) // across) * side, min(across, len(images)) * side, 3), 255, np.uint8
    )
    for i, image in enumerate(images):
        y, x = np.multiply(divmod(i, across), side)
        sheet[y : y + image.shape[0], x : x + image.shape[1]] = image
    imsave(path, sheet)


def draw_crops(crops: Sequence[Crop], path: Path) -> None:
    """What training is shown, with its labels in green."""
    _sheet(
        [_with_boxes(crop.pixels, (np.reshape(crop.boxes, (-1, 4)), _LABEL)) for crop in crops],
        4,
        path,
    )


def draw_results(predictions: Predictions, thresholds: np.ndarray, path: Path) -> None:
    """Validation ground, with labels in green and detections in magenta."""
    trial = predictions.trial(thresholds)
    images: list[np.ndarray] = []
    unseen = np.ones(len(trial.truth), bool)
    for row in np.random.default_rng(0).permutation(len(unseen)):
        if not unseen[row] or len(images) == _VIEWS:
            continue
        number = trial.truth.view[row]
        scene = predictions.sighted[number].scene
        size = np.array([scene.grid.columns, scene.grid.rows])
        centre = scene.from_file(box_centres(trial.truth.boxes[[row]]))[0]
        corner = (centre - _VIEW / 2).clip(0, np.maximum(size - _VIEW, 0)).astype(int)
        with SceneReader(scene) as reader:
            pixels = reader.read(
                Rect(*corner.tolist(), *np.minimum(corner + _VIEW, size).tolist())
            ).image
        boxes = [
            side[side.view == number].mapped(scene.from_file).boxes - np.tile(corner, 2)
            for side in (trial.truth, trial.found)
        ]
        centres = box_centres(boxes[0])
        unseen[trial.truth.view == number] &= ((centres < 0) | (centres > _VIEW)).any(1)
        images.append(_with_boxes(pixels, (boxes[0], _LABEL), (boxes[1], _FOUND)))
    if images:
        _sheet(images, 3, path)
