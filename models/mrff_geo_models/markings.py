"""Paints road and runway markings on a crop. They pass for small aircraft, and are rare in data."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

_SHAPES = (
    [[(-1, 0), (1, 0)], [(0, -1), (0, 1)]],  # a closed taxiway
    [[(-1, -0.55), (1, 0.55)], [(-1, 0.55), (1, -0.55)]],
    [[(-1, 0), (1, 0)]],  # a lane's dash
    [[(-1, 0), (1, 0)], [(1, -0.6), (1, 0.6)]],  # a stand
    [[(-1, 0), (1, 0)], [(0.5, -0.3), (1, 0)], [(0.5, 0.3), (1, 0)]],  # an arrow
    [[(-0.5, -1), (0.5, 0)], [(-0.5, 1), (0.5, 0)]],  # a chevron
)
"""Strokes, each from one (x, y) to another."""
_SIZES = (16, 60)  # pixels; a smaller aircraft is itself no more than a cross
_PAINTS = np.array([(245, 245, 240), (245, 245, 240), (240, 215, 110)])
_TRIES = 6


def paint_marking(
    pixels: NDArray[np.uint8], boxes: Sequence[np.ndarray], rng: np.random.Generator
) -> None:
    """Paint one on (row, column, band) pixels, on plain ground that none of the boxes touches."""
    size = np.exp(rng.uniform(*np.log(_SIZES)))
    side, objects = int(1.3 * size), np.reshape(boxes, (-1, 4))
    places = [
        pixels[y : y + side, x : x + side]
        for x, y in rng.integers(max(1, len(pixels) - side), size=(_TRIES, 2)).tolist()
        if not ((objects[:, 2:] > (x, y)) & (objects[:, :2] < (x + side, y + side))).all(1).any()
    ]
    if not places:
        return
    place = min(places, key=np.std)
    turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), size / 2)[:, :2]
    strokes = np.array(_SHAPES[rng.integers(len(_SHAPES))]) @ turn + side / 2
    width = max(1, round(size * rng.uniform(0.03, 0.15)))
    drawn = np.zeros(place.shape[:2], np.float32)
    cv2.polylines(drawn, list(strokes.round().astype(np.int32)), False, (1,), width)
    cover = cv2.GaussianBlur(drawn, (5, 5), rng.uniform(0.5, 1))[..., None] * rng.uniform(0.4, 1)
    place[:] = place + cover * (np.resize(rng.choice(_PAINTS), place.shape[2]) - place)
