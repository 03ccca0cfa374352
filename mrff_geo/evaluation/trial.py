"""Detections and labels of many scenes, side by side, with the matches between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from ..detections import Detections, from_shapes
from ..geometry import (
    Bools,
    Floats,
    Ints,
    box_area,
    box_centres,
    box_iou,
    box_overlap,
    box_shapes,
    grown,
    shape_iou,
)
from ..labels.table import IGNORED, OBJECT, UNSURE, LabelledScene


class Pairs(NamedTuple):
    """Detections and labels of one class and scene that are near each other."""

    found: Ints
    truth: Ints
    overlap: Floats


class Outcome(NamedTuple):
    """By detection. One that is neither a hit nor false is not counted."""

    hit: Bools
    false: Bools
    label: Ints
    """The label that it matched, or -1."""


@dataclass(frozen=True)
class Trial:
    """Both sides are in each file's pixels, and their `view` is the scene's number."""

    scenes: Sequence[LabelledScene]
    classes: Sequence[str]
    found: Detections
    truth: Detections
    excused: Bools
    """By detection: it lies on something that is neither object nor background."""
    pairs: Pairs

    @classmethod
    def of(
        cls,
        scenes: Sequence[LabelledScene],
        classes: Sequence[str],
        results: Sequence[Detections],
        match_distance: float | None = None,
    ) -> "Trial":
        """Scenes must have their ground settled. Points match within `match_distance` metres."""
        numbers = {name: i for i, name in enumerate(classes)}
        found_parts, truth_parts, excused, pairs, before = [], [], [], [], np.zeros(2, np.int64)
        for number, (scene, found) in enumerate(zip(scenes, results, strict=True)):
            shapely.prepare(scene.ground)
            labelled = np.array([name in scene.classes for name in classes])[found.classes]
            found = found[labelled & shapely.intersects_xy(scene.ground, box_centres(found.boxes))]
            found = Detections(
                found.boxes,
                found.scores,
                found.classes,
                np.full(len(found), number),
                found.outlines,
            )
            real = scene.objects & np.isin(scene.names, list(classes))
            kinds = np.array([numbers[name] for name in scene.names[real]], np.int64)
            truth = from_shapes(
                scene.shapes[real], np.ones(len(kinds)), kinds, np.full(len(kinds), number)
            )

            reach = (
                match_distance / (scene.pixel_size or 1)
                if match_distance and scene.kind == "point"
                else 0
            )
            f, t = near_boxes(found.boxes, grown(truth.boxes, reach))
            f, t = (side[found.classes[f] == truth.classes[t]] for side in (f, t))
            overlap = box_iou(found.boxes[f], truth.boxes[t])
            if reach:  # scaled so that the limit falls where a box's does, at one half
                apart = np.hypot(*(box_centres(found.boxes[f]) - box_centres(truth.boxes[t])).T)
                overlap = 1 - apart / reach / 2
            pairs.append(Pairs(f + before[0], t + before[1], overlap))

            neither = (scene.roles == IGNORED) | ((scene.roles == OBJECT) & ~scene.objects)
            excused.append(_lie_on(found.boxes, scene.boxes[neither]))
            found_parts.append(found)
            truth_parts.append(truth)
            before += len(found), len(truth)
        return cls(
            scenes,
            classes,
            Detections.join(found_parts),
            Detections.join(truth_parts),
            np.concatenate(excused),
            Pairs(*map(np.concatenate, zip(*pairs, strict=True))),
        )

    def outline_pairs(self) -> Pairs:
        f, t, _ = self.pairs
        return Pairs(f, t, shape_iou(self.found.shapes[f], self.truth.shapes[t]))

    def match(
        self, least: float = 0.5, pairs: Pairs | None = None, counted: Bools | None = None
    ) -> Outcome:
        """In order of confidence, each detection takes the free label that it overlaps most.

        Labels that are not `counted` are taken last, and excuse the detection that takes them.
        """
        f, t, overlap = pairs or self.pairs
        counted = np.ones(len(self.truth), bool) if counted is None else counted
        enough = overlap >= least - 1e-9
        f, t, overlap = f[enough], t[enough], overlap[enough]
        order = np.lexsort((-overlap, ~counted[t], f, -self.found.scores[f]))
        label, taken = [-1] * len(self.found), set()
        for found, truth in zip(f[order].tolist(), t[order].tolist(), strict=True):
            if label[found] < 0 and truth not in taken:
                label[found] = truth
                taken.add(truth)
        labels = np.array(label, np.int64)
        return Outcome(np.r_[counted, False][labels], (labels < 0) & ~self.excused, labels)

    def perhaps_real(self) -> Bools:
        """By detection: it lies where a model has guessed at an unlabelled object."""
        return np.concatenate(
            [
                _lie_on(self.found.boxes[self.found.view == number], own.boxes[own.roles == UNSURE])
                for number, own in enumerate(self.scenes)
            ]
        )

    def holds_none(self) -> Bools:
        """(scene, class): the scene is labelled for the class, and has none of it."""
        none = np.array([[name in scene.classes for name in self.classes] for scene in self.scenes])
        none[self.truth.view, self.truth.classes] = False
        return none


def near_boxes(a: Floats, b: Floats) -> Ints:
    """(2, pair): the rows of `a` and of `b` whose boxes meet."""
    return shapely.STRtree(box_shapes(b)).query(box_shapes(a))


def _lie_on(boxes: Floats, places: Floats) -> Bools:
    """By box: one of the places covers half of it."""
    b, p = near_boxes(boxes, places)
    covered = box_area(box_overlap(boxes[b], places[p])) >= 0.5 * box_area(boxes[b])
    return np.isin(np.arange(len(boxes)), b[covered])
