"""The CRS that a survey's result is in."""

from collections.abc import Sequence

import numpy as np
import pyproj

from .. import crs as systems
from ..errors import OptionError
from ..scenes.header import Header

_UTM_SPAN = 12  # degrees of longitude over which one zone's scale stays within half a per cent


def choose_crs(headers: Sequence[Header], asked: str | None) -> tuple[str | None, float]:
    """The CRS, and the x of one scene's centre in it, which keeps longitudes together at 180°."""
    first = crs = headers[0].placement.crs
    if asked is not None:
        try:
            crs = pyproj.CRS(asked).to_wkt()
        except pyproj.exceptions.CRSError as error:
            raise OptionError(f"--crs {asked} is unknown; give one such as EPSG:32633.") from error
    elif not all(systems.same(first, header.placement.crs) for header in headers):
        _check(headers, systems.WGS84)
        crs = _suited(
            np.concatenate(
                [systems.converter(h.placement.crs, systems.WGS84)(h.centre[None]) for h in headers]
            )
        )
    _check(headers, crs)
    return crs, systems.converter(first, crs)(headers[0].centre[None])[0, 0]


def _check(headers: Sequence[Header], crs: str | None) -> None:
    for header in headers:
        own = header.placement.crs
        if not systems.same(own, crs) and (
            not systems.convertible(own, crs) or header.footprint(crs) is None
        ):
            raise OptionError(
                f"{header.name} cannot be placed in the survey's CRS; give another --crs, or "
                "survey it apart."
            )


def _suited(degrees: np.ndarray) -> str:
    lon, lat = systems.unwrapped(degrees[:, 0], degrees[0, 0]), degrees[:, 1]
    middle = ((lon.min() + lon.max()) / 2 + 180) % 360 - 180, (lat.min() + lat.max()) / 2
    if np.ptp(lon) <= _UTM_SPAN and np.abs(lat).max() < 80:
        code = (32601 if middle[1] >= 0 else 32701) + int((middle[0] + 180) // 6)
        return pyproj.CRS.from_epsg(code).to_wkt()
    if np.ptp(lon) > 90 and np.abs(lat).min() < 60:
        return systems.parse(systems.WGS84).to_wkt()
    return pyproj.CRS(
        proj="laea", lon_0=round(middle[0]), lat_0=round(middle[1]), datum="WGS84"
    ).to_wkt()
