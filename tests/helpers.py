"""Scenes whose objects are known exactly, and a stand-in detector that finds them exactly."""

import subprocess
import sys

import numpy as np
import rasterio
import rasterio.features
import shapely
from affine import Affine
from click.testing import CliRunner

import mrff_geo
from mrff_geo_cli.main import cli

UTM = "EPSG:32633"
PLACE = Affine(0.5, 0, 500_000.25, 0, -0.5, 5_100_000.75)
COMMAND = [sys.executable, "-m", "mrff_geo_cli"]


def run(*arguments):
    """The command, in this process. A traceback fails the test."""
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def run_process(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )


def save(path, pixels, transform=PLACE, crs=UTM, driver="GTiff", tags=None, **options):
    """`pixels` is (row, column, band). `tags` are attributes to set on the dataset."""
    planes = np.atleast_3d(pixels).transpose(2, 0, 1)
    count, rows, columns = planes.shape
    with rasterio.open(
        path, "w", driver, columns, rows, count, crs, transform, planes.dtype, **options
    ) as file:
        for name, value in (tags or {}).items():
            setattr(file, name, value)
        file.write(planes)
    return path


def painted(shapes, size=(1000, 1400)):
    """Grey ground, on which each shape is bright red and carries its number in green and blue."""
    numbers = (
        rasterio.features.rasterize(
            zip(shapes, range(1, len(shapes) + 1), strict=True), size, dtype="uint16"
        )
        if len(shapes)
        else np.zeros(size, "uint16")
    )
    return np.dstack([np.where(numbers, 250, 90), numbers % 256, numbers // 256]).astype(np.uint8)


def _find(windows, outlines):
    for window in windows:
        numbers = np.where(
            window[..., 0] > 170, window[..., 1] + 256 * window[..., 2].astype(np.int32), 0
        )
        parts = {}
        for shape, number in rasterio.features.shapes(numbers, numbers > 0):
            parts.setdefault(number, []).append(shapely.geometry.shape(shape))
        shapes = [shapely.union_all(own) for own in parts.values()]
        yield shapes if outlines else shapely.bounds(shapes), [0.9] * len(shapes), [0] * len(shapes)


def exact(outlines=False, name="thing", **options):
    return mrff_geo.custom_model(
        lambda windows: _find(windows, outlines), [name], outlines=outlines, **options
    )


def reddish(**options):
    """Finds the same shapes after resampling, which spoils their numbers."""

    def find(windows):
        marked = np.zeros_like(windows)
        marked[windows[..., 0] > 170] = (250, 1, 0)
        for shapes, _, _ in _find(marked, True):
            boxes = shapely.bounds(shapely.get_parts(shapes))
            yield boxes, [0.9] * len(boxes), [0] * len(boxes)

    return mrff_geo.custom_model(find, ["thing"], **options)


def on_map(shapes, transform=PLACE):
    return shapely.transform(shapes, lambda xy: np.column_stack(transform * xy.T))


def assert_same(found, expected, tolerance):
    """One feature for each expected shape, and no point of it further off than `tolerance`."""
    found, expected = np.array(list(found), object), np.array(list(expected), object)
    assert len(found) == len(expected)
    if len(found):
        nearest = shapely.STRtree(shapely.centroid(found)).nearest(shapely.centroid(expected))
        assert len(set(nearest)) == len(found)
        assert shapely.hausdorff_distance(found[nearest], expected).max() <= tolerance


def f1(a, b):
    """Between two results, matching one to one within a class at IoU 0.5."""
    b = b.to_crs(a.crs)
    one, other = np.asarray(a.geometry), np.asarray(b.geometry)
    i, j = shapely.STRtree(other).query(one)
    shared = shapely.area(shapely.intersection(one[i], other[j]))
    good = shared / shapely.area(shapely.union(one[i], other[j])) >= 0.5
    good &= a["class"].to_numpy()[i] == b["class"].to_numpy()[j]
    return 2 * min(len(set(i[good])), len(set(j[good]))) / (len(a) + len(b))


BOXES = shapely.box(
    [20, 280, 570, 880, 1300],
    [30, 285, 575, 120, 900],
    [60, 330, 640, 920, 1390],
    [50, 320, 630, 200, 990],
)
