"""Draws one training crop from its plan: the warp, and the labels carried through it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from .architecture import MASK_REACH, MASK_SIDE
from .ground import LABELLED_CELL, Ground, Outline
from .markings import paint_marking
from .photometric import vary
from .sampler import CropPlan, Focus

CELL = 4
"""Pixels along one side of a cell of `Crop.taught`: the finest stride."""
_VISIBLE = 0.4  # an object cut to less than this share of its box is ignored
_SCALES, _ENLARGED_SCALE = (0.52, 1.5), 2.4
_SMALLEST = 9  # pixels; an object is not shrunk past this
_MARKINGS = 0.5  # a crop, on average
_Rect = tuple[int, int, int, int]


@dataclass(frozen=True)
class Layout:
    """Where a crop's objects and parts lie. It is two arrays, since it goes between processes."""

    boxes: NDArray[np.float64]
    tiles: NDArray[np.float64]
    """(part, value): see `Crop.tiles`."""

    def focus_at(self, x: float, y: float, size: float) -> Focus:
        """The place on the ground that this point of the crop shows."""
        tile = next(tile for tile in self.tiles if x < tile[0] and y < tile[1])
        x, y = (tile[3:].reshape(2, 3) @ (x, y, 1)).tolist()
        return Focus(int(tile[2]), x, y, size)


@dataclass
class Crop:
    pixels: NDArray[np.uint8]
    """(row, column, band)"""
    taught: NDArray[np.bool_]
    """(cell row, cell column, class): where a score is taught."""
    boxes: list[np.ndarray] = field(default_factory=list)
    classes: list[int] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    masks: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    """By object: a box near the true one, as a detector would give, and the mask over it."""
    tiles: list[tuple[float, ...]] = field(default_factory=list)
    """Each part's right and bottom, its ground, and the 2×3 matrix that leads back to that."""

    def layout(self) -> Layout:
        return Layout(np.reshape(self.boxes, (-1, 4)), np.array(self.tiles))


def draw_crop(
    grounds: Sequence[Ground], plan: CropPlan, with_masks: bool, markings: bool = False
) -> Crop:
    rng, side = np.random.default_rng(plan.seed), plan.side
    across = math.isqrt(len(plan.foci))
    seams = np.arange(1, across) + rng.uniform(-0.48, 0.48, (2, across - 1)) / across
    xs, ys = (
        [0, *own, side] for own in (seams * side / across // CELL * CELL).astype(int).tolist()
    )
    rects = [(x0, y0, x1, y1) for y0, y1 in pairwise(ys) for x0, x1 in pairwise(xs)]
    crop = Crop(
        np.zeros((side, side, grounds[0].pixels().shape[2]), np.uint8),
        np.zeros((side // CELL, side // CELL, len(grounds[0].taught)), bool),
    )
    for focus, rect in zip(plan.foci, rects, strict=True):
        ground = grounds[focus.ground]
        size = np.subtract(rect[2:], rect[:2])
        matrix = _choose_warp(ground, focus, size, rng)
        _draw_pixels(crop, ground, matrix, rect, rng)
        _draw_labels(
            crop, ground, matrix, rect, rng if with_masks and ground.teaches_masks else None
        )
        matrix[:, 2] += rect[:2]
        crop.tiles.append((*rect[2:], focus.ground, *cv2.invertAffineTransform(matrix).flat))
    for _ in range(rng.poisson(_MARKINGS) if markings else 0):
        paint_marking(crop.pixels, crop.boxes, rng)
    return crop


def _choose_scale(focus: Focus, size: np.ndarray, rng: np.random.Generator) -> float:
    least, most = _SCALES
    if focus.size:
        least = np.clip(_SMALLEST / focus.size, least, 1)
        # Now and then as large as a finer sensor would show it, if the tile has room.
        most = np.clip(size.min() / focus.size, 1, _ENLARGED_SCALE if rng.random() < 0.25 else most)
    return np.exp(rng.uniform(np.log(least), np.log(most)))


def _choose_warp(
    ground: Ground, focus: Focus, size: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The 2×3 matrix from the ground's pixels to the tile's."""
    native = rng.random() < 0.25  # no interpolation, as sharp as `detect` sees it
    scale = 1.0 if native else _choose_scale(focus, size, rng)
    angle = int(rng.integers(4)) * np.pi / 2
    if not native:
        # A box turned by any other angle no longer fits its object, unless there is an outline.
        centres = (ground.boxes[:, :2] + ground.boxes[:, 2:]) / 2
        near = np.flatnonzero(np.abs(centres - focus[1:3]).max(1, initial=0) < 2.3 * size.max())
        if all(ground.outlines[i] is not None for i in near):
            angle = rng.uniform(0, 2 * np.pi)
    cos, sin = np.cos(angle), np.sin(angle)
    linear = scale * np.array([[cos, -sin], [sin, cos]]) * (int(rng.choice([-1, 1])), 1)
    if not native:
        linear *= np.exp(rng.normal(0, 0.04, (2, 1)))
    room = np.maximum(size - 0.8 * scale * focus.size, 0.3 * size) * 0.45
    # Keep the tile mostly on the image; the little that falls off teaches blank collars.
    reach = np.minimum(0.3 * size.min() / scale, np.array(ground.shape[::-1]) / 2)
    centre = np.array(focus[1:3]) + np.linalg.solve(linear, rng.uniform(-room, room))
    centre = centre.clip(reach, np.array(ground.shape[::-1]) - reach)
    return np.column_stack([linear, (size / 2 - linear @ centre).round()])


def _warp(image: np.ndarray, matrix: np.ndarray, size: Sequence[int], method: int) -> np.ndarray:
    # OpenCV puts a pixel's centre at whole numbers and takes sides below 32,768; we put its corner
    # there, so shift by half a pixel, and pass only the part that is needed.
    corners = np.array([[0, 0, 1], [size[0], 0, 1], [0, size[1], 1], [*size, 1]])
    reached = corners @ cv2.invertAffineTransform(matrix).T
    last = np.array(image.shape[1::-1]) - 1
    x0, y0 = (reached.min(0) - 2).clip(0, last).astype(int)
    x1, y1 = (reached.max(0) + 2).clip(0, last).astype(int) + 1
    shifted = np.column_stack([matrix[:, :2], matrix @ (x0 + 0.5, y0 + 0.5, 1) - 0.5])
    warped = cv2.warpAffine(image[y0:y1, x0:x1], shifted, tuple(size), flags=method)
    return warped.reshape(size[1], size[0], -1)


def _draw_pixels(
    crop: Crop, ground: Ground, matrix: np.ndarray, rect: _Rect, rng: np.random.Generator
) -> None:
    x0, y0, x1, y1 = rect
    pixels = _warp(ground.pixels(), matrix, (x1 - x0, y1 - y0), cv2.INTER_LINEAR)
    crop.pixels[y0:y1, x0:x1] = vary(pixels, rng)
    taught = crop.taught[y0 // CELL : y1 // CELL, x0 // CELL : x1 // CELL]
    taught[:] = ground.taught
    if ground.labelled is not None:
        cells = matrix * (LABELLED_CELL, LABELLED_CELL, 1) / CELL
        taught &= _warp(ground.labelled, cells, taught.shape[1::-1], cv2.INTER_NEAREST) > 0


def _moved(boxes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 @ matrix[:, :2].T + matrix[:, 2]
    half = (boxes[:, 2:] - boxes[:, :2]) / 2 @ np.abs(matrix[:, :2]).T
    return np.concatenate([centres - half, centres + half], 1)


def _fill(
    outline: Outline, origin: np.ndarray, scale: np.ndarray, size: Sequence[int]
) -> np.ndarray:
    canvas = np.zeros((size[1], size[0]), np.uint8)
    rings = [(((ring - origin) * scale - 0.5) * 16).round().astype(np.int32) for ring in outline]
    return cv2.fillPoly(canvas, rings, (255,), shift=4)


def _draw_labels(
    crop: Crop, ground: Ground, matrix: np.ndarray, rect: _Rect, rng: np.random.Generator | None
) -> None:
    """Add the tile's objects to the crop, with their masks if there is an `rng` to jitter them."""
    origin, size = np.array(rect[:2]), np.subtract(rect[2:], rect[:2])
    limit, offset = np.tile(size, 2), np.tile(origin, 2)

    def ignore(box: np.ndarray, classes: slice | int) -> None:
        x0, y0 = ((box[:2] + origin) // CELL).astype(int)
        x1, y1 = np.ceil((box[2:] + origin) / CELL).astype(int)
        crop.taught[y0:y1, x0:x1, classes] = False

    ignored = _moved(ground.ignored, matrix).clip(0, limit)
    for box in ignored[(ignored[:, 2:] > ignored[:, :2]).all(1)]:
        ignore(box, slice(None))

    moved, first = _moved(ground.boxes, matrix), len(crop.boxes)
    for i in np.flatnonzero((moved[:, :2] < size).all(1) & (moved[:, 2:] > 0).all(1)):
        whole, outline = moved[i], ground.outlines[i]
        if outline is not None:
            outline = [ring @ matrix[:, :2].T + matrix[:, 2] for ring in outline]
            points = np.concatenate(outline)
            whole = np.concatenate([points.min(0), points.max(0)])
        box = whole.clip(0, limit)
        if outline is not None and (box != whole).any():
            x, y, w, h = cv2.boundingRect(_fill(outline, np.zeros(2), np.ones(2), size.tolist()))
            box = np.array([x, y, x + w, y + h], float)
        sides = box[2:] - box[:2]
        needed = _VISIBLE * min((whole[2:] - whole[:2]).prod(), 0.3 * crop.pixels.shape[0] ** 2)
        if sides.min() < 2 or sides.prod() < needed:
            ignore(box, int(ground.classes[i]))
            continue
        if outline is not None and rng is not None:
            seen = box + np.tile(sides, 2) * rng.normal(0, 0.035, 4)
            span = (seen[2:] - seen[:2]) * MASK_REACH
            corner, fine = (seen[:2] + seen[2:] - span) / 2, 4 * MASK_SIDE
            mask = _fill(outline, corner, fine / span, (fine, fine))
            mask = cv2.resize(mask, (MASK_SIDE, MASK_SIDE), interpolation=cv2.INTER_AREA)
            crop.masks[len(crop.boxes)] = (seen + offset, mask)
        crop.boxes.append(box + offset)
        crop.classes.append(int(ground.classes[i]))
    # Without this, one crop of a tank farm would outweigh a whole batch of bridges.
    count = len(crop.boxes) - first
    crop.weights += [min(1.0, (12 / max(count, 1)) ** 0.25)] * count
