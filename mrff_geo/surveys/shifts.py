"""How far apart overlapping scenes lie, judged from the objects that both of them show."""

import numpy as np
import shapely

from ..detections import Objects
from ..geometry import Floats, Ints, box_area, box_centres

_AGREE_METRES = 2.5
_SIZE_RATIO = 1.8
_MOST_PAIRS = 3000


class Shifts:
    """For each pair of scenes, the move on the map that lays the second over the first."""

    def __init__(self, objects: Objects, metres: Floats, most: float) -> None:
        """`metres` is by scene: the (2, 2) matrix from map units to metres."""
        self._count = len(metres)
        whole = objects[~objects.cut]
        centres, sides = box_centres(whole.boxes), np.sqrt(box_area(whole.boxes))
        self.most = most / np.linalg.svd(metres, compute_uv=False).min()
        """The longest shift there can be, in map units."""
        points = shapely.points(centres)
        a, b = shapely.STRtree(points).query(points, "dwithin", self.most)
        alike = (whole.classes[a] == whole.classes[b]) & (
            np.abs(np.log(sides[a] / sides[b])) < np.log(_SIZE_RATIO)
        )
        a, b = (side[alike & (whole.view[a] < whole.view[b])] for side in (a, b))
        steps = centres[a] - centres[b]
        on_ground = np.einsum("ngm,nm->ng", metres[whole.view[a]], steps)
        near = np.hypot(*on_ground.T) <= most
        keys = (whole.view[a] * self._count + whole.view[b])[near]
        order = np.argsort(keys, kind="stable")
        steps, on_ground = steps[near][order], on_ground[near][order]
        self._keys, starts = np.unique(keys[order], return_index=True)
        spans = map(slice, starts, [*starts[1:], len(keys)])
        self._moves = np.array([*(_vote(steps[span], on_ground[span]) for span in spans), (0, 0)])

    def __call__(self, a: Ints, b: Ints) -> Floats:
        keys = np.minimum(a, b) * self._count + np.maximum(a, b)
        rows = np.where(np.isin(keys, self._keys), np.searchsorted(self._keys, keys), -1)
        return self._moves[rows] * np.where(a < b, 1, -1)[:, None]


def _vote(steps: Floats, on_ground: Floats) -> Floats:
    """The step that most pairs agree on; of equals, as in a regular grid of tanks, the shortest."""
    every = max(1, len(steps) // _MOST_PAIRS)
    steps, on_ground = steps[::every], on_ground[::every] @ [1, 1j]
    agree = np.abs(on_ground[:, None] - on_ground) <= _AGREE_METRES
    return np.median(steps[agree[np.lexsort((np.abs(on_ground), -agree.sum(1)))[0]]], axis=0)
