"""The one pipeline: scenes are cut into blocks, searched, and each merged as it is finished."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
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
class Found:
    """The objects of one scene, in its working pixels. Their `cut` is by the imagery's edge."""

    scene: Scene
    objects: Objects
    coverage: Any
    windows: int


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
    keeping: Keeping
    runner: Runner
    state: State | None = None
    progress: bool = False
    spare_edges: bool = False
    """Keep faint objects at a scene's edge, whose other part may be in another scene."""
    resumed_windows: int = field(default=0, init=False)
    seconds: float = field(default=0.0, init=False)

    def __call__(self, scenes: Sequence[Scene]) -> Iterator[tuple[int, Found | SceneError]]:
        """Each scene's number and result, as it is finished."""
        started = time.monotonic()
        tilings = [self.cutting.tiling(scene.grid, self.card) for scene in scenes]
        unfinished = {}
        for number, (scene, tiling) in enumerate(zip(scenes, tilings, strict=True)):
            sizes = [len(windows) for windows in window_groups(scene, tiling)]
            unfinished[number] = _Progress(len(sizes), sum(sizes))

        def blocks(number: int) -> Iterator[Block]:
            for windows in window_groups(scenes[number], tilings[number]):
                yield Block(scenes[number], number, tilings[number], windows, self.keeping.floor)

        stored = [self.state.stored(scene) if self.state else set() for scene in scenes]

        def finish(number: int) -> tuple[int, Found]:
            parts = unfinished.pop(number).parts
            if self.state and stored[number]:
                parts |= {b.rect: self.state.load(b) for b in blocks(number) if b.rect not in parts}
            return number, self._assemble(scenes[number], tilings[number], parts)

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

    def _assemble(self, scene: Scene, tiling: Tiling, parts: dict[Rect, Searched]) -> Found:
        frame = shapely.box(0, 0, scene.grid.columns, scene.grid.rows)
        imagery = coverage.imagery(frame, list(parts), [part.blanks for part in parts.values()])
        searched = imagery if scene.area is None else imagery.intersection(scene.area)
        searched = shapely.multipolygons(
            [p for p in shapely.get_parts(searched) if p.area > 0] or [None]
        )
        edge = imagery.boundary
        shapely.prepare([searched, edge])

        def at_edge(found: Detections) -> Bools:
            return (
                shapely.dwithin(edge, found.shapes, coverage.CELL)
                if len(found)
                else np.zeros(0, bool)
            )

        raw = Detections.join(
            [nothing(self.card.outlines), *(part.found for part in parts.values())]
        )
        windows = sum(part.windows for part in parts.values())
        parts.clear()
        objects = merge_windows(
            raw, tiling, self.keeping, at_edge(raw) if self.spare_edges else None
        )
        objects = objects[shapely.intersects_xy(searched, box_centres(objects.boxes))]
        return Found(scene, replace(objects, cut=at_edge(objects)), searched, windows)


def merge_windows(
    raw: Detections, tiling: Tiling, keeping: Keeping, spared: Bools | None = None
) -> Objects:
    """Each object once, from the detections of a tiling's windows."""
    cut = tiling.cuts(raw.view, raw.boxes, _CUT_MARGIN)
    seen = Objects(**vars(raw), cut=cut, sightings=np.ones(len(raw), np.int64))
    views = Views(
        lambda w: tiling.bounds(w).astype(float), gap=_SEAM_GAP * (tiling.overlap < 2 * _CUT_MARGIN)
    )
    objects, _ = merge(seen, views, keeping.merge, keeping.thresholds, spared)
    if keeping.merge == "dissolve":
        return objects
    # Where a window saw all of that ground and found nothing, the piece only looked like something.
    return objects[~(objects.cut & tiling.shows_whole(objects.boxes, _CLEAR_MARGIN))]
