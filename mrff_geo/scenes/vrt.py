"""Small virtual rasters that let GDAL rearrange bands before it resamples them."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from rasterio.dtypes import dtype_rev, typename_fwd

from ..errors import SceneError
from ..paths import file_name
from .raster import Dataset, gdal, gdal_name, open_raster


def _root(like: Dataset) -> Element:
    return Element("VRTDataset", rasterXSize=str(like.width), rasterYSize=str(like.height))


def _band(root: Element, dtype: str, name: str, index: int) -> tuple[Element, Element]:
    band = SubElement(root, "VRTRasterBand", dataType=typename_fwd[dtype_rev[dtype]])
    source = SubElement(band, "ComplexSource")
    SubElement(source, "SourceFilename").text = name
    SubElement(source, "SourceBand").text = str(index)
    return band, source


def detached(dataset: Dataset, name: str, indexes: Sequence[int], palette: bool) -> str:
    """The bands on their own: a palette as its colours, and free of a false alpha band."""
    root = _root(dataset)
    for i, index in enumerate(indexes):
        band, source = _band(
            root, "uint8" if palette else dataset.dtypes[0], gdal_name(name), index
        )
        if palette:
            SubElement(source, "ColorTableComponent").text = str(i % 3 + 1)
        # Unless a band has nodata, GDAL hands resampling down to the source. No pixel equals this.
        SubElement(band, "NoDataValue").text = "-0.5"
    return tostring(root, "unicode")


def stacked(colours: dict[str, str]) -> str:
    """One raster from a file for each colour."""
    root, grid = None, None
    for colour, path in colours.items():
        with gdal(path), open_raster(path) as dataset:
            if root is None:
                root, grid = _root(dataset), (dataset.shape, dataset.transform)
                SubElement(root, "SRS").text = dataset.crs.to_wkt() if dataset.crs else ""
                SubElement(root, "GeoTransform").text = ",".join(
                    map(repr, dataset.transform.to_gdal())
                )
            if grid != (dataset.shape, dataset.transform):
                raise SceneError(f"{file_name(path)} is not on the other bands' grid; use --asset.")
            band, _ = _band(root, dataset.dtypes[0], gdal_name(path), 1)
            SubElement(band, "Description").text = colour
            if dataset.nodata is not None:
                SubElement(band, "NoDataValue").text = repr(dataset.nodata)
    assert root is not None
    return tostring(root, "unicode")
