"""A finished run's detections, laid on labelled scenes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from .. import vectors
from ..detections import Detections, from_shapes
from ..errors import VectorError
from ..geometry import repaired
from ..labels.clean import are_boxes
from ..labels.table import LabelledScene
from ..names import fold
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
    classes, kinds = np.unique(
        frame["class"].fillna("").map(fold).to_numpy(str), return_inverse=True
    )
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
    return classes.tolist(), results
