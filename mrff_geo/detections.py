"""Detections as columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import shapely

from .geometry import Bools, Floats, Ints, Mapping, Shapes, box_centres, box_shapes, translated

_PART = 4096


@dataclass(frozen=True)
class Detections:
    """Rows of detections in one planar frame."""

    boxes: Floats
    """[x0, y0, x1, y1]"""
    scores: Floats
    classes: Ints
    view: Ints
    """Which window, or which scene, saw it."""
    outlines: Shapes | None = None

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Ints | Bools | slice) -> Self:
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        return type(self)(**{k: None if v is None else v[rows] for k, v in columns.items()})  # type: ignore[arg-type]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The rows of at least one part, in order."""
        columns: dict[str, Any] = {}
        parts = [part for part in parts if len(part)] or parts[:1]
        for field in fields(cls):
            values = [getattr(part, field.name) for part in parts]
            columns[field.name] = None if values[0] is None else np.concatenate(values)
        return cls(**columns)

    def parts(self) -> Iterator[slice]:
        """At least one run of rows, each so short that copies of its outlines cost little."""
        return (slice(row, row + _PART) for row in range(0, len(self) or 1, _PART))

    @property
    def shapes(self) -> Shapes:
        """Outlines if there are any, and else the boxes."""
        return box_shapes(self.boxes) if self.outlines is None else self.outlines

    def mapped(self, mapping: Mapping) -> Self:
        """The same rows in another frame. A box that is turned keeps its size, not its corners."""
        centres = box_centres(self.boxes)
        half, centre = self.boxes[:, 2:] - centres, mapping(centres)
        half = np.hypot(*(mapping(centres + half * axis) - centre for axis in np.eye(2)))
        outlines = None if self.outlines is None else shapely.transform(self.outlines, mapping)
        return replace(self, boxes=np.hstack([centre - half, centre + half]), outlines=outlines)

    def moved(self, shifts: Floats) -> Self:
        """Each row moved by its [x, y]."""
        outlines = None if self.outlines is None else translated(self.outlines, shifts)
        return replace(self, boxes=self.boxes + np.tile(shifts, 2), outlines=outlines)


@dataclass(frozen=True, kw_only=True)
class Objects(Detections):
    """Detections with what the mosaicker needs, and what it gives."""

    cut: Bools
    """It reaches the edge of what its view saw, so it may go on beyond."""
    sightings: Ints
    """How many windows saw it."""


def from_shapes(shapes: Shapes, scores: Floats, classes: Ints, view: Ints) -> Detections:
    return Detections(shapely.bounds(shapes).reshape(-1, 4), scores, classes, view, shapes)


def nothing(outlines: bool = False) -> Detections:
    none = np.zeros(0, np.int64)
    return Detections(
        np.zeros((0, 4)), np.zeros(0), none, none, np.empty(0, object) if outlines else None
    )
