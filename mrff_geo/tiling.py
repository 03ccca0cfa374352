"""Cuts a scene into windows, and groups the windows into blocks of work."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from .engines.frames import frames, reach
from .errors import OptionError
from .geometry import Bools, Floats, Ints, box_shapes
from .scenes.reader import Rect
from .scenes.scene import Scene

MOST_WINDOWS = 200_000_000
_SINGLE_PASS_SIDE = 1792  # larger saves little, and each core holds 140 MB for this
_BLOCK_PIXELS = 6_000_000
_BLOCK_WINDOWS = 64
_COLUMN_WIDTH = 4200
_WIDEST_BAND_PIXELS = 20_000_000


@dataclass(frozen=True)
class Axis:
    """Windows along one side of a scene. The last is moved back, so that it ends at the edge."""

    extent: int
    size: int
    stride: int

    @classmethod
    def regular(cls, extent: int, size: int, stride: int) -> "Axis":
        return cls(extent, min(size, extent), stride)

    @classmethod
    def single_pass(cls, extent: int, overlap: int) -> "Axis":
        """As few large windows as will do, of one size, sharing no more than `overlap`."""
        count = max(1, math.ceil((extent - overlap) / (_SINGLE_PASS_SIDE - overlap)))
        size = math.ceil((extent + (count - 1) * overlap) / count)
        return cls(extent, size, size - overlap if count > 1 else size)

    @property
    def count(self) -> int:
        return math.ceil((self.extent - self.size) / self.stride) + 1

    def starts(self, index: Ints) -> Ints:
        return np.minimum(index * self.stride, self.extent - self.size)

    def reaching(self, low: float, high: float) -> range:
        """The windows that may touch this span."""
        first = max(0, math.floor((low - self.size) / self.stride) + 1)
        return range(first, min(self.count, math.ceil(high / self.stride) + 1))

    def holds(self, index: Ints, low: Floats, high: Floats, margin: float) -> Bools:
        """Whether each window holds its span, clear of any side that is not the scene's edge."""
        start = self.starts(index)
        end = start + self.size
        return ((low >= start + margin) | (start == 0)) & (
            (high <= end - margin) | (end == self.extent)
        )

    def any_holds(self, low: Floats, high: Floats, margin: float) -> Bools:
        latest = np.maximum(0, (low - margin) // self.stride).astype(np.int64)
        last = np.full(len(low), self.count - 1)
        return self.holds(latest, low, high, margin) | self.holds(last, low, high, margin)


@dataclass(frozen=True)
class Tiling:
    """Windows are numbered along rows, from the top left."""

    x: Axis
    y: Axis
    context: int = 0
    """If windows share the network's early layers: how many pixels around them those see."""

    def __post_init__(self) -> None:
        if (count := self.x.count * self.y.count) > MOST_WINDOWS:
            raise OptionError(
                f"This scene would take {count:,} windows, past the limit of {MOST_WINDOWS:,}; "
                "raise --stride, or survey it in parts."
            )

    @property
    def overlap(self) -> int:
        return min(a.size - a.stride if a.count > 1 else a.size for a in (self.x, self.y))

    def bounds(self, windows: Ints) -> Ints:
        row, column = np.divmod(windows, self.x.count)
        x, y = self.x.starts(column), self.y.starts(row)
        return np.column_stack([x, y, x + self.x.size, y + self.y.size])

    def cuts(self, windows: Ints, boxes: Floats, margin: float) -> Bools:
        """Whether each box comes within `margin` of a side of its window inside the scene."""
        row, column = np.divmod(windows, self.x.count)
        x0, y0, x1, y1 = boxes.T
        return ~(self.x.holds(column, x0, x1, margin) & self.y.holds(row, y0, y1, margin))

    def shows_whole(self, boxes: Floats, margin: float) -> Bools:
        """Whether some window holds each box with room to spare."""
        x0, y0, x1, y1 = boxes.T
        return self.x.any_holds(x0, x1, margin) & self.y.any_holds(y0, y1, margin)


@dataclass(frozen=True)
class Block:
    """Neighbouring windows: the unit that is read, stored, retried and sent to a worker."""

    scene: Scene
    number: int
    """Of the scene, in its run."""
    tiling: Tiling
    windows: Ints
    floor: float
    """The lowest score worth reporting."""

    @property
    def pixels(self) -> int:
        x0, y0, x1, y1 = self.read_rect
        return (x1 - x0) * (y1 - y0)

    @cached_property
    def rect(self) -> Rect:
        bounds = self.tiling.bounds(self.windows)
        return Rect(*bounds[:, :2].min(0).tolist(), *bounds[:, 2:].max(0).tolist())

    @cached_property
    def read_rect(self) -> Rect:
        """`rect` with the context of its windows' frames."""
        x, y, context = self.tiling.x, self.tiling.y, self.tiling.context
        if not context:
            return self.rect
        origins = self.tiling.bounds(self.windows)[:, :2]
        corners = reach(frames(origins, (x.size, y.size), context), context)
        return Rect(*corners.clip(0, (x.extent, y.extent) * 2).tolist())


def window_groups(scene: Scene, tiling: Tiling) -> Iterator[Ints]:
    """The windows of each block, down one column of blocks after another."""
    x, y, area = tiling.x, tiling.y, scene.area
    if area is not None and area.is_empty:
        return
    x0, y0, x1, y1 = (0, 0, x.extent, y.extent) if area is None else area.bounds
    columns, rows = x.reaching(x0, x1), y.reaching(y0, y1)
    # Reading any part of a strip decodes all of it, so a striped file is read in wide bands.
    widest = _WIDEST_BAND_PIXELS // y.size if scene.header.striped else _COLUMN_WIDTH
    across = max(1, (widest - x.size) // x.stride + 1)
    across = math.ceil(len(columns) / math.ceil(len(columns) / across))
    tallest = _BLOCK_PIXELS // ((across - 1) * x.stride + x.size)
    down = max(1, min(_BLOCK_WINDOWS // across, (tallest - y.size) // y.stride + 1))
    shapely.prepare(area)
    for left in range(0, len(columns), across):
        for top in range(0, len(rows), down):
            windows = np.add.outer(
                np.array(rows[top : top + down]) * x.count, columns[left : left + across]
            ).ravel()
            if area is not None:
                inside = box_shapes(tiling.bounds(windows) + np.array([0.01, 0.01, -0.01, -0.01]))
                windows = windows[shapely.intersects(area, inside)]
            if len(windows):
                yield windows
