"""Runs a model over labelled scenes, through the one pipeline."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import shapely

from mrff_geo_models.card import Card, Inputs

from ..blocks import local_runner
from ..cores import usable_cores
from ..detections import Detections
from ..engines.base import Engine
from ..errors import SceneError
from ..labels.table import LabelledScene
from ..pipeline import Search, Sighted
from ..scenes.scene import Reading, Scene, open_scene
from ..settings import LOWEST_CONFIDENCE, Cutting, Keeping, same_iou
from .trial import Trial


def open_labelled(
    labelled: LabelledScene, inputs: Inputs, bands: Sequence[int] | None
) -> tuple[LabelledScene, Scene]:
    """The labels with their ground settled, and the scene that reads only that ground."""
    scene = open_scene(labelled.header, inputs, Reading(bands, labelled.resolution))
    ground = labelled.complete_ground(float(np.abs(scene.grid.steps).mean()))
    return replace(labelled, ground=ground, partial=False), scene


class Predictions:
    """Every window's detections, from which the result at any threshold can be merged."""

    def __init__(
        self,
        pairs: Sequence[tuple[LabelledScene, Scene]],
        card: Card,
        engine: Engine,
        cutting: Cutting,
        match_distance: float | None = None,
        floor: float = LOWEST_CONFIDENCE,
        progress: bool = False,
    ) -> None:
        self.labelled = [labelled for labelled, _ in pairs]
        self.card = card
        self.match_distance = match_distance
        scenes = [
            replace(scene, area=shapely.transform(own.ground, scene.from_file))
            for own, scene in pairs
        ]
        search = Search(card, cutting, floor, local_runner(engine), progress=progress)
        results = {}
        for number, result in search(scenes):
            if isinstance(result, SceneError):
                raise result
            results[number] = result
        self.sighted: list[Sighted] = [results[number] for number in range(len(scenes))]
        self.seconds = search.seconds

    def merged(self, thresholds: np.ndarray | float, rule: str | None = None) -> list[Detections]:
        """By scene, the objects in the file's pixels."""
        keeping = Keeping(
            np.broadcast_to(thresholds, len(self.card.classes)),
            rule or self.card.merge,
            same_iou=same_iou(self.card),
        )
        with ThreadPoolExecutor(usable_cores()) as pool:
            return list(
                pool.map(lambda s: s.objects(keeping).mapped(s.scene.to_file), self.sighted)
            )

    def trial(self, thresholds: np.ndarray | float, rule: str | None = None) -> Trial:
        return Trial.of(
            self.labelled, self.card.classes, self.merged(thresholds, rule), self.match_distance
        )
