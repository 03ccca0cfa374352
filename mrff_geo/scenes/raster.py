"""Opening rasters with GDAL, and turning its failures into one sentence."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from ..cores import usable_cores
from ..errors import SceneError
from ..paths import file_name, is_remote, redact

Dataset = Any

_SETTINGS = {
    # All readers share the cache, and there are more of them where there are more cores.
    "GDAL_CACHEMAX": max(40, 12 * min(usable_cores(), 16)) * 2**20,
    "GDAL_HTTP_MAX_RETRY": "6",
    "GDAL_HTTP_RETRY_DELAY": "0.3",
    "GDAL_HTTP_RETRY_CODES": "408,429,500,502,503,504",
    "GDAL_HTTP_CONNECTTIMEOUT": "30",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    "GDAL_HTTP_LOW_SPEED_TIME": "60",
    # Only these ranges are retried when they fail; ranges fetched side by side are not.
    "GDAL_HTTP_MULTIRANGE": "SERIAL",
    # Left to themselves, these two drivers fill a truncated file with grey or black.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",
}

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)  # we say so in our own words


def _without_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact(record.getMessage()), None
    return True


for _name in ("rasterio._env", "rasterio._err"):
    logging.getLogger(_name).addFilter(_without_secrets)


@contextmanager
def gdal(path: str) -> Iterator[None]:
    """GDAL's settings for this thread, under the user's own. A failure becomes a SceneError."""
    settings = {name: value for name, value in _SETTINGS.items() if name not in os.environ}
    try:
        # With no session, rasterio would ask boto3 for credentials that GDAL can find itself.
        with rasterio.Env(session=rasterio.session.DummySession(), **settings):
            yield
    except (RasterioError, CPLE_BaseError) as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        reason = " ".join(redact(str(cause)).split()).rstrip(".")[:200]
        remedy = (
            "check the address and your access"
            if is_remote(path)
            else "check that it is a whole raster"
        )
        # Not chained, since GDAL's own message holds the whole URL.
        raise SceneError(f"Cannot read {file_name(path)} ({reason}); {remedy}.") from None


def open_raster(source: str) -> Dataset:
    """Open a path, a URL or a VRT's text. Call it inside `gdal`."""
    if not source.startswith("<") and not is_remote(source) and not os.path.exists(source):
        raise SceneError(f"There is no file {source}; check the path.")
    return rasterio.open(gdal_name(source))


def gdal_name(source: str) -> str:
    """GDAL's own name for a URL, which rasterio passes on without taking it apart."""
    scheme, _, rest = source.partition("://")
    if scheme in ("http", "https", "ftp"):
        return f"/vsicurl/{source}"
    return f"/vsi{scheme}/{rest}" if scheme in ("s3", "gs", "az", "oss") else source
