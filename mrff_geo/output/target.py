"""Where a run's result goes: checked before the work, and written after it."""

import re
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from .. import crs as systems
from .. import vectors
from ..errors import OutputError
from . import existing
from .files import check_free, check_place, put, staged
from .layers import write_layer
from .spreadsheet import write_csv
from .style import style_row

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

SUFFIXES = (".gpkg", ".geojson", ".fgb", ".shp", ".csv")
_RESERVED = re.compile(
    r"(runs|coverage)(_\d+)?|layer_styles|fid|geom|(gpkg|rtree|sqlite|gdb|sde|delta)_.*|gpkg.*",
    re.I,
)
_LONGEST_NAME = 100


@dataclass
class Target:
    path: Path
    layer: str
    overwrite: bool
    scenes: Sequence[object]
    vectors: Sequence[object]
    """Inputs that may share a GeoPackage with the result, but that it must not replace."""
    with_zones: bool = False

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def state_path(self) -> Path:
        layer = "" if self.layer == "detections" else f".{self.layer.lower()}"
        return self.path.with_name(f"{self.path.name}{layer}.state")

    @property
    def layers(self) -> list[str]:
        return [self.layer, *[f"{self.layer}_zones"] * self.with_zones]

    def check(self) -> None:
        _check_layer_name(self.layer)
        if self.suffix not in SUFFIXES:
            raise OutputError(
                f"Cannot tell a format from {self.path.name}; end it in one of "
                f"{', '.join(SUFFIXES)}."
            )
        if self.suffix != ".gpkg":
            if self.with_zones:
                raise OutputError(
                    "--zones adds a layer, which only a GeoPackage can hold; end the "
                    "output in .gpkg."
                )
            check_free(self.path, self.overwrite, [*self.scenes, *self.vectors], self.suffix)
            return
        check_place(self.path, self.scenes)
        if self.path.exists():
            existing.check(self.path, self.layers, self.overwrite)
        for ending in ("-wal", "-journal"):
            if (left := Path(f"{self.path}{ending}")).exists() and not self.path.exists():
                raise OutputError(
                    f"{left.name} is left from a file of that name and would corrupt a "
                    "new one; close "
                    "the program that has it open and delete it, or choose another name."
                )

    def check_crs(self, crs: str | None) -> None:
        if self.suffix == ".geojson" and not systems.convertible(crs, systems.WGS84):
            raise OutputError(
                "GeoJSON is in WGS 84, and this imagery has no place on Earth; write a .gpkg."
            )

    def write(
        self,
        detections: "GeoDataFrame",
        geometry: str,
        classes: Sequence[str],
        coverage: "GeoDataFrame",
        run: dict[str, Any],
        zones: "GeoDataFrame | None",
    ) -> None:
        import pandas

        kind = {"point": "Point", "outline": "MultiPolygon"}.get(geometry, "Polygon")
        with staged(
            self.path, self.overwrite, self._publish if self.suffix == ".gpkg" else None
        ) as path:
            if self.suffix == ".csv":
                write_csv(path, detections)
                return
            version, coverage_crs = existing.conventions(self.path, self.layer)
            write_layer(path, self.layer, detections, kind, version=version)
            if self.suffix != ".gpkg":
                return
            if zones is not None:
                write_layer(path, self.layers[1], zones)
            write_layer(
                path,
                "coverage",
                _converted(coverage, coverage_crs).assign(layer=self.layer),
                sized=False,
            )
            run = {
                "layer": self.layer,
                "format_version": np.int32(existing.FORMAT_VERSION),
                **run,
                "layers": ",".join(self.layers),
                "fields": ",".join(detections.columns.drop("geometry")),
            }
            write_layer(path, "runs", pandas.DataFrame([run]), None, sized=False)
            style = style_row(self.layer, classes, points=kind == "Point")
            write_layer(path, "layer_styles", pandas.DataFrame([style]), None, sized=False)

    def _publish(self, made: Path) -> None:
        if not self.path.exists():
            try:
                return put(made, self.path, overwrite=False)
            except FileExistsError:
                pass
        try:
            existing.add(self.path, made, self.layers, self.overwrite)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY:
                raise OutputError("another program has it locked") from error
            raise


def _check_layer_name(name: str) -> None:
    plain = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")[:_LONGEST_NAME] or "detections"
    if not plain[0].isalpha() or _RESERVED.fullmatch(plain):
        plain = f"my_{plain}"[:_LONGEST_NAME]
    if plain != name.rstrip("_"):
        raise OutputError(
            f"The layer name '{name}' is reserved, or would not open in ArcMap, which "
            "takes a letter "
            f"and then letters, digits and _; use --layer {plain}."
        )


def _converted(coverage: "GeoDataFrame", crs: str | None) -> "GeoDataFrame":
    """The coverage in the CRS of an earlier run's, if it can be drawn truly there."""
    own = vectors.crs_of(coverage)
    if not len(coverage) or systems.same(own, crs) or not systems.convertible(own, crs):
        return coverage
    lengths = shapely.length(np.asarray(coverage.geometry))
    dense = coverage.set_geometry(coverage.segmentize(lengths / 64))
    moved = dense.to_crs(crs)
    drift = (moved.to_crs(own).get_coordinates() - dense.get_coordinates()).to_numpy()
    return (
        moved if np.abs(drift).max() < 1e-6 * lengths.max() and moved.is_valid.all() else coverage
    )
