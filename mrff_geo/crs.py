"""Between coordinate systems, and from map units to metres on the ground."""

from functools import lru_cache
from typing import Any

import numpy as np
import pyproj
import shapely

from .geometry import Floats, Mapping

WGS84 = "EPSG:4326"


@lru_cache(256)
def parse(crs: str) -> pyproj.CRS:
    return pyproj.CRS(crs)


@lru_cache(256)
def same(a: str | None, b: str | None) -> bool:
    return a == b or bool(a and b and parse(a).equals(parse(b), ignore_axis_order=True))


@lru_cache(256)
def _transformer(source: str, target: str | None) -> pyproj.Transformer | None:
    """To `target`, or to the source's own longitude and latitude. None if there is no way."""
    try:
        goal = parse(target) if target else parse(source).geodetic_crs
        return pyproj.Transformer.from_crs(parse(source), goal, always_xy=True) if goal else None
    except pyproj.exceptions.ProjError:
        return None


def convertible(source: str | None, target: str | None) -> bool:
    return same(source, target) or bool(source and target and _transformer(source, target))


def unwrapped(longitudes: Floats, near: float) -> Floats:
    """Longitudes within half a turn of `near`, so that shapes stay whole across 180°."""
    return longitudes - 360 * np.round((longitudes - near) / 360)


def converter(source: str | None, target: str | None, near: float | None = None) -> Mapping:
    """Points from one CRS to another. A side with no CRS is taken to be in the other's.

    Longitudes come out within half a turn of `near`, if it is given.
    """

    def convert(xy: Floats) -> Floats:
        if source and target and not same(source, target):
            transformer = _transformer(source, target)
            assert transformer is not None, "callers check `convertible`"
            xy = np.column_stack(transformer.transform(xy[:, 0].tolist(), xy[:, 1].tolist()))
        if near is not None and target and parse(target).is_geographic:
            with np.errstate(invalid="ignore"):
                xy = np.column_stack([unwrapped(xy[:, 0], near), xy[:, 1]])
        return xy

    return convert


@lru_cache(256)
def _figure(crs: str) -> tuple[float, pyproj.Geod | None, float]:
    """A small step in map units, the ellipsoid, and degrees (or else metres) in one unit."""
    system = parse(crs)
    step = 1e-6 if system.is_geographic else 0.1
    if system.geodetic_crs is None or _transformer(crs, None) is None:
        return step, None, system.axis_info[0].unit_conversion_factor
    return (
        step,
        system.get_geod(),
        np.degrees(system.geodetic_crs.axis_info[0].unit_conversion_factor),
    )


def metres_per_unit(crs: str | None, xy: Floats) -> Floats:
    """At each point, the (2, 2) matrix from a step on the map to metres east and north.

    NaN where that is unknown.
    """
    if crs is None:
        return np.full((len(xy), 2, 2), np.nan)
    step, geod, unit = _figure(crs)
    transformer = _transformer(crs, None)
    if geod is None or transformer is None:
        return np.tile(np.eye(2) * unit, (len(xy), 1, 1))
    probes = xy[None] + np.array([[0, 0], [step, 0], [0, step]])[:, None]
    with np.errstate(invalid="ignore"):
        lon, lat = np.radians(
            np.multiply(transformer.transform(probes[..., 0], probes[..., 1]), unit)
        )
        # Straight lines through space have no trouble at the poles or at 180°.
        radius = geod.a / np.sqrt(1 - geod.es * np.sin(lat) ** 2)
        across = radius * np.cos(lat)
        space = np.stack(
            [across * np.cos(lon), across * np.sin(lon), radius * (1 - geod.es) * np.sin(lat)]
        )
        lon, lat = lon[0], lat[0]
        east = [-np.sin(lon), np.cos(lon), np.zeros_like(lon)]
        north = [-np.sin(lat) * np.cos(lon), -np.sin(lat) * np.sin(lon), np.cos(lat)]
        return np.einsum("gkn,kmn->ngm", [east, north], space[:, 1:] - space[:, :1]) / step


def square_km(shape: Any, crs: str | None) -> float:
    """The area on the ground of a shape of any size. NaN with no CRS."""
    if crs is None:
        return np.nan
    (_, geod, unit), transformer = _figure(crs), _transformer(crs, None)
    if geod is None or transformer is None or not shape.area:
        return shape.area * unit**2 / 1e6
    dense = shapely.segmentize(shape, shape.length / 64)
    degrees = shapely.transform(
        dense, lambda xy: np.column_stack(transformer.transform(*xy.T)) * unit
    )
    if parse(crs).is_geographic:  # it may go right round the globe, which a geodesic area cannot
        flat = pyproj.Proj(proj="cea", a=geod.a, b=geod.b, over=True)
        return (
            shapely.transform(
                degrees, lambda xy: np.column_stack(flat(xy[:, 0], xy[:, 1].clip(-90, 90)))
            ).area
            / 1e6
        )
    return abs(geod.geometry_area_perimeter(shapely.orient_polygons(degrees))[0]) / 1e6
