"""Merges the objects of many scenes with the same mosaicker that merges windows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import shapely

from .. import crs as systems
from ..coverage import CELL
from ..features import Placed, SceneResult, stated_metres_per_unit
from ..geometry import box_centres, box_shapes
from ..matching import Views
from ..mosaic import merge
from ..settings import Keeping
from .shifts import Shifts


def keep_apart(results: Mapping[int, SceneResult], keeping: Keeping) -> Placed:
    objects = Placed.join([result.objects for result in results.values()])
    return objects[objects.scores >= keeping.thresholds[objects.classes]]


def combine(
    results: Mapping[int, SceneResult], keeping: Keeping, crs: str | None, max_shift: float
) -> Placed:
    """Each object once. `results` is by the scene's number."""
    objects = Placed.join([result.objects for result in results.values()])
    if not len(objects):
        return objects
    ground = np.full(max(results) + 1, None, object)
    metres, pixels = np.tile(np.eye(2), (len(ground), 1, 1)), []
    for number, result in results.items():
        ground[number], scene = result.coverage, result.scene
        if len(result.objects):
            unit = systems.metres_per_unit(crs, box_centres(result.objects.boxes[:1]))[0]
            metres[number] = (
                unit if crs else np.eye(2) * np.nan_to_num(stated_metres_per_unit(scene), nan=1)
            )
            corners = systems.converter(scene.header.placement.crs, crs)(
                scene.to_map(np.eye(2) + scene.from_file(np.array([scene.header.shape[::-1]]) / 2))
            )
            pixels.append(np.hypot(*np.ptp(corners, axis=0)) / np.sqrt(2))
    seen = np.unique(objects.view)
    metres[np.setdiff1d(np.arange(len(ground)), seen)] = metres[seen[0]]
    bounds, shifts = shapely.bounds(ground), Shifts(objects, metres, max_shift)
    gap = float(np.median(pixels)) * (CELL - 1)
    views = Views(
        bounds.__getitem__, ground.__getitem__, gap, shifts, shifts.most, keeping.same_iou
    )

    # Footprints here are not rectangles, so boxes are matched as the polygons that they are.
    shaped = (
        objects if objects.outlines is not None else replace(objects, outlines=objects.rectangles)
    )
    merged, leaders = merge(shaped, views, keeping.merge, keeping.thresholds)
    alone = (merged.boxes == objects.boxes[leaders]).all(1)
    rectangles = np.where(alone, objects.rectangles[leaders], box_shapes(merged.boxes))

    cut, tree = merged.cut.copy(), shapely.STRtree(ground)
    arounds = shapely.buffer(merged[cut].shapes, 2 * gap)
    between = np.bincount(tree.query(arounds)[0], minlength=len(arounds)) > 1
    # The edge of one scene is no edge where another scene goes on.
    for row, around in zip(np.flatnonzero(cut)[between], arounds[between], strict=True):
        near = shapely.intersection(ground[tree.query(around)], around.buffer(gap))
        cut[row] = not shapely.union_all(shapely.buffer(near, gap)).covers(around)
    merged = replace(
        merged, cut=cut, outlines=None if objects.outlines is None else merged.outlines
    )
    return Placed(**vars(merged), rectangles=rectangles)
