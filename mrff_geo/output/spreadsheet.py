"""Detections as CSV, each at its centre."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely

from .. import crs as systems
from .. import vectors

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


def write_csv(path: Path, detections: "GeoDataFrame") -> None:
    crs = vectors.crs_of(detections)
    xy = shapely.get_coordinates(shapely.centroid(np.asarray(detections.geometry)))
    degrees = np.full_like(xy, np.nan)
    if systems.convertible(crs, systems.WGS84):
        degrees = systems.converter(crs, systems.WGS84, near=0)(xy)
    table = detections.drop(columns="geometry").assign(
        longitude=degrees[:, 0], latitude=degrees[:, 1], x=xy[:, 0], y=xy[:, 1]
    )
    for field in ("class", "scene"):  # a spreadsheet would run these as formulas
        table[field] = (
            table[field].astype(str).str.replace(r"^(\s*[=+@-]|[\t\r])", r"'\1", regex=True)
        )
    table.to_csv(path, index=False, encoding="utf-8")
