"""Runs an Ultralytics ONNX export, of boxes or of oriented boxes, on the CPU."""

import ast
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from mrff_geo_models.card import RGB, Card, Inputs, read_file
from mrff_geo_models.runtime import onnxruntime

from ..detections import Detections, from_shapes, nothing
from ..errors import ModelError
from ..geometry import box_area
from .base import Windows
from .cpu import open_session

# That tool's own defaults, so that an export gives here what it gives there.
_THRESHOLD, _NMS_IOU, _PADDING = 0.25, 0.7, 114


class _Export(NamedTuple):
    classes: tuple[str, ...]
    size: tuple[int, int]
    """(width, height)"""
    bands: int
    batch: int
    oriented: bool
    selects: bool
    """The graph picks its own detections, and gives a row for each."""


def _describe(graph: onnxruntime.InferenceSession, path: Path) -> _Export:
    notes = graph.get_modelmeta().custom_metadata_map
    try:
        names, (height, width) = ast.literal_eval(notes["names"]), ast.literal_eval(notes["imgsz"])
        selects = notes.get("end2end") == "True" or ast.literal_eval(notes.get("args", "{}")).get(
            "nms"
        )
        classes, task = tuple(str(names[i]) for i in range(len(names))), notes["task"]
    except (KeyError, ValueError, SyntaxError, TypeError) as error:
        raise ModelError(
            f"{path.name} lacks the class names and input size of an Ultralytics export; make it "
            "with `yolo export format=onnx`, or wrap it with mrff_geo.custom_model."
        ) from error
    given = graph.get_inputs()[0]
    if task not in ("detect", "obb") or given.type != "tensor(float)":
        raise ModelError(
            f"{path.name} is a '{task}' model taking {given.type}; export 'detect' or "
            "'obb' in float32."
        )
    batch = given.shape[0] if isinstance(given.shape[0], int) else 1
    return _Export(classes, (width, height), given.shape[1], batch, task == "obb", bool(selects))


def read_card(path: Path) -> Card:
    export = _describe(open_session(read_file(path), path), path)
    thresholds = dict.fromkeys(export.classes, _THRESHOLD)
    bands = RGB if export.bands == 3 else tuple(f"band {i + 1}" for i in range(export.bands))
    return Card(
        export.classes,
        thresholds,
        thresholds,
        Inputs(bands),
        outlines=export.oriented,
        geometry="rotated" if export.oriented else "box",
    )


class UltralyticsEngine:
    def __init__(self, path: Path, threads: int) -> None:
        self._graph = open_session(read_file(path), path)
        self._export = _describe(self._graph, path)
        self._pool = ThreadPoolExecutor(threads, "infer")
        self.name = "CPU (onnxruntime, an Ultralytics export at {} × {})".format(*self._export.size)

    def __call__(self, windows: Windows, floor: float) -> Detections:
        every = range(len(windows.origins))
        return Detections.join(
            list(self._pool.map(lambda i: self._detect(windows, i, floor), every))
        )

    def _detect(self, windows: Windows, index: int, floor: float) -> Detections:
        export = self._export
        gain = min(np.divide(export.size, windows.size))
        width, height = (max(1, round(side * gain)) for side in windows.size)
        left, top = (export.size[0] - width) // 2, (export.size[1] - height) // 2
        boxed = np.full(
            (export.batch, export.bands, *export.size[::-1]), _PADDING / 255, np.float32
        )
        fitted = cv2.resize(windows.pixels(index), (width, height)).reshape(height, width, -1)
        boxed[0, :, top : top + height, left : left + width] = fitted.transpose(
            2, 0, 1
        ) / np.float32(255)
        output = self._graph.run(None, {self._graph.get_inputs()[0].name: boxed})[0][0].astype(
            float
        )

        centres, sides, angles, scores, classes = self._select(output, floor)
        if not len(scores):
            return nothing(export.oriented)
        centres = (centres - (left, top)) / gain
        half = sides / gain / 2
        view = np.full(len(scores), index)
        if export.oriented:
            corners = (
                half[:, None]
                * [[-1, -1], [1, -1], [1, 1], [-1, 1]]
                @ [1, 1j]
                * np.exp(1j * angles)[:, None]
            )
            shapes = shapely.polygons(np.dstack([corners.real, corners.imag]) + centres[:, None])
            found = from_shapes(shapes, scores, classes, view)
        else:
            found = Detections(np.hstack([centres - half, centres + half]), scores, classes, view)
        found.boxes.clip(0, windows.size * 2, out=found.boxes)
        return found[box_area(found.boxes) > 0]

    def _select(self, output: np.ndarray, floor: float) -> list[np.ndarray]:
        """The centres, sides, angles, scores and classes of the detections to keep."""
        export = self._export
        if export.selects:
            rows = output[output[:, 4] > floor]
            a = rows[:, :2]
            b = rows[:, 2:4]
            scores = rows[:, 4]
            classes = rows[:, 5].astype(np.int64)
            return [
                *((a, b) if export.oriented else ((a + b) / 2, b - a)),
                rows[:, -1],
                scores,
                classes,
            ]
        by_class = slice(4, 4 + len(export.classes))
        rows = output[:, output[by_class].max(0) > floor].T
        columns = [
            rows[:, :2],
            rows[:, 2:4],
            rows[:, -1],
            rows[:, by_class].max(1),
            rows[:, by_class].argmax(1),
        ]
        centres, sides, angles, scores, classes = columns
        kept = []
        for own in (np.flatnonzero(classes == number) for number in np.unique(classes)):
            if export.oriented:
                turned = [(tuple(centres[i]), tuple(sides[i]), np.degrees(angles[i])) for i in own]
                kept += own[cv2.dnn.NMSBoxesRotated(turned, scores[own], 0, _NMS_IOU)].tolist()  # type: ignore[arg-type]
            else:
                upright = np.hstack([centres - sides / 2, sides])[own]
                kept += own[cv2.dnn.NMSBoxes(upright, scores[own], 0, _NMS_IOU)].tolist()  # type: ignore[arg-type]
        return [column[kept] for column in columns]
