"""Anchor sizes by k-means under the distance 1 − IoU (the paper's Table 3)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .ground import Ground

_SAMPLE = 4000


def kmeans(sizes: NDArray[np.floating], count: int) -> NDArray[np.float32]:
    """`count` centres of (box, [width, height]) sizes, smallest first."""
    by_area = sizes[sizes.prod(1).argsort()]
    centres = by_area[((np.arange(count) + 0.5) / count * len(sizes)).astype(int)].copy()
    nearest = np.full(len(sizes), -1)
    for _ in range(100):
        shared = np.minimum(sizes[:, None], centres).prod(2)
        chosen = (shared / (sizes.prod(1)[:, None] + centres.prod(1) - shared)).argmax(1)
        if (chosen == nearest).all():
            break
        nearest = chosen
        for k in np.unique(nearest):
            centres[k] = sizes[nearest == k].mean(0)
    return centres[centres.prod(1).argsort()].astype(np.float32)


def fit_anchors(grounds: Sequence[Ground], count: int, seed: int) -> NDArray[np.float32]:
    """Anchors for the labels as training shows them: turned, rescaled, rare classes favoured."""
    rng = np.random.default_rng(seed)
    boxes = np.concatenate([ground.boxes for ground in grounds])
    classes = np.concatenate([ground.classes for ground in grounds])
    weights = np.bincount(classes)[classes] ** -0.6
    drawn = rng.choice(boxes, _SAMPLE, p=weights / weights.sum())
    sizes = rng.permuted(drawn[:, 2:] - drawn[:, :2], axis=1)
    return kmeans(sizes * np.exp(rng.uniform(-0.4, 0.35, (_SAMPLE, 1))), count)
