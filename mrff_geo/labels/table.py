"""The one form that all labels take."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from ..errors import LabelError
from ..geometry import Floats, Shapes, box_centres
from ..messages import some
from ..scenes.header import Header

OBJECT, IGNORED, REJECTED = "object", "ignored", "rejected"
UNSURE = "unsure"
"""The role of a model's guess at an object that the labels lack. No score heeds it."""
WINDOW = 600
_FEW_WINDOWS = 2


class Row(NamedTuple):
    """A label as a reader gives it."""

    name: str
    shape: Any
    where: str
    """The file and the place in it, for messages."""
    role: str = OBJECT


@dataclass
class Source:
    """One set of labels, by the image that each belongs to."""

    name: str
    format: str
    rows: dict[Path, list[Row]] = field(default_factory=dict)
    classes: set[str] = field(default_factory=set)
    """Those that it declares; its labels may name more."""
    normalised: bool = False
    """Coordinates are shares of the image's size."""
    partial: bool = False
    """Nothing says that all of an image was looked at."""


class Notes:
    """What was skipped or mended, and where."""

    def __init__(self) -> None:
        self.places: dict[str, list[str]] = defaultdict(list)

    def add(self, reason: str, *places: str) -> None:
        if places:
            self.places[reason] += places

    def lines(self) -> Iterator[str]:
        for reason, places in self.places.items():
            yield f"{reason}: {len(places):,} ({some(places, 3)})"


@dataclass(frozen=True)
class LabelledScene:
    """One source's labels on one image, in the file's pixels."""

    header: Header
    source: str
    shapes: Shapes
    names: NDArray[np.str_]
    roles: NDArray[np.str_]
    kind: str
    """box, outline or point"""
    classes: frozenset[str]
    """Those that the source labels. Of any other, it says nothing."""
    partial: bool
    ground: Any = None
    """Where the labelling is complete. None means everywhere, or not settled yet if `partial`."""
    resolution: float | None = None
    """Metres per pixel, where it was stated over what the file says."""

    @property
    def boxes(self) -> Floats:
        return shapely.bounds(self.shapes).reshape(-1, 4)

    @property
    def pixel_size(self) -> float | None:
        return self.resolution or self.header.resolution

    @property
    def objects(self) -> NDArray[np.bool_]:
        """Which labels are objects to learn or to find: those with their centre on its ground."""
        inside = self.ground is None or shapely.intersects_xy(self.ground, box_centres(self.boxes))
        return (self.roles == OBJECT) & inside

    @property
    def sizes(self) -> Floats:
        """The longer side of each object's box."""
        boxes = self.boxes[self.objects]
        return (boxes[:, 2:] - boxes[:, :2]).max(1, initial=0)

    def only(self, classes: Iterable[str]) -> "LabelledScene":
        """The same scene, as if its source had labelled no other class."""
        wanted = self.classes.intersection(classes)
        kept = (self.roles != OBJECT) | np.isin(self.names, list(wanted))
        return replace(
            self,
            shapes=self.shapes[kept],
            names=self.names[kept],
            roles=self.roles[kept],
            classes=wanted,
        )

    def complete_ground(self, file_pixels_per_pixel: float) -> Any:
        """Where the labelling counts as complete, for a model that sees it at this scale."""
        window = WINDOW * file_pixels_per_pixel
        if not self.partial or max(self.header.shape) <= _FEW_WINDOWS * window:
            return self.header.frame if self.ground is None else self.ground
        # Coarse cells first, or a hundred thousand labels would each need a circle of their own.
        cell = window / 32
        boxes = self.boxes[self.roles != IGNORED] / cell
        boxes = np.unique(np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])]), axis=0) * cell
        near = shapely.union_all(shapely.buffer(shapely.box(*boxes.T), window - cell, quad_segs=4))
        return near.intersection(self.header.frame if self.ground is None else self.ground)


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise LabelError(f"{path} is not UTF-8 text; save it again as UTF-8.") from error
    except OSError as error:
        raise LabelError(f"Cannot read {path} ({error.strerror}); check the file.") from error


def numbers(values: Any, where: str) -> list[float]:
    """Finite numbers from their text."""
    result = [np.nan]
    with suppress(ValueError, TypeError):
        result = [float(value) for value in values]
    if not np.isfinite(result).all():
        raise LabelError(
            f"{where} has {list(values)[:8]} where numbers belong; write them like 12.5."
        )
    return result


def box_row(name: str, corners: Any, where: str, role: str, notes: Notes) -> Row:
    x0, y0, x1, y1 = numbers(corners, where)
    if x1 < x0 or y1 < y0:
        notes.add("Inverted boxes, skipped", where)
        role = IGNORED  # something is probably there, so it is not background either
    return Row(name, shapely.box(x0, y0, x1, y1), where, role)
