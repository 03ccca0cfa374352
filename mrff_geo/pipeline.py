"""The one pipeline: scenes are cut into blocks, searched, and merged."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from mrff_geo_models.card import Card

from . import coverage
from .blocks import Runner, Searched
from .detections import Detections, Objects, nothing
from .errors import SceneError
from .geometry import Bools, box_centres
from .matching import Views
from .messages import progress_bar
from .mosaic import merge
from .scenes.reader import Rect
from .scenes.scene import Scene
from .settings import Cutting, Keeping
from .state import State
from .tiling import Block, Tiling, window_groups

_CUT_MARGIN = 6.0  # a network ends the box of a cut object within this of the window's side
_CLEAR_MARGIN = 24.0
_SEAM_GAP = 3.0


@dataclass(frozen=True)
class Sighted:
    """All that the windows of one scene saw, in its working pixels."""

    scene: Scene
    tiling: Tiling
    raw: Detections
    imagery: Any
    windows: int

    @cached_property
    def coverage(self) -> Any:
        """The ground that was searched."""
        ground = (
            self.imagery if self.scene.area is None else self.imagery.intersection(self.scene.area)
        )
        return shapely.MultiPolygon([part for part in shapely.get_parts(ground) if part.area > 0])

    def objects(self, keeping: Keeping, spare_edges: bool = False) -> Objects:
        """Each object once. Its `cut` says whether the edge of the imagery cuts it.

        `spare_edges` keeps faint objects there too, whose other part may be in another scene.
        """
        raw, tiling, edge = self.raw, self.tiling, self.imagery.boundary
        shapely.prepare([self.coverage, edge])

        def at_edge(found: Detections) -> Bools:
            return shapely.dwithin(edge, found.shapes, coverage.CELL)

        cut = tiling.cuts(raw.view, raw.boxes, _CUT_MARGIN)
        seen = Objects(**vars(raw), cut=cut, sightings=np.ones(len(raw), np.int64))
        gap = _SEAM_GAP if tiling.overlap < 2 * _CUT_MARGIN else 0.0
        views = Views(
            lambda windows: tiling.bounds(windows).astype(float), gap=gap, same_iou=keeping.same_iou
        )
        objects, _ = merge(
            seen, views, keeping.merge, keeping.thresholds, at_edge(raw) if spare_edges else None
        )
        kept = shapely.intersects_xy(self.coverage, box_centres(objects.boxes))
        if keeping.merge != "dissolve":
            # If a window showed all of that ground and found nothing, a piece is a false alarm.
            kept &= ~(objects.cut & tiling.shows_whole(objects.boxes, _CLEAR_MARGIN))
        objects = objects[kept]
        return replace(objects, cut=at_edge(objects))


@dataclass
class _Progress:
    blocks_left: int
    windows: int
    parts: dict[Rect, Searched] = field(default_factory=dict)


@dataclass
class Search:
    """One pass over some scenes."""

    card: Card
    cutting: Cutting
    floor: float
    runner: Runner
    state: State | None = None
    progress: bool = False
    resumed_windows: int = field(default=0, init=False)
    seconds: float = field(default=0.0, init=False)

    def __call__(self, scenes: Sequence[Scene]) -> Iterator[tuple[int, Sighted | SceneError]]:
        """Each scene's number and result, as it is finished."""
        started = time.monotonic()
        tilings = [self.cutting.tiling(scene.grid, self.card) for scene in scenes]
        unfinished = {}
        for number, (scene, tiling) in enumerate(zip(scenes, tilings, strict=True)):
            sizes = [len(windows) for windows in window_groups(scene, tiling)]
            unfinished[number] = _Progress(len(sizes), sum(sizes))

        def blocks(number: int) -> Iterator[Block]:
            for windows in window_groups(scenes[number], tilings[number]):
                yield Block(scenes[number], number, tilings[number], windows, self.floor)

        stored = [self.state.stored(scene) if self.state else set() for scene in scenes]

        def finish(number: int) -> tuple[int, Sighted]:
            parts = unfinished.pop(number).parts
            if self.state and stored[number]:
                parts |= {b.rect: self.state.load(b) for b in blocks(number) if b.rect not in parts}
            sighted = self._gather(scenes[number], tilings[number], parts)
            parts.clear()  # the loops below still know them, and the caller may want them gone
            return number, sighted

        for number, left in list(unfinished.items()):
            for block in blocks(number) if stored[number] else ():
                if block.windows[0] in stored[number]:
                    left.blocks_left -= 1
                    left.windows -= len(block.windows)
                    self.resumed_windows += len(block.windows)
            if not left.blocks_left:
                yield finish(number)

        # A scene that fails leaves `unfinished`, and so sends no more of its blocks.
        work = (
            block
            for number in list(unfinished)
            for block in blocks(number)
            if number in unfinished and block.windows[0] not in stored[number]
        )
        total = sum(left.windows for left in unfinished.values())
        with progress_bar(total, "windows", self.progress) as bar:
            for block, outcome in self.runner(work):
                if block.number not in unfinished:
                    continue
                left = unfinished[block.number]
                if isinstance(outcome, SceneError):
                    bar.update(unfinished.pop(block.number).windows)
                    yield block.number, outcome
                    continue
                if self.state:
                    self.state.save(block, outcome)
                left.parts[block.rect] = outcome
                left.blocks_left -= 1
                left.windows -= len(block.windows)
                bar.update(len(block.windows))
                if not left.blocks_left:
                    yield finish(block.number)
        self.seconds = time.monotonic() - started

    def _gather(self, scene: Scene, tiling: Tiling, parts: dict[Rect, Searched]) -> Sighted:
        rects = sorted(parts)  # so that the order in which blocks came in changes nothing
        frame = shapely.box(0, 0, scene.grid.columns, scene.grid.rows)
        return Sighted(
            scene,
            tiling,
            Detections.join([nothing(self.card.outlines), *(parts[rect].found for rect in rects)]),
            coverage.imagery(frame, rects, [parts[rect].blanks for rect in rects]),
            sum(part.windows for part in parts.values()),
        )
