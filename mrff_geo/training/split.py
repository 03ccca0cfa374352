"""Holds ground out for validation. No ground is on both sides, whichever scenes show it."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from .. import crs as systems
from ..geometry import Ints, box_centres, components
from ..labels.table import LabelledScene
from ..scenes.scene import Scene

Pair = tuple[LabelledScene, Scene]

_HELD_OUT = 0.18
_ENOUGH_PLACES = 6


def _places(scenes: Sequence[LabelledScene]) -> Ints:
    """For each scene, the first of those that share ground with it, directly or in a chain."""
    links, first_copy, by_size = [], dict[object, int](), dict[int, int]()
    sizes = [Path(scene.header.path).stat().st_size for scene in scenes]
    for size in sizes:
        by_size[size] = by_size.get(size, 0) + 1
    footprints = np.full(len(scenes), None, object)
    for i, (scene, size) in enumerate(zip(scenes, sizes, strict=True)):
        header, crs = scene.header, scene.header.placement.crs
        if header.placement.georeferenced:
            footprints[i] = header.footprint(
                systems.WGS84 if systems.convertible(crs, systems.WGS84) else crs
            )
        elif (
            by_size[size] > 1
        ):  # with no place on the map, only a copy is known to be the same ground
            with open(header.path, "rb") as file:
                links.append(
                    (i, first_copy.setdefault(hashlib.file_digest(file, "sha256").digest(), i))
                )
    a, b = shapely.STRtree(footprints).query(footprints, "intersects")
    shared = shapely.area(shapely.intersection(footprints[a], footprints[b])) > 1e-3 * shapely.area(
        footprints[a]
    )
    pairs = np.array([*links, *zip(a[shared], b[shared], strict=True)], np.int64).reshape(-1, 2)
    return components(len(scenes), *pairs.T)


def split_by_ground(pairs: Sequence[Pair], seed: int) -> tuple[list[Pair], list[Pair]]:
    """Training and validation. Whole places are held out, or of a few places a strip each."""
    places = _places([labelled for labelled, _ in pairs])
    counts = np.bincount(places, [labelled.objects.sum() for labelled, _ in pairs])
    if np.count_nonzero(counts) < _ENOUGH_PLACES:
        halves = [
            _cut([p for p, own in zip(pairs, places, strict=True) if own == place])
            for place in np.unique(places)
        ]
        return [p for train, _ in halves for p in train], [p for _, val in halves for p in val]

    names = sorted({name for labelled, _ in pairs for name in labelled.names[labelled.objects]})
    by_class = np.zeros((len(counts), len(names)))
    np.add.at(
        by_class,
        places,
        [[(own.names[own.objects] == name).sum() for name in names] for own, _ in pairs],
    )
    held, share = [], np.zeros(len(names))
    order = np.random.default_rng(seed).permutation(np.unique(places))
    for turn, place in enumerate(order):
        own = by_class[place] / by_class.sum(0)
        needed = (share[own > 0] < _HELD_OUT).any() if own.any() else turn < _HELD_OUT * len(order)
        if needed and (share + own <= 2 * _HELD_OUT).all():
            held.append(place)
            share += own
    out = np.isin(places, held)
    return [p for p, o in zip(pairs, out, strict=True) if not o], [
        p for p, o in zip(pairs, out, strict=True) if o
    ]


def _cut(pairs: Sequence[Pair]) -> tuple[list[Pair], list[Pair]]:
    """One place cut by one line on the map, which runs through the widest gap between objects."""
    crs = pairs[0][0].header.placement.crs

    def on_map(labelled: LabelledScene) -> np.ndarray:
        placement = labelled.header.placement
        return systems.converter(placement.crs, crs)(
            placement.to_map(box_centres(labelled.boxes[labelled.objects]))
        )

    centres = np.concatenate([on_map(labelled) for labelled, _ in pairs])
    if len(centres) < 2:
        return list(pairs), []
    axis = int(np.ptp(centres, axis=0).argmax())
    along = np.sort(centres[:, axis])
    first, last = (min(len(along) - 2, int(share * len(along))) for share in (0.74, 0.84))
    gap = first + np.diff(along)[first : last + 1].argmax()
    bounds = shapely.total_bounds([labelled.header.footprint(crs) for labelled, _ in pairs])
    bounds[axis] = along[gap : gap + 2].mean()
    strip = np.array([shapely.box(*bounds)])

    def side(keep: Any) -> list[Pair]:
        cut = [
            (replace(own, ground=keep(own.ground, own.header.area_in_pixels(strip, crs))), s)
            for own, s in pairs
        ]
        return [(own, scene) for own, scene in cut if own.ground.area >= 64]

    return side(shapely.difference), side(shapely.intersection)


def limited(pairs: Sequence[Pair], pixels: float) -> list[Pair]:
    """An even sample of the ground, of about this many working pixels, to keep validation quick."""
    sizes = [labelled.ground.area / scene.grid.file_pixels for labelled, scene in pairs]
    if sum(sizes) <= pixels:
        return list(pairs)
    most = max(pixels / len(pairs), 1200**2)
    count = int(np.clip(pixels / np.minimum(sizes, most).mean(), 1, len(pairs)))
    sample = []
    for i in np.linspace(0, len(pairs) - 1, count).astype(int):
        labelled, scene = pairs[i]
        if sizes[i] > most:
            centres = box_centres(labelled.boxes[labelled.objects])
            centre = (
                shapely.Point(centres[len(centres) // 2])
                if len(centres)
                else labelled.ground.point_on_surface()
            )
            reach = np.sqrt(most * scene.grid.file_pixels) / 2
            labelled = replace(
                labelled,
                ground=labelled.ground.intersection(centre.buffer(reach, cap_style="square")),
            )
        sample.append((labelled, scene))
    return sample
