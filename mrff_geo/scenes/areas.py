"""The ground that the user wants searched (--aoi), and the ground to leave out (--exclude)."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import rasterio.features
import rasterio.windows
import shapely
from affine import Affine

from .. import crs as systems
from .. import vectors
from ..errors import OptionError, VectorError
from ..geometry import Shapes, repaired
from ..paths import file_name, redact
from . import header as rasters
from .header import Header
from .raster import gdal, open_raster

AreaLike = Any
"""A file's path, a GeoDataFrame, a shapely polygon, or a box as four numbers or their text."""

_MASK_BLOCK = 4096


@dataclass(frozen=True)
class Area:
    shapes: Shapes
    crs: str | None
    """None means the coordinates of whichever scene it is laid on."""
    maybe_degrees: bool = False
    """Bare numbers that could be longitudes and latitudes."""

    def on(self, header: Header) -> Any:
        """The part that lies on a scene, in the file's pixels."""
        own = header.placement.crs
        if (
            self.crs
            and not own
            and not header.placement.georeferenced
            and not self._on_pixels(header)
        ):
            raise OptionError(f"{header.name} has no georeference, so give the area in its pixels.")
        if self.crs and own and not systems.convertible(self.crs, own):
            raise OptionError(
                f"The area's CRS cannot be converted to that of {header.name}; reproject it."
            )
        part = header.area_in_pixels(self.shapes, self.crs)
        if part.is_empty and self.maybe_degrees and systems.convertible(own, systems.WGS84):
            return header.area_in_pixels(self.shapes, systems.WGS84)
        return part

    def _on_pixels(self, header: Header) -> bool:
        return bool(shapely.intersects(self.shapes, header.footprint(None)).any())


def polygons_of(mask: np.ndarray, transform: Affine) -> list[Any]:
    """The true parts of a raster as polygons."""
    # GDAL is slow over blank pixels too, and no other thread runs meanwhile.
    rows, columns = (np.flatnonzero(mask.any(axis)).tolist() for axis in (1, 0))
    if not rows:
        return []
    mask = mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    place = transform * Affine.translation(columns[0], rows[0])
    found = rasterio.features.shapes(mask.view(np.uint8), mask, transform=place)
    return [shapely.geometry.shape(shape) for shape, _ in found]


def read_area(source: AreaLike | None) -> Area | None:
    if source is None:
        return None
    if isinstance(source, shapely.Geometry):
        return _bare(source)
    if (
        isinstance(source, str)
        and source.count(",") >= 3
        and not os.path.exists(vectors.split_layer(source)[0])
    ):
        return _box(source.split(",", 4))
    if isinstance(source, list | tuple | np.ndarray):
        return _box(list(source))
    if isinstance(source, str | os.PathLike) and file_name(os.fspath(source)).lower().endswith(
        rasters.SUFFIXES
    ):
        return _raster_mask(os.fspath(source))
    frame = vectors.read_vectors(
        source.to_frame("geometry") if source.__class__.__name__ == "GeoSeries" else source
    )
    shapes = np.asarray(frame.geometry)
    if len(shapes) and not shapely.area(shapes).any():
        raise VectorError(
            "An area must be polygons, and this layer has none; buffer its points or lines."
        )
    return Area(shapes, vectors.crs_of(frame))


def _bare(shape: Any) -> Area:
    return Area(
        repaired(np.array([shape])), None, bool((np.abs(shape.bounds) <= (360, 90) * 2).all())
    )


def _box(parts: Sequence[Any]) -> Area:
    x0 = y0 = x1 = y1 = np.nan
    with suppress(ValueError, RuntimeError):
        crs = systems.parse(str(parts[4]).strip()).to_wkt() if len(parts) > 4 else None
        x0, y0, x1, y1 = map(float, parts[:4])
    if x0 > 0 > x1 >= -180 and x0 <= 180:
        x1 += 360
    if not (x0 < x1 and y0 < y1 and np.isfinite([x0, y0, x1, y1]).all()):
        raise OptionError(
            f"{','.join(map(str, parts))} is not a box; give west,south,east,north, and "
            "a CRS after "
            "them if you like, as in 18.6,54.3,18.8,54.4,EPSG:4326."
        )
    box = shapely.box(x0, y0, x1, y1)
    return Area(np.array([box]), crs) if crs else _bare(box)


def _raster_mask(path: str) -> Area:
    """Where the first band is neither zero nor nodata."""
    placement, found = rasters.read_header(path).placement, []
    with gdal(path), open_raster(path) as dataset:
        whole = rasterio.windows.Window(0, 0, dataset.width, dataset.height)
        for window in rasterio.windows.subdivide(whole, _MASK_BLOCK, _MASK_BLOCK):
            mask = np.nan_to_num(dataset.read(1, window=window, masked=True).filled(0)) != 0
            found += polygons_of(mask, Affine.translation(window.col_off, window.row_off))
    return Area(
        repaired(shapely.transform(np.array(found, object), placement.to_map)), placement.crs
    )


def describe_area(source: AreaLike | None) -> str | None:
    """For the record of a run."""
    if isinstance(source, str | os.PathLike | list | tuple):
        return redact(str(source))
    return None if source is None else type(source).__name__
