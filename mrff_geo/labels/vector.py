"""GeoPackage, Shapefile and GeoJSON: labels on the map, including a reviewed result of ours."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely

from .. import crs as systems
from .. import vectors
from ..errors import LabelError
from ..geometry import components
from ..names import fold
from ..scenes.header import Header
from .spreadsheet import CLASS_FIELDS
from .table import IGNORED, OBJECT, REJECTED, Notes, Row, Source

_STATUS = {"confirmed": OBJECT, "rejected": REJECTED}
_PLAIN_NAMES = {"label", "labels", "annotation", "annotations", "train", "val", "test", "truth"}


def read_vector(
    name: str, headers: dict[Path, Header], class_field: str | None, notes: Notes
) -> Source:
    frame = vectors.read_vectors(name)
    path, layer = vectors.split_layer(name)
    fields = {fold(field): frame[field] for field in frame.columns if field != frame.geometry.name}
    # With no class field, the file's name says what it holds, unless it only names its scene.
    own = fold(layer or Path(path).stem)
    own = (
        "object"
        if own in _PLAIN_NAMES or any(fold(image.stem) in own for image in headers)
        else own
    )
    field = class_field_of(frame, class_field)
    names = _texts(frame[field]) if field else [own] * len(frame)
    places = [f"{Path(path).name} feature {number}" for number in frame.index + 1]
    roles = (
        _roles(fields, places) if {"status", "confidence"} <= set(fields) else [OBJECT] * len(frame)
    )

    shapes, owner = _single_objects(np.asarray(frame.geometry))
    crs, tree = vectors.crs_of(frame), shapely.STRtree(shapes)
    source = Source(
        name,
        "vector",
        classes={n for n, role in zip(names, roles, strict=True) if n and role == OBJECT},
        partial=True,
    )
    placed = np.zeros(len(shapes), bool)
    for image, header in headers.items():
        hits = np.unique(tree.query(np.array(header.footprints(crs), object), "intersects")[1])
        placed[hits] = True
        in_pixels = shapely.transform(shapes[hits], header.from_map(crs))
        source.rows[image] = [
            Row(names[i], s, places[i], roles[i])
            for i, s in zip(owner[hits], in_pixels, strict=True)
        ]
    if len(shapes) and not placed.any():
        raise LabelError(
            f"The labels in {name} span {_extent(shapes, crs)} and miss the imagery, which spans "
            f"{_imagery_extent(list(headers.values()))}; check the CRS of each."
        )
    notes.add("Labels off the imagery, skipped", *(places[i] for i in owner[~placed]))
    return source


def class_field_of(frame: Any, asked: str | None) -> str | None:
    fields = {fold(field): field for field in frame.columns if field != frame.geometry.name}
    if asked and fold(asked) not in fields:
        raise LabelError(f"The labels have no field {asked}; choose from {', '.join(fields)}.")
    return next(
        (fields[name] for name in ([fold(asked)] if asked else CLASS_FIELDS) if name in fields),
        None,
    )


def _texts(column: Any) -> list[str]:
    """Values as text, with 3.0 as 3: whole numbers turn to floats when one is missing."""
    return column.convert_dtypes().astype("string").fillna("").str.strip().tolist()


def _roles(fields: dict[str, Any], places: list[str]) -> list[str]:
    """A feature with no confidence was drawn. One that has no status was not reviewed."""
    roles = []
    for status, drawn, where in zip(
        _texts(fields["status"]), fields["confidence"].isna(), places, strict=True
    ):
        if status and fold(status) not in _STATUS:
            raise LabelError(
                f"{where} has the status '{status}'; use confirmed or rejected, or leave it empty."
            )
        roles.append(_STATUS.get(fold(status), OBJECT if drawn else IGNORED))
    return roles


def _single_objects(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The objects, and the feature that each is from. Parts that do not touch are separate."""
    parts, owner = shapely.get_parts(shapes, return_index=True)
    several = np.flatnonzero(np.bincount(owner, minlength=1)[owner] > 1)
    a, b = several[shapely.STRtree(parts[several]).query(parts[several], "intersects")]
    group = components(len(parts), a[owner[a] == owner[b]], b[owner[a] == owner[b]])
    for first in np.flatnonzero(np.bincount(group, minlength=1) > 1):
        parts[first] = shapely.union_all(parts[group == first])
    firsts = np.unique(group)
    return parts[firsts], owner[firsts]


def _extent(shapes: Any, crs: str | None) -> str:
    x0, y0, x1, y1 = shapely.total_bounds(shapes)
    return (
        f"{x0:.8g}, {y0:.8g} to {x1:.8g}, {y1:.8g} ({systems.parse(crs).name if crs else 'no CRS'})"
    )


def _imagery_extent(headers: list[Header]) -> str:
    crs = headers[0].placement.crs
    return _extent([header.footprint(crs) for header in headers], crs)
