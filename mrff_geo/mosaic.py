"""The mosaicker: many views of each object in, each object once out.

Windows of one scene and scenes of one survey are the same problem, in any planar frame.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import shapely

from .detections import Objects
from .geometry import Bools, Floats, Ints, Shapes, best_of, components, on_all_cores, run_starts
from .matching import Links, Views, choice_key, matching, overlapping, sharing_ground
from .outlines import without_pinholes

RULES = ("union", "best", "dissolve")
_WHOLE_OVER_PART = 0.2


def merge(
    found: Objects, views: Views, rule: str, thresholds: Floats, spared: Bools | None = None
) -> tuple[Objects, Ints]:
    """The objects that reach their class's threshold, and for each its leading row of `found`.

    An object with a `spared` row is kept whatever its score, for a later merge to judge. The
    result does not depend on the order of the rows.
    """
    order = np.lexsort((found.boxes[:, 1], found.boxes[:, 0], found.view, -found.scores))
    if rule == "dissolve":
        order = order[found.scores[order] >= thresholds[found.classes[order]]]
    found = found[order]  # from here on, a lower row is a better one
    if rule == "dissolve":
        links = overlapping(found, views)
        leader = components(len(found), links.a, links.b)
    else:
        leader = _leaders(found, matching(found, views))

    confidence = np.zeros(len(found))
    alike = found.classes == found.classes[leader]
    np.maximum.at(confidence, leader[alike], found.scores[alike])
    wanted = confidence >= thresholds[found.classes]
    if spared is not None:
        wanted[leader[spared[order]]] = True
    rows = np.flatnonzero(wanted[leader])
    rows = rows[np.argsort(leader[rows], kind="stable")]
    leaders = leader[rows[run_starts(leader[rows])]]

    shaping = rows[_shapes_its_object(found, leader, rule, thresholds)[rows]]
    members = found[shaping].moved(views.shift(found.view[leader[shaping]], found.view[shaping]))
    starts = run_starts(leader[shaping])
    low = np.minimum.reduceat(members.boxes[:, :2], starts)
    high = np.maximum.reduceat(members.boxes[:, 2:], starts)
    cut = np.logical_and.reduceat(members.cut, starts)
    seen = rows[best_of(choice_key(found, leader[rows], rows), found.sightings[rows])]
    merged = Objects(
        boxes=np.hstack([low, high]),
        scores=confidence[leaders],
        classes=found.classes[leaders],
        view=found.view[leaders],
        outlines=None if members.outlines is None else _unions(members.outlines, starts, views.gap),
        cut=cut,
        sightings=np.add.reduceat(found.sightings[seen], run_starts(leader[seen])),
    )
    if rule == "dissolve" or merged.outlines is None:
        return merged, order[leaders]
    merged, distinct = _absorb_echoes(merged, views)
    return merged[distinct], order[leaders][distinct]


def _absorb_echoes(objects: Objects, views: Views) -> tuple[Objects, Bools]:
    """Of two outlines of one class on the same ground, one stands, with the higher confidence.

    A tail seen as an aircraft of its own passes NMS, since its box is so much smaller. Boxes
    cannot settle this, for real neighbours' boxes overlap too.
    """
    a, b, _ = sharing_ground(objects, views)
    merit = objects.scores * shapely.area(objects.shapes) ** _WHOLE_OVER_PART
    order = np.argsort(-merit, kind="stable")
    rank = np.argsort(order)
    links = Links(rank[a], rank[b], np.maximum(merit[a], merit[b]))
    winner = order[_join_best_first(len(objects), links)[rank]]
    scores = objects.scores.copy()
    np.maximum.at(scores, winner, objects.scores)
    return replace(objects, scores=scores), winner == np.arange(len(objects))


def _leaders(found: Objects, links: Links) -> Ints:
    """For each row, the row that stands for its object: its best whole view, or best piece."""
    count = len(found)
    row, other, merit = links.both_ways()
    chosen = np.zeros(len(row), bool)
    chosen[best_of(choice_key(found, row, other), merit)] = True
    forward, backward = chosen.reshape(2, -1)

    # Whole views that choose each other. An object so gets one view from each window.
    whole = links.where(forward & backward & ~found.cut[links.a] & ~found.cut[links.b])
    leader = _join_best_first(count, whole)

    # A piece goes with the whole view that it matches best, unless the view that saw that one
    # saw a piece that matches better.
    attaching = np.flatnonzero(chosen & found.cut[row] & ~found.cut[other])
    attaching = attaching[best_of(row[attaching], merit[attaching])]
    leader[row[attaching]] = leader[other[attaching]]

    # Only pieces that are left over chain, which rebuilds objects larger than any view.
    loose = found.cut.copy()
    loose[row[attaching]] = False
    chained = chosen & loose[row] & loose[other]
    return np.where(loose, components(count, row[chained], other[chained]), leader)


def _join_best_first(count: int, links: Links) -> Ints:
    """Each row joins a linked better row that has itself joined none, so groups never chain."""
    leader = np.arange(count)
    links = Links(np.minimum(links.a, links.b), np.maximum(links.a, links.b), links.merit)
    while len(links.a):
        waiting = np.zeros(count, bool)
        waiting[links.b] = True
        offers = links.where(~waiting[links.a])
        taken = offers.where(best_of(offers.b, offers.merit))
        leader[taken.b] = taken.a
        links = links.where(
            waiting[links.a] & (leader[links.a] == links.a) & (leader[links.b] == links.b)
        )
    return leader


def _shapes_its_object(found: Objects, leader: Ints, rule: str, thresholds: Floats) -> Bools:
    if rule == "dissolve":
        return np.ones(len(found), bool)
    firm = found.scores >= found.scores[leader] / 2
    whole = firm & ~found.cut if rule == "union" else leader == np.arange(len(found))
    return np.where(found.cut[leader], firm | (found.scores >= thresholds[found.classes]), whole)


def _unions(outlines: Shapes, starts: Ints, gap: float) -> Shapes:
    """The union of each run of outlines."""
    shapes, sizes = outlines[starts], np.diff(np.r_[starts, len(outlines)])
    for size in np.unique(sizes[sizes > 1]):
        runs = np.flatnonzero(sizes == size)
        members = outlines[starts[runs, None] + np.arange(size)]
        united = on_all_cores(partial(shapely.union_all, axis=1), members)
        if gap:
            apart = shapely.get_num_geometries(united) > 1
            closed = shapely.buffer(united[apart], gap * 1.01, join_style="mitre")
            united[apart] = shapely.union(
                united[apart], shapely.buffer(closed, -gap * 1.01, join_style="mitre")
            )
        shapes[runs] = without_pinholes(united)
    return shapes
