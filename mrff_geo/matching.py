"""Which detections, from different views, could be one object."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from .detections import Objects
from .geometry import (
    Bools,
    Floats,
    Ints,
    Shapes,
    best_of,
    box_area,
    box_overlap,
    box_shapes,
    grown,
    on_all_cores,
    translated,
)

SAME_IOU = 0.5
_OTHER_CLASS_IOU = 0.6  # what NMS would have let stand within one window stands across windows
_PIECE_INSIDE = 0.7
_PIECES_AGREE = 0.6
_OUTLINES_AGREE = 0.3
_SHARED_GROUND = (0.65, 0.95)  # from a small part to an equal, which may well be a close neighbour
_CLEAR_LEAD = 0.1
_FAINT = 0.1  # under this score there are hosts of detections, and no one acts on them
_PIECE_TRUSTED = 0.5
_CHUNK = 20_000


def _no_shift(a: Ints, b: Ints) -> Floats:
    return np.zeros((len(a), 2))


@dataclass(frozen=True)
class Views:
    """What each view saw. Every function takes view numbers."""

    bounds: Callable[[Ints], Floats]
    ground: Callable[[Ints], Shapes] | None = None
    """The exact footprints, if they are not their bounds."""
    gap: float = 0.0
    """How far a piece may stop short of a seam between views that do not overlap."""
    shift: Callable[[Ints, Ints], Floats] = _no_shift
    """The [x, y] that lays what view b saw over what view a saw."""
    most_shift: float = 0.0
    same_iou: float = SAME_IOU


class Links(NamedTuple):
    """Pairs of rows, each pair once."""

    a: Ints
    b: Ints
    merit: Floats

    def where(self, kept: np.ndarray) -> "Links":
        return Links(self.a[kept], self.b[kept], self.merit[kept])

    def both_ways(self) -> "Links":
        return Links(np.r_[self.a, self.b], np.r_[self.b, self.a], np.r_[self.merit, self.merit])


def _near(found: Objects, views: Views, judge: Callable[[Ints, Ints], Floats]) -> Links:
    """Pairs whose boxes are close enough to matter, and to which `judge` gives some merit."""
    reach = views.gap * found.cut + views.most_shift / 2
    boxes = grown(found.boxes, reach)
    # One small tree for each band of rows keeps the cost linear, and the memory low.
    order = np.argsort(boxes[:, 1], kind="stable")
    boxes, parts = boxes[order], [Links(order[:0], order[:0], np.zeros(0))]
    for start in range(0, len(order), _CHUNK):
        end = max(
            start + _CHUNK,
            np.searchsorted(boxes[:, 1], boxes[start : start + _CHUNK, 3].max(), "right"),
        )
        diagonals = shapely.linestrings(boxes[start:end].reshape(-1, 2, 2))
        i, j = shapely.STRtree(diagonals).query(diagonals[:_CHUNK])
        a, b = order[start + i[i < j]], order[start + j[i < j]]
        links = Links(a, b, judge(a, b))
        parts.append(links.where(links.merit > 0))
    return Links(*map(np.concatenate, zip(*parts, strict=True)))


def _shared_area(a: Shapes, b: Shapes) -> Floats:
    return shapely.area(on_all_cores(shapely.intersection, a, b))


def overlapping(found: Objects, views: Views) -> Links:
    """Pairs of one class that share ground, or that meet at a seam."""

    def judge(a: Ints, b: Ints) -> Floats:
        shift = views.shift(found.view[a], found.view[b])
        gap = views.gap * (found.cut[a] & found.cut[b] & (found.view[a] != found.view[b]))
        shared = box_overlap(grown(found.boxes[a], 2 * gap), found.boxes[b] + np.tile(shift, 2))
        linked = (box_area(shared) > 0) & (found.classes[a] == found.classes[b])
        if found.outlines is not None:
            other = translated(found.outlines[b[linked]], shift[linked])
            linked[linked] = shapely.dwithin(found.outlines[a[linked]], other, 2 * gap[linked])
        return linked.astype(float)

    return _near(found, views, judge)


def sharing_ground(found: Objects, views: Views) -> Links:
    """Pairs of one class in which one outline covers most of the other."""
    assert found.outlines is not None
    outlines, area = found.outlines, shapely.area(found.outlines)

    def judge(a: Ints, b: Ints) -> Floats:
        small, large = np.sort([area[a], area[b]], axis=0)
        needed = small * np.interp(small / large, (0, 1), _SHARED_GROUND)
        near = box_area(box_overlap(found.boxes[a], found.boxes[b])) >= needed
        near &= found.classes[a] == found.classes[b]
        near[near] = _shared_area(outlines[a[near]], outlines[b[near]]) >= needed[near]
        return near.astype(float)

    return _near(found, views, judge)


def matching(found: Objects, views: Views) -> Links:
    """Pairs from two views that agree within the ground that both saw."""
    links = _near(found, views, lambda a, b: _box_agreement(found, views, a, b))
    if found.outlines is not None:
        # Cutting polygons is slow. So pairs that their boxes put well behind a rival are dropped,
        # and those that plainly agree, with no rival left, are taken on trust.
        row, other, merit = links.both_ways()
        _, key = np.unique(choice_key(found, row, other), return_inverse=True)
        leading = merit >= merit[best_of(key, merit)][key] - _CLEAR_LEAD
        leading |= found.cut[row] & found.cut[other]
        contested = leading & (np.bincount(key, leading)[key] > 1)
        forward, backward = (leading & (found.cut[row] | ~found.cut[other])).reshape(2, -1)
        running = np.where(
            found.cut[links.a] | found.cut[links.b], forward | backward, forward & backward
        )
        links = links.where(running)
        doubtful = np.logical_or(*contested.reshape(2, -1))[running] | ~_beyond_doubt(
            found, views, links
        )
        doubtful &= np.maximum(found.scores[links.a], found.scores[links.b]) >= _FAINT
        links.merit[doubtful] *= _outline_agreement(
            found, views, links.a[doubtful], links.b[doubtful]
        )
        links = links.where(links.merit > 0)
    # Of two near-equal matches, prefer the one that is not a faint echo beside the real one.
    scores = np.sort([found.scores[links.a], found.scores[links.b]], axis=0)
    return links._replace(merit=links.merit * (scores[0] / scores[1]) ** 0.1)


def _beyond_doubt(found: Objects, views: Views, links: Links) -> Bools:
    """Pieces whose boxes agree well; whole outlines whose centres are within their thickness."""
    a, b, merit = links
    centres = shapely.bounds(on_all_cores(shapely.centroid, found.shapes))[:, :2]
    thickness = shapely.area(found.shapes) / shapely.length(found.shapes)
    apart = np.hypot(*(centres[a] - centres[b] - views.shift(found.view[a], found.view[b])).T)
    return np.where(
        found.cut[a] | found.cut[b], merit >= _PIECE_TRUSTED, apart < thickness[a] + thickness[b]
    )


def choice_key(found: Objects, row: Ints, other: Ints) -> Ints:
    """One number for each row and view in which it has partners: it may choose one of them."""
    return row * (found.view.max(initial=0) + 1) + found.view[other]


def _box_agreement(found: Objects, views: Views, a: Ints, b: Ints) -> Floats:
    view_a, view_b, cut_a, cut_b = found.view[a], found.view[b], found.cut[a], found.cut[b]
    shift, gap = np.tile(views.shift(view_a, view_b), 2), views.gap * (cut_a & cut_b)
    box_a, box_b = grown(found.boxes[a], gap), grown(found.boxes[b] + shift, gap)
    common = grown(box_overlap(views.bounds(view_a), views.bounds(view_b) + shift), gap)
    common[~(cut_a | cut_b)] = (-np.inf, -np.inf, np.inf, np.inf)
    part_a, part_b = box_overlap(box_a, common), box_overlap(box_b, common)
    shared = box_area(box_overlap(part_a, part_b))
    area_a, area_b = box_area(part_a), box_area(part_b)
    iou = shared / np.maximum(area_a + area_b - shared, 1e-300)

    alike = found.classes[a] == found.classes[b]
    agree = iou >= np.where(alike | cut_a | cut_b, views.same_iou, _OTHER_CLASS_IOU)
    # The box of a wing tip is much smaller than the aircraft's box cut at the same line.
    piece = box_area(np.where(cut_a[:, None], box_a, box_b))
    attaches = (agree & (shared >= 0.5 * piece)) | (alike & (shared >= _PIECE_INSIDE * piece))
    least = 0 if found.outlines is not None else _PIECES_AGREE * np.minimum(area_a, area_b)
    joins = agree | (alike & (shared > least))
    return iou * np.select(
        [view_a == view_b, cut_a & cut_b, cut_a | cut_b], [False, joins, attaches], agree
    )


def _outline_agreement(found: Objects, views: Views, a: Ints, b: Ints) -> Floats:
    """The share of the smaller outline that the other covers, or zero if that is too little."""
    assert found.outlines is not None
    shift = views.shift(found.view[a], found.view[b])
    one, other = found.outlines[a], translated(found.outlines[b], shift)
    pieces = np.flatnonzero(found.cut[a] & found.cut[b])
    ground = views.ground or (lambda view: box_shapes(views.bounds(view)))
    seen = [ground(found.view[a[pieces]]), translated(ground(found.view[b[pieces]]), shift[pieces])]
    for shapes, limit in ((one, seen[1]), (other, seen[0])):
        if views.gap:
            shapes[pieces] = shapely.buffer(shapes[pieces], views.gap, quad_segs=2)
            limit = shapely.buffer(limit, views.gap, quad_segs=2)
        shapes[pieces] = on_all_cores(shapely.intersection, shapes[pieces], limit)
    smaller = np.minimum(shapely.area(one), shapely.area(other))
    share = _shared_area(one, other) / np.maximum(smaller, 1e-300)
    return np.where(share >= _OUTLINES_AGREE, share, 0)
