"""How far apart overlapping scenes lie, judged from the objects that both of them show."""

from collections import defaultdict

import numpy as np
import shapely

from ..detections import Objects
from ..geometry import Floats, Ints, box_area, box_centres, run_starts

_AGREE_METRES = 2.5
_SIZE_RATIO = 1.8
_MOST_PAIRS = 3000


class Shifts:
    """For each pair of scenes, the move on the map that lays the second over the first.

    Two scenes that each lie within the limit of a third may be twice as far from each other, so
    the way round through a third scene is tried too.
    """

    def __init__(self, objects: Objects, metres: Floats, limit: float) -> None:
        """`metres` is by scene: the (2, 2) matrix from map units to metres, as `limit` is."""
        self._count = len(metres)
        steps = _steps(objects[~objects.cut], metres, 2 * limit)
        moves = {pair: _vote(own, own[np.abs(own) <= limit]) for pair, own in steps.items()}
        around: dict[int, dict[int, complex]] = defaultdict(dict)
        for (a, b), move in moves.items():
            around[a][b], around[b][a] = move, -move
        for (a, b), own in steps.items():
            ways = [around[a][c] + around[c][b] for c in around[a].keys() & around[b].keys()]
            moves[a, b] = _vote(own, np.array([moves[a, b], *ways]))

        self._keys = np.array([a * self._count + b for a, b in moves], np.int64)
        on_map = (np.linalg.solve(metres[a], [m.real, m.imag]) for (a, _), m in moves.items())
        self._moves = np.array([*on_map, (0, 0)])
        self.most = float(np.abs(self._moves).max())
        """The longest shift along either axis, in map units."""

    def __call__(self, a: Ints, b: Ints) -> Floats:
        keys = np.minimum(a, b) * self._count + np.maximum(a, b)
        rows = np.where(np.isin(keys, self._keys), np.searchsorted(self._keys, keys), -1)
        return self._moves[rows] * np.where(a < b, 1, -1)[:, None]


def _steps(whole: Objects, metres: Floats, reach: float) -> dict[tuple[int, int], np.ndarray]:
    """By pair of scenes, in order: the steps between like objects, as metres east + north × i."""
    centres, sides = box_centres(whole.boxes), np.sqrt(box_area(whole.boxes))
    points, least = shapely.points(centres), np.linalg.svd(metres, compute_uv=False).min()
    a, b = shapely.STRtree(points).query(points, "dwithin", reach / least)
    alike = whole.classes[a] == whole.classes[b]
    alike &= np.abs(np.log(sides[a] / sides[b])) < np.log(_SIZE_RATIO)
    a, b = (side[alike & (whole.view[a] < whole.view[b])] for side in (a, b))
    keys = whole.view[a] * len(metres) + whole.view[b]
    order = np.argsort(keys, kind="stable")
    steps = np.einsum("ngm,nm->ng", metres[whole.view[a]], centres[a] - centres[b]) @ [1, 1j]
    starts = run_starts(keys[order])
    pairs = (divmod(key, len(metres)) for key in keys[order][starts].tolist())
    parts = np.split(steps[order], starts)[1:]
    return {
        pair: own[:: 1 + len(own) // _MOST_PAIRS] for pair, own in zip(pairs, parts, strict=True)
    }


def _vote(steps: np.ndarray, candidates: np.ndarray) -> complex:
    """The candidate that most steps agree with; of equals, as in a grid of tanks, the shortest."""
    agree = np.abs(candidates[:, None] - steps) <= _AGREE_METRES
    if not agree.any():
        return 0j
    return complex(steps[agree[np.lexsort((np.abs(candidates), -agree.sum(1)))[0]]].mean())
