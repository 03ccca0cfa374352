"""From a sensor's numbers to 8 bits: one linear stretch a scene, for training and search alike."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

_CELL = 16
_TEXTURED = 0.3


@dataclass(frozen=True)
class Stretch:
    """By band, the values that become 0 and 255."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    def __call__(self, planes: NDArray) -> list[NDArray[np.uint8]]:
        result = []
        for plane, low, high in zip(planes, self.low, self.high, strict=True):
            if plane.dtype not in (np.uint16, np.int16):
                plane = np.nan_to_num(plane.astype(np.float32), copy=False).clip(
                    *sorted((low, high))
                )
            gain = 255 / (high - low)
            result.append(cv2.addWeighted(plane, gain, plane, 0, -low * gain, dtype=cv2.CV_8U))
        return result


def fit_stretch(patches: list[NDArray[np.float32]], scales: list[float]) -> Stretch:
    """From (band, row, column) patches of the scene, which are NaN where it is not valid."""
    bands = len(scales)
    values = np.concatenate([patch.reshape(bands, -1) for patch in patches], axis=1)
    values = values[:, np.isfinite(values).all(0)]
    if not values.size:
        return Stretch((0.0,) * bands, (1.0,) * bands)
    low: NDArray
    high: NDArray
    if step := _step_of_bytes(values):
        low, high = np.zeros(bands), np.full(bands, 255 * step)
    else:
        cells = textured_cells(patches)
        low, high = np.percentile(values, [0.5, 99.5], axis=1)
        if len(cells):
            low = np.percentile(cells.min((2, 3)), 3, axis=0)
            high = np.percentile(cells.max((2, 3)), 94, axis=0)
        low, high = low - 0.08 * (high - low), high + 0.08 * (high - low)
    high = np.where(high > low, high, low + np.maximum(1, np.abs(low)))
    upside_down = np.array(scales) < 0
    low, high = np.where(upside_down, high, low), np.where(upside_down, low, high)
    return Stretch(tuple(low.tolist()), tuple(high.tolist()))


def _step_of_bytes(values: NDArray[np.float32]) -> float | None:
    """If these are an 8-bit picture stored wider (× 257, ÷ 255, as it was), the size of a level."""
    levels = np.unique(values[:, :: max(1, values.shape[1] // 200_000)]).astype(float)
    if not 16 < len(levels) <= 256 or levels[0] < 0:
        return None
    top = round(levels[-1] / np.diff(levels).min())
    step = levels[-1] / top
    on_steps = np.abs(levels / step - np.round(levels / step)).max() < 0.01
    return step if on_steps and 100 < top <= 255 else None


def textured_cells(patches: list[NDArray[np.float32]]) -> NDArray[np.float32]:
    """(cell, band, row, column): the ground that has detail. Sea and cloud have next to none."""
    parts = []
    for patch in patches:
        bands, rows, columns = patch.shape[0], patch.shape[1] // _CELL, patch.shape[2] // _CELL
        whole = patch[:, : rows * _CELL, : columns * _CELL].reshape(
            bands, rows, _CELL, columns, _CELL
        )
        parts.append(whole.transpose(1, 3, 0, 2, 4).reshape(-1, bands, _CELL, _CELL))
    cells = np.concatenate(parts)
    cells = cells[np.isfinite(cells).all((1, 2, 3))]
    if len(cells) < 16:
        return cells[:0]
    grey = cells.mean(1)
    # The least of each quarter's median, so that the edge of a cloud or a coast is not detail.
    changes = np.abs(grey[:, 2:, 2:] - grey[:, :-2, :-2]).reshape(
        len(cells), 2, -1, 2, _CELL // 2 - 1
    )
    detail = np.median(changes, axis=(2, 4)).min((1, 2))
    return cells[detail >= _TEXTURED * np.percentile(detail, 98)]
