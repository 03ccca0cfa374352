"""Writes tables into a staging file, with field types that ArcMap reads."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import shapely

_DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON", ".fgb": "FlatGeobuf", ".shp": "ESRI Shapefile"}
GPKG_VERSION = "1.2"  # ArcMap does not list 1.4
_LEAST_WIDTH = 16
_WIDEST = 1000


def write_layer(
    path: Path,
    name: str,
    frame: Any,
    geometry_type: str | None = "MultiPolygon",
    sized: bool = True,
    version: str = GPKG_VERSION,
) -> None:
    """Add a layer to a file of ours. `geometry_type` is None for a plain table.

    Text fields are `sized` to their values, unless later runs are to add rows.
    """
    import pyogrio.raw

    fields = [field for field in frame.columns if field != "geometry"]
    columns, nulls = zip(*(_column(frame[field], sized) for field in fields), strict=True)
    driver = _DRIVERS[path.suffix]
    with warnings.catch_warnings(action="ignore"):  # of a missing CRS, which we have already said
        pyogrio.raw.write(
            path,
            shapely.to_wkb(np.asarray(frame.geometry)) if geometry_type else None,
            list(columns),
            fields,
            list(nulls),
            layer=name,
            driver=driver,
            geometry_type=geometry_type,
            crs=frame.crs.to_wkt() if geometry_type and frame.crs else None,
            promote_to_multi=geometry_type == "MultiPolygon",
            encoding="UTF-8",
            dataset_options={"VERSION": version} if driver == "GPKG" else None,
            layer_options={"RFC7946": "YES", "COORDINATE_PRECISION": "9"}
            if driver == "GeoJSON"
            else None,
        )


def _column(values: Any, sized: bool) -> tuple[np.ndarray, np.ndarray | None]:
    if values.dtype.kind in "biuf":
        return values.to_numpy(), None
    text, null = values.fillna("").astype(str), values.isna().to_numpy()
    # A text field of no stated length is a blob to ArcMap. Leave room for what a reviewer types.
    width = max(_LEAST_WIDTH, max((len(word.encode()) for word in text.unique()), default=0) + 8)
    return text.to_numpy(f"U{width}" if sized and width <= _WIDEST else object), null
