"""Counts, areas and density for each of the user's zones."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from .. import crs as systems
from .. import vectors
from ..errors import VectorError
from ..geometry import mapped_area

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


def read_zones(source: Any, crs: str | None, near: float) -> tuple[list[str], np.ndarray]:
    """Each zone's name, and its shape in the survey's CRS."""
    frame = vectors.read_vectors(source)
    own, fields = vectors.crs_of(frame), frame.drop(columns=frame.geometry.name)
    if not len(frame) or not shapely.area(np.asarray(frame.geometry)).all():
        raise VectorError("--zones must be a layer of polygons; check it in QGIS.")
    if own and not systems.convertible(own, crs):
        raise VectorError("The zones' CRS cannot be converted to the survey's; reproject them.")
    named = (
        [f for f in fields if str(f).lower() == "name"]
        or [f for f in fields if fields[f].dtype.kind == "O"]
        or list(fields)
    )
    names = (
        fields[named[0]].astype("string").fillna("")
        if named
        else map(str, range(1, len(frame) + 1))
    )
    convert = systems.converter(own, crs, near)
    return list(names), np.array([mapped_area(shape, convert) for shape in frame.geometry], object)


def zone_table(
    zones: tuple[list[str], np.ndarray],
    detections: "GeoDataFrame",
    coverage: Sequence[Any],
    classes: Sequence[str],
) -> "GeoDataFrame":
    """A row for each zone and class. An object belongs to a zone by its centre."""
    from geopandas import GeoDataFrame

    (names, shapes), crs = zones, vectors.crs_of(detections)
    tree = shapely.STRtree(coverage)
    searched = [
        shapely.union_all(shapely.intersection(tree.geometries[tree.query(zone)], zone))
        for zone in shapes
    ]
    searched_km2 = np.repeat([systems.square_km(part, crs) for part in searched], len(classes))
    zone_km2 = np.repeat([systems.square_km(zone, crs) for zone in shapes], len(classes))
    zone, row = shapely.STRtree(shapely.centroid(np.asarray(detections.geometry))).query(
        shapes, "intersects"
    )
    key = zone * len(classes) + detections["class"].map(list(classes).index).to_numpy(int)[row]
    count = np.bincount(key, minlength=len(zone_km2))
    columns = {
        "zone": np.repeat(np.array(names, object), len(classes)),
        "zone_id": np.repeat(np.arange(1, len(shapes) + 1, dtype=np.int32), len(classes)),
        "class": np.tile(np.array(classes, object), len(shapes)),
        "count": count.astype(np.int32),
        "area_m2": np.bincount(key, detections["area_m2"].to_numpy()[row], len(zone_km2)).astype(
            float
        ),
        "per_km2": count / np.where(searched_km2 > 0, searched_km2, np.nan),
        "zone_km2": zone_km2,
        "searched_km2": searched_km2,
        "searched_share": np.repeat(shapely.area(searched) / shapely.area(shapes), len(classes)),
    }
    return GeoDataFrame(columns, geometry=np.repeat(shapes, len(classes)), crs=crs)
