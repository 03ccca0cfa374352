"""Reading the user's vector files."""

import os
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from .errors import VectorError
from .geometry import repaired
from .paths import PathLike, is_remote, redact

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

SUFFIXES = (".gpkg", ".shp", ".geojson", ".fgb", ".kml", ".gml")
_LAYER = "|layername="


def split_layer(source: PathLike) -> tuple[str, str | None]:
    """The file and layer of `file.gpkg|layername=name`, which is how QGIS names a layer."""
    path, _, layer = os.fspath(source).partition(_LAYER)
    return path, layer or None


def with_layer(path: PathLike, layer: str) -> str:
    return f"{path}{_LAYER}{layer}"


def _for_gdal(path: str) -> str:
    if is_remote(path):
        return path
    if not os.path.exists(path):
        raise VectorError(f"There is no file {path}; check the path.")
    path = os.path.abspath(path)
    # pyogrio reads ! ; ? and # as parts of a URL, unless the path is already one of GDAL's.
    return f"/vsisubfile/0,{path}" if set(path) & set("!;?#") else path


def _call(function: str, source: str, **options: Any) -> Any:
    import pyogrio

    try:
        with warnings.catch_warnings(action="ignore"):
            return getattr(pyogrio, function)(_for_gdal(source), **options)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        cause = str(error).partition(";")[0].rstrip(".")
        raise VectorError(
            redact(f"Cannot read {source} as vectors ({cause}); check that it opens in QGIS.")
        ) from None


def layer_names(path: str) -> dict[str, str | None]:
    """Each layer's geometry type."""
    return dict(_call("list_layers", path))


def read_table(path: str, layer: str, **options: Any) -> Any:
    """`options` are those of pyogrio.read_dataframe."""
    return _call("read_dataframe", path, layer=layer, **options)


def read_bounds(path: str, layer: str) -> tuple[np.ndarray, np.ndarray]:
    """Feature ids, and ([x0, y0, x1, y1], feature) bounds."""
    return _call("read_bounds", path, layer=layer)


def read_vectors(source: "PathLike | GeoDataFrame") -> "GeoDataFrame":
    """A layer's features with flat, valid geometry. Features with none are left out."""
    if isinstance(source, str | os.PathLike):
        path, layer = split_layer(source)
        frame = read_table(path, layer or _only_layer(path))
        if not hasattr(frame, "crs"):
            raise VectorError(f"{redact(path)} has no geometry; choose a layer that has.")
    else:
        frame = source
    frame = frame[~(frame.geometry.isna() | frame.geometry.is_empty)]
    shapes = repaired(shapely.force_2d(np.asarray(frame.geometry)))
    return frame.assign(
        **{frame.geometry.name: type(frame.geometry)(shapes, frame.index, frame.crs)}
    )


def _only_layer(path: str) -> str:
    layers = layer_names(path)
    names = [name for name, kind in layers.items() if kind]
    if "runs" in layers:  # a result of ours: coverage and zones only go with the detections
        names = [n for n in names if not n.startswith("coverage") and not n.endswith("_zones")]
    if len(names) != 1:
        shown = redact(path)
        raise VectorError(
            f"{shown} has {len(names)} layers with geometry ({', '.join(names)}); name one, as "
            f"in '{with_layer(shown, names[0] if names else 'NAME')}'."
        )
    return names[0]


def crs_of(frame: "GeoDataFrame") -> str | None:
    """The layer's CRS as WKT, or None if it has none or only GeoPackage's stand-in for none."""
    if frame.crs is None or frame.crs.name.lower().startswith("undefined"):
        return None
    return frame.crs.to_wkt()
