"""Reads rectangles of a scene's working grid as uint8."""

from contextlib import ExitStack
from types import TracebackType
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from rasterio.enums import Resampling
from rasterio.windows import Window

from . import vrt
from .raster import gdal, open_raster
from .scene import Scene

_CHUNK_BYTES = 4 * 2**20


class Rect(NamedTuple):
    x0: int
    y0: int
    x1: int
    y1: int


class Pixels(NamedTuple):
    image: NDArray[np.uint8]
    """(row, column, band), zero where there is no imagery."""
    state: NDArray[np.uint8] | None
    """By pixel: IMAGERY, BLACK or EMPTY. None if it is all imagery."""


EMPTY, BLACK, IMAGERY = 0, 1, 2
"""BLACK is zero in every band and not declared empty: a collar, or else deep shadow."""


class SceneReader:
    """For one thread. Going down a column of rectangles decodes their shared rows only once."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self._last: tuple[Rect, Pixels] | None = None
        header, self._bands = scene.header, list(scene.bands)
        shrink = np.abs(scene.grid.steps)
        self._resampling = Resampling.bilinear if shrink.min() >= 1.5 else Resampling.cubic
        with gdal(header.path), ExitStack() as stack:
            self._file = self._imagery = stack.enter_context(open_raster(header.source))
            if scene.palette or (scene.false_alpha and (shrink != 1).any()):
                text = vrt.detached(self._file, header.source, scene.bands, scene.palette)
                self._imagery = stack.enter_context(open_raster(text))
                self._bands = list(self._imagery.indexes)
            self.close = stack.pop_all().close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: object, trace: TracebackType | None) -> None:
        self.close()

    def read(self, rect: Rect) -> Pixels:
        shape = (rect.y1 - rect.y0, rect.x1 - rect.x0)
        image = np.empty((*shape, len(self._bands)), np.uint8)
        states: list[tuple[slice, NDArray[np.uint8] | None]] = []
        y = rect.y0
        if self._last is not None:
            (last, kept), self._last = self._last, None
            if last[::2] == rect[::2] and last.y0 <= y < last.y1 <= rect.y1:
                rows, y = slice(rect.y0 - last.y0, None), last.y1
                image[: y - rect.y0] = kept.image[rows]
                states.append(
                    (slice(y - rect.y0), None if kept.state is None else kept.state[rows])
                )
            del kept
        # Chunks fit in GDAL's cache, so that no band makes it decode the file's blocks again.
        row_bytes = (
            shape[1] * len(self.scene.header.roles) * np.dtype(self.scene.header.dtype).itemsize
        )
        step = max(1, int(_CHUNK_BYTES / row_bytes / max(1, self.scene.grid.file_pixels)))
        with gdal(self.scene.header.path):
            for top in range(y, rect.y1, step):
                chunk = rect._replace(y0=top, y1=min(top + step, rect.y1))
                rows = slice(chunk.y0 - rect.y0, chunk.y1 - rect.y0)
                states.append((rows, self._read_into(image[rows], chunk)))
        state = None
        if any(part is not None for _, part in states):
            state = np.empty(shape, np.uint8)
            for rows, part in states:
                state[rows] = IMAGERY if part is None else part
        self._last = rect, Pixels(image, state)
        return self._last[1]

    def _read_into(self, image: NDArray[np.uint8], rect: Rect) -> NDArray[np.uint8] | None:
        scene, grid = self.scene, self.scene.grid
        corners = scene.to_file(np.reshape(rect, (2, 2))).clip(0, scene.header.shape[::-1])
        window = Window(*corners.min(0), *np.ptp(corners, axis=0))
        shape = image.shape[1::-1] if grid.swapped else image.shape[:2]
        planes = self._imagery.read(
            self._bands,
            window=window,
            out_shape=(len(self._bands), *shape),
            resampling=self._resampling,
        )
        valid = scene.validity.read(self._file, planes, window)

        def turned(plane: NDArray) -> NDArray:
            plane = plane[:: int(np.sign(grid.steps[1])), :: int(np.sign(grid.steps[0]))]
            return plane.T if grid.swapped else plane

        cv2.merge([turned(p) for p in (scene.stretch(planes) if scene.stretch else planes)], image)
        if valid is None and not _has_black_patch(planes):
            return None
        state = np.add(planes.any(0), BLACK, dtype=np.uint8)
        if valid is not None:
            state *= valid
        state = np.ascontiguousarray(turned(state))
        image *= (state == IMAGERY)[..., None]
        return state


def _has_black_patch(planes: NDArray) -> bool:
    """A quick look that passes over the lone black pixels of a shadow."""
    black = np.logical_and.reduce(planes[:, ::4, ::4] == 0)
    return bool(
        (black[:, 1:] & black[:, :-1]).any() or (black[1:] & black[:-1]).any() or black.all()
    )
