"""Where a scene's pixels lie on the map."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import GCPTransformer, RPCTransformer

from .. import crs as systems
from ..errors import SceneError
from ..geometry import Floats, apply
from .raster import Dataset, gdal

_AS_QGIS_SHOWS_IT = Affine.scale(1, -1)


@dataclass(frozen=True)
class Placement:
    """Pixels are (column, row) from the file's top left corner; the map is the file's own CRS."""

    crs: str | None
    transform: Affine | None = None
    gcps: tuple[tuple[float, float, float, float], ...] = ()
    """(row, column, x, y)"""
    rpcs: dict[str, Any] | None = None
    height: float = 0.0
    dem: str | None = None

    @property
    def georeferenced(self) -> bool:
        return self.crs is not None or self.transform != _AS_QGIS_SHOWS_IT

    @property
    def remark(self) -> str:
        """What a user should know about how the results are placed."""
        if self.rpcs:
            return "placed by RPCs " + (
                "on the DEM" if self.dem else f"at a height of {self.height:g} m"
            )
        if self.gcps:
            return f"placed by {len(self.gcps)} GCPs"
        if not self.georeferenced:
            return "no georeference, so results are in pixels and overlay the image in QGIS"
        return "" if self.crs else "no CRS, so results are in the file's own coordinates"

    def to_map(self, pixels: Floats) -> Floats:
        if self.transform is not None or not len(pixels):
            return apply(self.transform or Affine.identity(), pixels)
        with self._transformer() as transformer:
            x, y = transformer.xy(pixels[:, 1], pixels[:, 0], self._heights(pixels), offset="ul")
        if not np.isfinite(x).all():
            raise SceneError(
                "Part of the scene cannot be placed; give a --dem that covers all of it."
            )
        return np.column_stack([systems.unwrapped(x, self.rpcs["long_off"]) if self.rpcs else x, y])

    def to_pixels(self, xy: Floats) -> Floats:
        if self.transform is not None or not len(xy):
            return apply(~(self.transform or Affine.identity()), xy)
        with self._transformer() as transformer:
            rows, columns = transformer.rowcol(
                xy[:, 0], xy[:, 1], self._heights(xy), op=np.positive
            )
        return np.column_stack([columns, rows])

    def _heights(self, points: Floats) -> Floats:
        return np.full(len(points), 0.0 if self.dem else self.height)

    @contextmanager
    def _transformer(self) -> Iterator[Any]:
        with gdal(self.dem or "the scene's georeference"):
            if self.rpcs:
                options = {"RPC_DEM": self.dem} if self.dem else {}
                transformer = RPCTransformer(
                    RPC(**self.rpcs), RPC_PIXEL_ERROR_THRESHOLD=0.01, **options
                )
            else:
                transformer = GCPTransformer([GroundControlPoint(*point) for point in self.gcps])
            with transformer:
                yield transformer


def read_placement(dataset: Dataset, height: float | None, dem: str | None) -> Placement:
    transform = dataset.transform
    if not transform.is_identity and not transform.is_degenerate:
        return Placement(_wkt(dataset.crs), transform)
    points, crs = dataset.gcps
    if dataset.rpcs:
        height = dataset.rpcs.height_off if height is None else height
        return Placement(systems.WGS84, rpcs=dataset.rpcs.to_dict(), height=height, dem=dem)
    if len(points) >= 3:
        x = np.array([point.x for point in points])
        x = systems.unwrapped(x, x[0]) if crs and crs.is_geographic else x
        gcps = tuple((p.row, p.col, float(px), p.y) for p, px in zip(points, x, strict=True))
        return Placement(_wkt(crs), gcps=gcps)
    return Placement(None, _AS_QGIS_SHOWS_IT)


def _wkt(crs: Any) -> str | None:
    if not crs:
        return None
    wkt = crs.to_wkt()
    # GDAL answers with a nameless local system when it cannot look up the file's EPSG code.
    if wkt.startswith("LOCAL_CS"):
        for variable in ("PROJ_DATA", "PROJ_LIB"):
            if variable in os.environ and not _proj_works():
                raise SceneError(
                    f"{variable} points at a PROJ database that GDAL cannot use "
                    f"({os.environ[variable]}); unset {variable} and run again."
                )
    return wkt


def _proj_works() -> bool:
    from rasterio.crs import CRS
    from rasterio.errors import CRSError

    try:
        return bool(CRS.from_epsg(32633))
    except CRSError:
        return False
