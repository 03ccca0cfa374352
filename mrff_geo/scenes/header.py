"""What a raster says about itself, before any model or option is applied."""

import os
import re
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from rasterio.windows import Window

from .. import crs as systems
from ..errors import SceneError
from ..geometry import Floats, mapped_area
from ..paths import PathLike, file_name, is_remote, redact
from .bands import band_roles
from .placement import Placement, read_placement
from .raster import Dataset, gdal, open_raster

SUFFIXES = (
    ".tif",
    ".tiff",
    ".jp2",
    ".jpg",
    ".jpeg",
    ".png",
    ".ntf",
    ".nitf",
    ".vrt",
    ".img",
    ".webp",
    ".bmp",
)
MOST_SIDE = 20_000_000
MOST_PIXELS = 10**13
_MOST_BLOCK_BYTES = 2**32
_IN_ORDER = ("JPEG", "PNG", "GIF", "WEBP")
_DATE = re.compile(r"(\d{4})[-:]?(\d\d)[-:]?(\d\d)")


@dataclass(frozen=True)
class Header:
    source: str
    """What GDAL opens. It may hold a secret: show `path` or `name`."""
    path: str
    name: str
    shape: tuple[int, int]
    dtype: str
    roles: tuple[str, ...]
    placement: Placement
    striped: bool
    in_order: bool
    """The file can only be decoded from the top down."""
    acquired: str | None
    version: str
    """Changes when the file does."""

    @cached_property
    def centre(self) -> Floats:
        return self.placement.to_map(np.array([self.shape[::-1]]) / 2)[0]

    @cached_property
    def _pixel(self) -> tuple[Floats, bool]:
        corners = self.placement.to_map(np.array(self.shape[::-1]) / 2 + [[0, 0], [16, 0], [0, 16]])
        on_map = (corners[1:] - corners[0]).T / 16
        on_ground = systems.metres_per_unit(self.placement.crs, corners[:1])[0] @ on_map
        known = bool(np.isfinite(on_ground).all() and np.linalg.det(on_ground))
        return on_ground if known else on_map, known

    @property
    def pixel(self) -> Floats:
        """At the centre, the matrix from a step of one pixel to a step east and north."""
        return self._pixel[0]

    @property
    def resolution(self) -> float | None:
        """Metres per pixel on the ground, where the file says."""
        return float(np.sqrt(np.linalg.norm(self.pixel, axis=0).prod())) if self._pixel[1] else None

    @property
    def frame(self) -> Any:
        """The file's extent in its pixels."""
        return shapely.box(0, 0, *self.shape[::-1])

    def footprint(self, crs: str | None) -> Any:
        """The file's extent in a CRS, or None if it cannot be drawn there."""
        if not systems.convertible(self.placement.crs, crs) and self.placement.crs and crs:
            return None
        near = systems.converter(self.placement.crs, crs)(self.centre[None])[0, 0]
        convert = systems.converter(self.placement.crs, crs, near)
        ring = convert(
            self.placement.to_map(
                shapely.get_coordinates(self.frame.segmentize(max(self.shape) / 16))
            )
        )
        return shapely.make_valid(shapely.polygons(ring)) if np.isfinite(ring).all() else None

    def from_map(self, crs: str | None) -> Any:
        """The mapping from a CRS to the file's pixels."""
        convert = systems.converter(crs, self.placement.crs, self.centre[0])
        return lambda xy: self.placement.to_pixels(convert(xy))

    def footprints(self, crs: str | None) -> list[Any]:
        """The footprint and, if it crosses 180°, its copies a turn to either side."""
        shape = self.footprint(crs)
        if shape is None:
            return []
        if crs and systems.parse(crs).is_geographic and np.abs(shape.bounds[::2]).max() > 180:
            return [shapely.affinity.translate(shape, turn) for turn in (0, -360, 360)]
        return [shape]

    def area_in_pixels(self, shapes: Any, crs: str | None) -> Any:
        """The part of some polygons that lies on the scene, in the file's pixels."""
        parts = []
        for footprint in self.footprints(crs):
            # Far-off points may not exist in the scene's CRS, so cut them away first.
            near = footprint.buffer(0.02 * np.sqrt(footprint.area), join_style="mitre")
            cut = shapely.intersection(shapes[shapely.intersects(shapes, near)], near)
            parts.append(
                mapped_area(shapely.union_all(cut[shapely.area(cut) > 0]), self.from_map(crs))
            )
        return shapely.union_all(parts).intersection(self.frame)


def read_header(
    scene: PathLike,
    height: float | None = None,
    dem: PathLike | None = None,
    name: str | None = None,
) -> Header:
    """`height` and `dem` place a scene that has only RPCs. `name` is for one with no file name."""
    source = os.fspath(scene)
    local = not is_remote(source) and not source.startswith("<")
    source = os.path.abspath(source) if local else source
    path = name if name and source.startswith("<") else source if local else redact(source)
    name = name or (os.path.basename(source) if local else file_name(source))
    with gdal(path), open_raster(source) as dataset:
        _check(name, dataset)
        return Header(
            source=source,
            path=path,
            name=name,
            shape=dataset.shape,
            dtype=dataset.dtypes[0],
            roles=tuple(band_roles(dataset)),
            placement=read_placement(dataset, height, dem and os.path.abspath(dem)),  # type: ignore[arg-type]
            striped=dataset.block_shapes[0][1] >= dataset.width,
            in_order=dataset.driver in _IN_ORDER,
            acquired=_acquired(dataset),
            version=_version(dataset, local),
        )


def _check(name: str, dataset: Dataset) -> None:
    if not dataset.count:
        inner = f", such as {redact(dataset.subdatasets[0])}" if dataset.subdatasets else ""
        raise SceneError(f"{name} has no bands of its own; name a raster inside it{inner}.")
    if dataset.dtypes[0].startswith("complex"):
        raise SceneError(
            f"{name} holds complex numbers, as radar does; convert it to amplitude first."
        )
    if max(dataset.shape) > MOST_SIDE or dataset.width * dataset.height > MOST_PIXELS:
        raise SceneError(
            f"{name} claims {dataset.width:,} × {dataset.height:,} pixels, past the limit of "
            f"{MOST_SIDE:,} a side and {MOST_PIXELS:.0e} in all; check the file, or survey "
            "it in parts."
        )
    rows, columns = dataset.block_shapes[0]
    if rows * columns * dataset.count * np.dtype(dataset.dtypes[0]).itemsize > _MOST_BLOCK_BYTES:
        raise SceneError(
            f"{name} is stored in blocks past the limit of 4 GB; save it as a tiled TIFF."
        )


def _acquired(dataset: Dataset) -> str | None:
    """The day that the scene was taken. TIFF's own date is when the file was made, so not that."""
    tags = dataset.tags() | dataset.tags(ns="IMAGERY")
    for key in ("ACQUISITIONDATETIME", "ACQUISITION_DATE", "NITF_IDATIM", "PRODUCT_START_TIME"):
        if match := _DATE.match(tags.get(key, "")):
            return "-".join(match.groups())
    return None


def _version(dataset: Dataset, local: bool) -> str:
    files = [os.stat(file) for file in dataset.files if os.path.exists(file)]
    marks: list[object] = [(file.st_size, file.st_mtime_ns) for file in files]
    if not local:
        # GDAL tells us no size or date. Where a compressed file's last block lies changes with
        # nearly any edit, and the pixels in the middle change with any new picture.
        rows, columns = dataset.block_shapes[0]
        last = f"{(dataset.width - 1) // columns}_{(dataset.height - 1) // rows}"
        marks += [dataset.get_tag_item(f"BLOCK_{x}_{last}", "TIFF", 1) for x in ("OFFSET", "SIZE")]
        row = 0 if dataset.driver in _IN_ORDER else dataset.height // 2
        marks.append(zlib.crc32(dataset.read(1, window=Window(dataset.width // 2, row, 16, 1))))
    return str(marks)
