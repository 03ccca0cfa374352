"""An engine made from the user's own Python function."""

import threading
from dataclasses import replace

import numpy as np

from ..detections import Detections, from_shapes, nothing
from ..errors import ModelError
from ..geometry import box_area, repaired
from ..model import Model
from .base import Windows

_BATCH = 16


class FunctionEngine:
    def __init__(self, model: Model) -> None:
        self.name, self._model = f"the function {model.name}", model
        self._turn = threading.Lock()  # we cannot know that it is safe for threads

    def __call__(self, windows: Windows, floor: float) -> Detections:
        assert self._model.function is not None
        parts, every = [nothing(self._model.card.outlines)], range(len(windows.origins))
        for first in every[::_BATCH]:
            batch = every[first : first + _BATCH]
            with self._turn:
                results = list(self._model.function(np.stack([windows.pixels(i) for i in batch])))
            try:
                pairs = zip(batch, results, strict=True)
                parts += [self._columns(view, *result) for view, result in pairs if len(result[1])]
            except (ValueError, TypeError, IndexError) as error:
                raise ModelError(
                    f"{self._model.name} must return (shapes, scores, class numbers) for "
                    "each window "
                    f"({error}); see mrff_geo.custom_model."
                ) from error
        found = Detections.join(parts)
        found = replace(found, boxes=found.boxes.clip(0, windows.size * 2))
        return found[(found.scores > floor) & (box_area(found.boxes) > 0)]

    def _columns(self, view: int, shapes: list, scores: list, classes: list) -> Detections:
        card, count = self._model.card, len(scores)
        numbers = np.asarray(classes, np.int64).reshape(count)
        if not 0 <= numbers.min() <= numbers.max() < len(card.classes):
            raise ValueError(
                f"class numbers must be below {len(card.classes)}, the number of names"
            )
        rest = np.asarray(scores, float), numbers, np.full(count, view)
        if card.outlines:
            return from_shapes(repaired(np.array(shapes, object).reshape(count)), *rest)
        return Detections(np.asarray(shapes, float).reshape(count, 4), *rest)
