"""A scene with every decision made: bands, validity, stretch, grid and the ground to search."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window

from mrff_geo_models.card import Inputs

from ..errors import OptionError
from ..geometry import Floats, apply
from .areas import Area
from .bands import choose_bands
from .grid import Grid, choose_grid
from .header import Header
from .raster import Dataset, gdal, open_raster
from .stretch import Stretch, fit_stretch, textured_cells
from .validity import Validity, is_transparency, read_validity

_PATCH, _PATCHES_A_SIDE = 128, 10
_ENOUGH_CELLS = 1000


@dataclass(frozen=True)
class Reading:
    """The user's say in how scenes are read."""

    bands: Sequence[int] | None = None
    resolution: float | None = None
    aoi: Area | None = None
    exclude: Area | None = None

    def __post_init__(self) -> None:
        if self.resolution is not None and not 0 < self.resolution < 1e6:
            raise OptionError(
                f"--resolution {self.resolution} is no pixel size; give metres above 0."
            )

    def misses(self, header: Header) -> bool:
        """Whether the area of interest lies wholly off this scene."""
        return self.aoi is not None and self.aoi.on(header).area == 0


@dataclass(frozen=True)
class Scene:
    """A small picklable value, from which any process reads the same pixels."""

    header: Header
    bands: tuple[int, ...]
    validity: Validity
    false_alpha: bool
    stretch: Stretch | None
    grid: Grid
    resolution: float | None
    """Metres per file pixel: what the user stated, or else what the file says."""
    area: Any = None
    """The ground to search, in working pixels. None means all of it."""

    @property
    def palette(self) -> bool:
        return self.header.roles[self.bands[0] - 1] == "palette"

    def to_file(self, xy: Floats) -> Floats:
        return apply(self.grid.to_file, xy)

    def from_file(self, xy: Floats) -> Floats:
        return apply(~self.grid.to_file, xy)

    def to_map(self, xy: Floats) -> Floats:
        return self.header.placement.to_map(self.to_file(xy))

    def describe(self) -> str:
        """What was decided, in a line."""
        rows, columns = self.header.shape
        size = f"{self.resolution:.3g} m pixels" if self.resolution else "pixel size unknown"
        if self.grid.resolution and self.grid.resolution != self.resolution:
            size += f", resampled to {self.grid.resolution:.3g} m"
        elif np.abs(self.grid.steps).tolist() != [1, 1]:
            size += f", resampled to {self.grid.columns:,} × {self.grid.rows:,}"
        bands = "bands " + ",".join(map(str, self.bands))
        if len(set(self.bands)) == 1:
            bands = f"band {self.bands[0]} as {'a palette' if self.palette else 'grey'}"
        remarks = [
            f"{columns:,} × {rows:,}",
            size,
            bands,
            "the band tagged alpha is imagery, not a mask" * self.false_alpha,
            f"{self.header.dtype} stretched to 8 bits" * bool(self.stretch),
            self.header.placement.remark,
        ]
        return f"{self.header.name}: " + "; ".join(filter(None, remarks))


def _patches(bounds: Sequence[float], a_side: int) -> Iterator[Window]:
    """Windows spread evenly over the bounds, top down; all of it, if it is small."""
    x0, y0, x1, y1 = (*np.floor(bounds[:2]).astype(int), *np.ceil(bounds[2:]).astype(int))

    def spans(start: int, end: int) -> list[tuple[int, int]]:
        if end - start <= a_side * _PATCH:
            return [(start, end - start)]
        return [(at, _PATCH) for at in np.linspace(start, end - _PATCH, a_side).astype(int)]

    for y, height in spans(y0, y1):
        for x, width in spans(x0, x1):
            yield Window(x, y, width, height)


def settle_alpha(header: Header, bounds: Sequence[float] | None = None) -> Header:
    """The header, with a band that is only tagged alpha counted as imagery."""
    if "alpha" not in header.roles:
        return header
    index = header.roles.index("alpha")
    with gdal(header.path), open_raster(header.source) as dataset:
        windows = _patches(bounds or header.frame.bounds, 5)
        samples = np.concatenate([dataset.read(index + 1, window=w).ravel() for w in windows])
    if len(header.roles) > 1 and is_transparency(samples):
        return header
    return replace(header, roles=(*header.roles[:index], "-", *header.roles[index + 1 :]))


def _sample(
    dataset: Dataset, bands: Sequence[int], validity: Validity, bounds: Sequence[float]
) -> list[NDArray[np.float32]]:
    for a_side in (_PATCHES_A_SIDE, 3 * _PATCHES_A_SIDE):  # the second if there is little land
        patches: list[NDArray[np.float32]] = []
        for window in _patches(bounds, a_side):
            planes = dataset.read(list(bands), window=window)
            valid = validity.read(dataset, planes, window)
            valid = planes.any(0) & (True if valid is None else valid)
            if valid.any() or not patches:
                patches.append(np.where(valid, planes, np.nan).astype(np.float32))
        if (
            len(textured_cells(patches)) > _ENOUGH_CELLS
            or max(bounds[2] - bounds[0], bounds[3] - bounds[1]) <= a_side * _PATCH
        ):
            break
    return patches


def open_scene(header: Header, inputs: Inputs, reading: Reading) -> Scene:
    """Decide how a model with these inputs is to see the scene."""
    resolution = reading.resolution or header.resolution
    grid = choose_grid(header.name, header.shape, header.pixel, resolution, inputs)
    area = reading.aoi.on(header) if reading.aoi else None
    if reading.exclude:
        area = (header.frame if area is None else area).difference(reading.exclude.on(header))
    bounds = header.frame.bounds if area is None else (0, 0, 1, 1) if area.is_empty else area.bounds

    settled = settle_alpha(header, bounds)
    bands = choose_bands(header.name, settled.roles, header.dtype, inputs, reading.bands)
    with gdal(header.path), open_raster(header.source) as dataset:
        validity, stretch = read_validity(dataset, list(settled.roles)), None
        if header.dtype != "uint8" and settled.roles[bands[0] - 1] != "palette":
            scales = [dataset.scales[band - 1] for band in bands]
            stretch = fit_stretch(_sample(dataset, bands, validity, bounds), scales)
    scene = Scene(header, bands, validity, settled != header, stretch, grid, resolution)
    return scene if area is None else replace(scene, area=shapely.transform(area, scene.from_file))
