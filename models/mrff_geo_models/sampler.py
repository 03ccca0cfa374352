"""Where to look next: at objects, at plain ground, and at the network's own mistakes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .ground import LABELLED_CELL, Ground

_OBJECT_SHARE = 0.52
_MISTAKE_SHARE = 0.3
_REJECTED_SHARE = 0.08
_MISTAKES_KEPT = 1500
_ALARM_SHARE, _LARGE_ALARM_SHARE = 0.12, 0.3
_ALARMS_KEPT, _ALARMS_ENOUGH = 4000, 600
_HUGE, _PART = 600, 200  # pixels
_FITS = {2: 0.36, 3: 0.22}
"""By tiles along a mosaic's side: the largest object that it shows, as a share of that side."""
_FINE_SHARE = 0.55
_LARGE, _LARGE_ODDS = 92, 2.0  # such objects fill no mosaic's tiles, so they lead more crops


class Focus(NamedTuple):
    """A place that a crop is drawn around, and the size of what stands there."""

    ground: int
    x: float
    y: float
    size: float = 0.0


class CropPlan(NamedTuple):
    """All that decides one crop, so that any worker draws the same one."""

    foci: tuple[Focus, ...]
    """One focus, or four or nine for a mosaic."""
    side: int
    seed: int


def at_box(ground: int, box: np.ndarray) -> Focus:
    x0, y0, x1, y1 = box.tolist()
    return Focus(ground, (x0 + x1) / 2, (y0 + y1) / 2, max(x1 - x0, y1 - y0))


def _over_box(ground: int, box: np.ndarray) -> list[Focus]:
    """One focus; or for an object larger than a window, one on each part of it."""
    whole = at_box(ground, box)
    if whole.size <= _HUGE:
        return [whole]
    xs, ys = (np.linspace(a, b, round((b - a) / _PART) + 2)[1:-1] for a, b in box.reshape(2, 2).T)
    return [whole._replace(x=x, y=y) for x in xs.tolist() for y in ys.tolist()]


class Sampler:
    def __init__(self, grounds: Sequence[Ground], rng: np.random.Generator) -> None:
        self.grounds, self.rng = grounds, rng
        self.mistakes: list[Focus] = []
        self.alarms: list[Focus] = []
        self.rejected = [at_box(i, box) for i, g in enumerate(grounds) for box in g.rejected]

        kinds: dict[tuple[int, int], list[tuple[Focus, float]]] = defaultdict(list)
        for i, ground in enumerate(grounds):
            # One crop of a crowd shows many of its members, so lone objects are chosen more.
            crowd = np.bincount(ground.classes)[ground.classes] ** -0.25
            for box, kind, weight in zip(ground.boxes, ground.classes, crowd, strict=True):
                kinds[ground.source, kind] += [(focus, weight) for focus in _over_box(i, box)]
        objects = [focus for members in kinds.values() for focus, _ in members]
        weights = [np.array([weight for _, weight in members]) for members in kinds.values()]
        odds = np.concatenate([w / w.sum() * len(w) ** 0.25 for w in weights])
        order = np.argsort([focus.size for focus in objects], kind="stable")
        self.objects = [objects[i] for i in order]
        self.sizes = np.array([focus.size for focus in self.objects])
        self.object_odds = np.cumsum(odds[order] * np.where(self.sizes > _LARGE, _LARGE_ODDS, 1))

        self.cells = [None if g.labelled is None else np.flatnonzero(g.labelled) for g in grounds]
        self.ground_odds = np.cumsum(
            [
                g.shape[0] * g.shape[1] if cells is None else len(cells) * LABELLED_CELL**2
                for g, cells in zip(grounds, self.cells, strict=True)
            ]
        )

    def plan(self, side: int, mosaic_share: float) -> CropPlan:
        """A small object needs few pixels around it, so one crop can teach several."""
        foci = [self._focus(np.inf)]
        if foci[0].size < _FITS[2] * side and self.rng.random() < mosaic_share:
            fine = foci[0].size < _FITS[3] * side and self.rng.random() < _FINE_SHARE
            across = 3 if fine else 2
            foci += [self._focus(_FITS[across] * side) for _ in range(across**2 - 1)]
        return CropPlan(tuple(foci), side, self._seed())

    def plan_large(self, side: int, least: float) -> CropPlan:
        """A plain crop of an object or alarm of over `least` pixels. There must be an object."""
        wanted = self.rng.random() < _LARGE_ALARM_SHARE * self._alarms_held()
        if wanted and (large := [alarm for alarm in self.alarms if alarm.size > least]):
            return CropPlan((large[self.rng.integers(len(large))],), side, self._seed())
        first = np.searchsorted(self.sizes, least, side="right")
        odds = np.diff(self.object_odds, prepend=0)[first:].cumsum()
        return CropPlan((self.objects[first + self._draw(odds)],), side, self._seed())

    def _seed(self) -> int:
        return int(self.rng.integers(2**63))

    def remember(self, mistakes: Sequence[Focus]) -> None:
        """Queue places that the network got wrong. Each is shown once more, later."""
        self.mistakes = [*self.mistakes, *mistakes][-_MISTAKES_KEPT:]

    def watch(self, alarms: Sequence[Focus]) -> None:
        """Keep false alarms, which are shown again and again until newer ones push them out."""
        self.alarms = [*self.alarms, *alarms][-_ALARMS_KEPT:]

    def _alarms_held(self) -> float:
        """From 0 to 1, so that a few places are not shown over and over."""
        return min(1.0, len(self.alarms) / _ALARMS_ENOUGH)

    def _draw(self, odds: np.ndarray) -> int:
        return int(np.searchsorted(odds, self.rng.random() * odds[-1], side="right"))

    def _tries(self, foci: Sequence[Focus], largest: float) -> list[int]:
        """Of three random places in `foci`, those that fit."""
        drawn = self.rng.integers(len(foci), size=3).tolist()
        return [i for i in drawn if foci[i].size < largest]

    def _focus(self, largest: float) -> Focus:
        dice, fitting = self.rng.random(), np.searchsorted(self.sizes, largest)
        if dice < _OBJECT_SHARE and fitting:
            return self.objects[self._draw(self.object_odds[:fitting])]
        if 0 <= dice - _OBJECT_SHARE < _ALARM_SHARE * self._alarms_held():
            for i in self._tries(self.alarms, largest):
                return self.alarms[i]
        # A short queue would show the same few places over and over.
        if dice < _OBJECT_SHARE + _MISTAKE_SHARE and len(self.mistakes) > 50:
            for i in self._tries(self.mistakes, largest):
                return self.mistakes.pop(i)
        if dice > 1 - _REJECTED_SHARE and self.rejected:
            return self.rejected[self.rng.integers(len(self.rejected))]
        i = self._draw(self.ground_odds)
        ground, cells = self.grounds[i], self.cells[i]
        if cells is None or ground.labelled is None:
            y, x = self.rng.random(2) * ground.shape
        else:
            cell = np.array(divmod(self.rng.choice(cells), ground.labelled.shape[1]))
            y, x = (cell + 0.5) * LABELLED_CELL
        return Focus(i, float(x), float(y))
