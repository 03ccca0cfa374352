"""The report's pictures. Imagery is drawn where it can still be found, and is never required."""

import base64
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely

from mrff_geo_models.card import Inputs

from .. import crs as systems
from ..errors import MrffGeoError
from ..geometry import Floats, Shapes, box_centres
from ..paths import file_name, is_remote
from ..scenes.header import Header, read_header
from ..scenes.reader import Rect, SceneReader
from ..scenes.scene import Reading, Scene, open_scene
from .result import Result

Colour = tuple[int, ...]

_OVERVIEW, _CHIP = 1400, 160
_BACKDROP, _SEARCHED, _COVERAGE = 24, (58, 62, 68), (255, 255, 255)
_IMAGERY_SECONDS = 15
_MOST_BOXES = 20_000
_WIDEST_CHIP = 2000


def data_url(image: np.ndarray) -> str:
    _, jpeg = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"


def _draw(image: np.ndarray, shapes: Any, colour: Colour, fill: bool = False) -> None:
    parts = shapely.get_parts(shapes)
    for point in shapely.get_coordinates(parts[shapely.get_dimensions(parts) == 0]):
        cv2.circle(image, point.astype(int).tolist(), 5, colour, 1, cv2.LINE_AA)
    for part in parts[shapely.get_dimensions(parts) == 2]:
        rings = [
            ((shapely.get_coordinates(ring) - 0.5) * 8).astype(np.int32)
            for ring in shapely.get_rings(part)
        ]
        if fill:
            cv2.fillPoly(image, rings, colour, shift=3)
        else:
            cv2.polylines(image, rings, True, colour, 1, cv2.LINE_AA, 3)


class Imagery:
    """The run's scenes: where they were, in a given folder, or beside the result."""

    def __init__(self, result: Result, folder: Path | None) -> None:
        self._readings = {reading["scene"]: reading for reading in result.run["scenes"]}
        places = [place for place in (folder, result.path.parent) if place]
        self.paths: dict[str, Path] = {}
        for name, reading in self._readings.items():
            # A report opens no connection, so remote scenes are only looked for by name.
            was = [] if is_remote(reading["path"]) else [Path(reading["path"])]
            candidates = [*was, *(place / file_name(reading["path"]) for place in places)]
            if found := next((path for path in candidates if path.is_file()), None):
                self.paths[name] = found

    def header(self, name: str) -> Header:
        reading = self._readings[name]
        return read_header(self.paths[name], reading.get("height"))

    def open(self, name: str, zoom: float | None = None) -> Scene:
        """In colour, at this zoom or else at the scale that the model saw."""
        reading = self._readings[name]
        zoom = zoom or (reading["resolution_m"] or 1) / (reading["working_resolution_m"] or 1)
        return open_scene(self.header(name), Inputs(zoom=zoom), Reading((reading["bands"] * 3)[:3]))


def overview(result: Result, imagery: Imagery, colours: np.ndarray) -> np.ndarray | None:
    """North up. `colours` is (detection, [r, g, b])."""
    ground = np.empty(0, object) if result.coverage is None else result.coverage.geometry.to_numpy()
    placed = np.isfinite(result.boxes).all(1)
    extents = np.concatenate([shapely.bounds(ground).reshape(-1, 4), result.boxes[placed]])
    if not len(extents):
        return None
    low, high = np.nanmin(extents[:, :2], axis=0), np.nanmax(extents[:, 2:], axis=0)
    aspect = np.nan_to_num(
        np.linalg.norm(systems.metres_per_unit(result.crs, (low + high)[None] / 2)[0], axis=0),
        nan=1,
    )
    scale = aspect * _OVERVIEW / max(((high - low) * aspect).max(), 1e-9)
    width, height = np.ceil((high - low) * scale).astype(int) + 8

    def to_picture(xy: Floats) -> Floats:
        return (xy - (low[0], high[1])) * scale * (1, -1) + 4

    image = np.full((height, width, 3), _BACKDROP, np.uint8)
    ground = shapely.transform(ground, to_picture)
    _draw(image, ground, _SEARCHED, fill=True)
    deadline = time.monotonic() + _IMAGERY_SECONDS
    for name in imagery.paths:
        if time.monotonic() < deadline:
            with suppress(MrffGeoError):
                _paste(image, imagery, name, result.crs, low[0], to_picture, deadline)
    _draw(image, ground, _COVERAGE)

    boxes, colours = to_picture(result.boxes[placed].reshape(-1, 2)).reshape(-1, 4), colours[placed]
    x, y = box_centres(boxes).astype(int).T
    large = (
        np.abs(boxes[:, 2] - boxes[:, 0]) >= 5
        if len(boxes) <= _MOST_BOXES
        else np.zeros(len(boxes), bool)
    )
    for dx, dy in np.ndindex((3, 3) if len(boxes) <= _MOST_BOXES else (1, 1)):
        image[y[~large] + dy - 1, x[~large] + dx - 1] = colours[~large]
    for (x0, y0, x1, y1), colour in zip(
        boxes[large].astype(int).tolist(), colours[large].tolist(), strict=True
    ):
        cv2.rectangle(image, (x0, y0), (x1, y1), colour, 2)
    return image


def _paste(
    image: np.ndarray,
    imagery: Imagery,
    name: str,
    crs: str | None,
    near: float,
    to_picture: Any,
    deadline: float,
) -> None:
    header = imagery.header(name)
    convert = systems.converter(header.placement.crs, crs, near)
    corners = shapely.get_coordinates(header.frame)[:4]
    target = to_picture(convert(header.placement.to_map(corners)))
    scene = imagery.open(name, min(1.0, shapely.Polygon(target).length / header.frame.length))
    matrix = cv2.getPerspectiveTransform(
        *(np.array([scene.from_file(corners), target]) - 0.5).astype(np.float32)
    )
    # Only the part that shows is read, which matters when a small area of a mosaic was searched.
    view = np.array([[[0, 0], image.shape[1::-1], [0, image.shape[0]], [image.shape[1], 0]]], float)
    shown = cv2.perspectiveTransform(view, np.linalg.inv(matrix))[0].clip(
        0, (scene.grid.columns, scene.grid.rows)
    )
    (x0, y0) = shown.min(0).astype(int).tolist()
    (x1, y1) = np.ceil(shown.max(0)).astype(int).tolist()
    pixels = np.zeros((y1 - y0, x1 - x0, 3), np.uint8)
    if not pixels.size:
        return
    with SceneReader(scene) as reader:
        for top in range(y0, y1, 32):
            if time.monotonic() < deadline:
                pixels[top - y0 : top - y0 + 32] = reader.read(
                    Rect(x0, top, x1, min(top + 32, y1))
                ).image
    warped = cv2.warpPerspective(
        pixels, matrix @ [[1, 0, x0], [0, 1, y0], [0, 0, 1]], image.shape[1::-1]
    )
    np.copyto(image, warped, where=warped.any(2, keepdims=True))


def chips(
    shapes: Shapes, scenes: Sequence[str], colours: np.ndarray, crs: str | None, imagery: Imagery
) -> list[np.ndarray]:
    """A small picture of each object."""
    pictures: dict[int, np.ndarray] = {}
    for name in set(scenes) & set(imagery.paths):
        with suppress(MrffGeoError), SceneReader(scene := imagery.open(name)) as reader:
            own = shapely.transform(
                shapely.transform(shapes, scene.header.from_map(crs)), scene.from_file
            )
            rows = [i for i, scene_name in enumerate(scenes) if scene_name == name]
            for i in sorted(
                rows, key=lambda i: own[i].bounds[1]
            ):  # some files only decode downwards
                pictures[i] = _chip(own[i], colours[i].tolist(), reader)
    upright = shapely.transform(shapes, lambda xy: xy * (1, -1))
    return [
        pictures[i] if i in pictures else _chip(upright[i], colours[i].tolist(), None)
        for i in range(len(shapes))
    ]


def _chip(shape: Any, colour: Colour, reader: SceneReader | None) -> np.ndarray:
    bounds = np.array(shape.bounds)
    side = 1.7 * (bounds[2:] - bounds[:2]).max()
    side = float(np.clip(side, 48, _WIDEST_CHIP)) if reader else side or 1.0
    corner, scale = (bounds[:2] + bounds[2:] - side) / 2, _CHIP / side
    image: np.ndarray = np.full((_CHIP, _CHIP, 3), _SEARCHED, np.uint8)
    if reader:
        size = reader.scene.grid.columns, reader.scene.grid.rows
        rect = Rect(*np.r_[corner, corner + side + 1].clip(0, size * 2).astype(int).tolist())
        if rect.x0 < rect.x1 and rect.y0 < rect.y1:
            shift = (rect[:2] - corner + 0.5) * scale - 0.5
            image = cv2.warpAffine(
                reader.read(rect).image, np.column_stack([np.eye(2) * scale, shift]), (_CHIP, _CHIP)
            )
    _draw(image, shapely.transform(shape, lambda xy: (xy - corner) * scale), colour)
    return image
