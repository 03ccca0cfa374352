"""A finished run's detections, laid on labelled scenes."""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from .. import vectors
from ..detections import Detections, from_shapes
from ..errors import VectorError
from ..geometry import repaired
from ..labels.clean import are_boxes
from ..labels.table import LabelledScene
from ..names import fold
from ..output.existing import runs_by_layer
from ..output.geopackage import GeoPackage
from ..paths import PathLike


def read_stored(
    source: PathLike, scenes: Sequence[LabelledScene]
) -> tuple[list[str], list[Detections]]:
    """The classes, and by scene the detections in the file's pixels."""
    frame = vectors.read_vectors(source)
    if not {"class", "confidence"} <= set(frame.columns):
        raise VectorError(
            f"{source} has no class and confidence fields; pass a result of mrff-geo."
        )
    names = frame["class"].fillna("").map(fold)
    # A class that was searched for and never found still has its misses.
    sought = _searched_for(source) or [name for scene in scenes for name in scene.classes]
    classes = sorted({*names, *map(fold, sought)} - {""})
    frame, kinds = frame[names != ""], np.searchsorted(classes, names[names != ""].to_numpy(str))
    scores = frame["confidence"].fillna(1).to_numpy(float)
    shapes, crs = np.asarray(frame.geometry), vectors.crs_of(frame)
    tree, results = shapely.STRtree(shapes), []
    for scene in scenes:
        header = scene.header
        rows = np.unique(tree.query(np.array(header.footprints(crs), object), "intersects")[1])
        if (
            not header.placement.georeferenced and "scene" in frame
        ):  # all such scenes lie at one place
            rows = rows[frame["scene"].iloc[rows].isin([header.name, header.path])]
        in_pixels = repaired(shapely.transform(shapes[rows], header.from_map(crs)))
        results.append(from_shapes(in_pixels, scores[rows], kinds[rows], rows))
    if are_boxes(np.concatenate([found.shapes for found in results])):
        results = [replace(found, outlines=None) for found in results]
    return classes, results


def _searched_for(source: PathLike) -> list[str]:
    """The classes of the run, if this is a GeoPackage that records it."""
    path, layer = vectors.split_layer(source)
    with suppress(sqlite3.Error), closing(GeoPackage(Path(path), wait=5)) as package:
        runs = runs_by_layer(package)
        if run := runs.get(layer) if layer else next(iter(runs.values()), None):
            return list(json.loads(run["settings"])["thresholds"])
    return []
