"""How to cut a scene, and what to keep of what is found."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mrff_geo_models.card import Card

from .engines.frames import GRID
from .errors import OptionError
from .geometry import Floats
from .matching import SAME_IOU
from .mosaic import RULES
from .names import find_class
from .scenes.grid import Grid
from .tiling import Axis, Tiling

GEOMETRIES = ("box", "outline", "rotated", "point")
LOWEST_CONFIDENCE = 0.01
_TILE_SIZES = range(32, 8193)
_MOST_STEPS = 20


@dataclass(frozen=True)
class Cutting:
    tile_size: int = 600
    stride: int | None = None
    """None means half the tile."""
    single_pass: bool = False

    def __post_init__(self) -> None:
        if self.tile_size not in _TILE_SIZES:
            raise OptionError(
                f"--tile-size {self.tile_size} is past the limits; give 32 to 8192 pixels."
            )
        if self.step > self.tile_size:
            raise OptionError(
                f"--stride {self.step} is above the window of {self.tile_size}, which would leave "
                "ground unsearched; lower it."
            )
        if self.step * _MOST_STEPS < self.tile_size:
            raise OptionError(
                f"--stride {self.step} is under the limit of a twentieth of the window; raise it."
            )
        if self.single_pass and (self.tile_size, self.step) != (600, 300):
            raise OptionError(
                "--single-pass chooses its own windows; leave out --tile-size and --stride."
            )

    @property
    def step(self) -> int:
        return self.tile_size // 2 if self.stride is None else self.stride

    def tiling(self, grid: Grid, card: Card) -> Tiling:
        if not self.single_pass:
            sides = grid.columns, grid.rows
            x, y = (Axis.regular(side, self.tile_size, self.step) for side in sides)
            reach = card.architecture.early_reach if card.architecture and card.frames else None
            if reach and x.count * y.count > 1 and self.step + 2 * reach < 0.85 * self.tile_size:
                return Tiling(x, y, context=-(-reach // GRID) * GRID)
            return Tiling(x, y)
        if card.architecture is None:
            raise OptionError(
                "--single-pass works with mrff-geo's own models only; raise --stride instead."
            )
        overlap = int(np.clip(card.object_pixels + 16, 64, 600))
        return Tiling(Axis.single_pass(grid.columns, overlap), Axis.single_pass(grid.rows, overlap))


@dataclass(frozen=True)
class Keeping:
    """The choices about results, with the model's defaults filled in."""

    thresholds: Floats
    """By class; infinite for one that is not wanted."""
    merge: str
    geometry: str = "box"
    min_size: float | None = None
    max_size: float | None = None
    same_iou: float = SAME_IOU

    @property
    def floor(self) -> float:
        """A view under half its object's score shapes nothing, so engines need not report it."""
        lowest = float(self.thresholds.min())
        return max(LOWEST_CONFIDENCE, lowest if self.merge == "dissolve" else lowest / 2) * 0.999


def same_iou(card: Card) -> float:
    """Views that NMS would take for one object within a window are one across windows too."""
    return min(SAME_IOU, card.architecture.nms_iou) if card.architecture else SAME_IOU


def keeping(
    card: Card,
    single_pass: bool = False,
    confidence: float | None = None,
    classes: Sequence[str] | str | None = None,
    merge: str | None = None,
    geometry: str | None = None,
    min_size: float | None = None,
    max_size: float | None = None,
) -> Keeping:
    merge, geometry = merge or card.merge, geometry or card.geometry
    for option, value, allowed in (("merge", merge, RULES), ("geometry", geometry, GEOMETRIES)):
        if value not in allowed:
            raise OptionError(f"--{option} {value} is unknown; use one of {', '.join(allowed)}.")
    if geometry in ("outline", "rotated") and not card.outlines:
        raise OptionError(
            f"This model gives boxes only, so --geometry {geometry} cannot be drawn; use box or "
            "point, or train a model on outlines."
        )
    if confidence is not None and not LOWEST_CONFIDENCE <= confidence <= 1:
        raise OptionError(
            f"--confidence {confidence} is out of range; give {LOWEST_CONFIDENCE} to 1."
        )
    if not 0 <= (min_size or 0) <= (np.inf if max_size is None else max_size):
        raise OptionError(
            "--min-size and --max-size leave no size between them; give metres, the smaller first."
        )
    defaults = card.single_pass_thresholds if single_pass else card.thresholds
    thresholds = np.array([confidence or defaults[name] for name in card.classes], float)
    if classes:
        asked = classes.split(",") if isinstance(classes, str) else classes
        wanted = [find_class(name, card) for name in asked]
        if None in wanted:
            raise OptionError(
                f"The model has no class '{asked[wanted.index(None)]}'; choose from "
                f"{', '.join(card.classes)}."
            )
        thresholds[[name not in wanted for name in card.classes]] = np.inf
    return Keeping(thresholds, merge, geometry, min_size, max_size, same_iou(card))
