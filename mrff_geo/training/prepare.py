"""Reads the labelled ground once, through the scene reader, into arrays on disk."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import rasterio.features
import shapely
from affine import Affine

from mrff_geo_models.ground import LABELLED_CELL, Ground, Outline

from ..errors import TrainingError
from ..labels.table import REJECTED, LabelledScene
from ..scenes.reader import Rect, SceneReader
from ..scenes.scene import Scene
from .split import Pair

_PATCH, _MARGIN = 4096, 192
_MOST_EMPTY_PATCHES = 24  # of one scene; more plain ground than training could ever look at


def prepare(pairs: Sequence[Pair], classes: Sequence[str], folder: Path) -> list[Ground]:
    sources = list(dict.fromkeys(labelled.source for labelled, _ in pairs))
    grounds: list[Ground] = []
    for labelled, scene in pairs:
        shapes = shapely.transform(labelled.shapes, scene.from_file)
        ground = shapely.transform(labelled.ground, scene.from_file)
        with SceneReader(scene) as reader:
            for rect in _patches(scene, ground, shapes):
                path = folder / f"{len(grounds)}.npy"
                try:
                    np.save(path, reader.read(rect).image)
                except OSError as error:
                    raise TrainingError(
                        f"Cannot cache the imagery in {folder} ({error}); make room there."
                    ) from error
                grounds.append(
                    _ground(
                        path,
                        rect,
                        labelled,
                        shapes,
                        ground,
                        classes,
                        sources.index(labelled.source),
                    )
                )
    return grounds


def _patches(scene: Scene, ground: Any, shapes: np.ndarray) -> Iterator[Rect]:
    left, top, right, bottom = np.round(ground.bounds).astype(int)
    x, y = np.mgrid[left:right:_PATCH, top:bottom:_PATCH].reshape(2, -1)
    cells = shapely.box(x, y, x + _PATCH, y + _PATCH)
    parts = shapely.intersection(cells[shapely.intersects(cells, ground)], ground)
    parts = parts[shapely.area(parts) >= 64]
    empty = np.setdiff1d(np.arange(len(parts)), shapely.STRtree(shapes).query(parts)[0])
    spare = np.random.default_rng(0).permutation(empty)[_MOST_EMPTY_PATCHES:]
    for bounds in shapely.bounds(np.delete(parts, spare)):
        grown = bounds + np.array([-1, -1, 1, 1]) * _MARGIN
        yield Rect(*grown.clip(0, (scene.grid.columns, scene.grid.rows) * 2).astype(int).tolist())


def _ground(
    path: Path,
    rect: Rect,
    labelled: LabelledScene,
    shapes: np.ndarray,
    ground: Any,
    classes: Sequence[str],
    source: int,
) -> Ground:
    frame, origin = shapely.box(*rect), np.array(rect[:2])
    shape = rect.y1 - rect.y0, rect.x1 - rect.x0
    near = shapely.intersects(shapes, frame)
    cut = near & ~shapely.covered_by(shapes, frame.buffer(0.01))
    shapes = shapes.copy()
    whole = shapely.area(shapes)
    shapes[cut] = shapely.intersection(shapes[cut], frame)
    boxes = (shapely.bounds(shapes).reshape(-1, 4) - np.tile(origin, 2)).astype(np.float32)
    real = (
        near
        & labelled.objects
        & (shapely.area(shapes) >= 0.4 * whole)
        & (boxes[:, 2:] - boxes[:, :2] >= 1).all(1)
    )
    rejected = near & (labelled.roles == REJECTED)

    def outline(polygon: Any) -> Outline:
        rings = shapely.get_rings(shapely.get_parts(polygon))
        return [(shapely.get_coordinates(ring) - origin).astype(np.float32) for ring in rings]

    cells = None
    if not ground.buffer(0.5).covers(frame):
        place = Affine.translation(*origin) * Affine.scale(LABELLED_CELL)
        size = tuple(-(-side // LABELLED_CELL) for side in shape)
        cells = rasterio.features.rasterize([ground], size, transform=place, dtype="uint8")
    return Ground(
        path=path,
        shape=shape,
        source=source,
        taught=np.array([name in labelled.classes for name in classes]),
        labelled=cells,
        boxes=boxes[real],
        classes=np.array([classes.index(name) for name in labelled.names[real]], np.int64),
        outlines=[None if labelled.kind == "box" else outline(polygon) for polygon in shapes[real]],
        teaches_masks=labelled.kind == "outline",
        ignored=boxes[near & ~real & ~rejected],
        rejected=boxes[rejected & shapely.intersects(shapes, ground)],
    )
