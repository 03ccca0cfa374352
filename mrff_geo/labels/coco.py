"""COCO: one JSON file for a set of images, with boxes, polygons or run-length masks."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine

from ..errors import LabelError
from ..scenes.areas import polygons_of
from .images import Images
from .table import IGNORED, OBJECT, Notes, Row, Source, box_row, numbers


def read_coco(path: Path, content: dict[str, Any], images: Images, notes: Notes) -> Source:
    try:
        names = {
            str(category["id"]): str(category["name"] or "") for category in content["categories"]
        }
        source, rows_of = Source(str(path), "COCO", classes=set(names.values())), {}
        for entry in content["images"]:
            image = images.find(entry["file_name"], path)
            rows_of[str(entry["id"])] = [] if image is None else source.rows.setdefault(image, [])
            if image is None:
                notes.add("Listed images that are not there, skipped", entry["file_name"])
        for number, item in enumerate(content["annotations"], 1):
            where = f"{path.name} annotation {item.get('id', number)}"
            rows_of[str(item["image_id"])].append(
                _row(names[str(item["category_id"])], item, where, notes)
            )
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise LabelError(
            f"{path} is not whole COCO: it lacks or misuses {error}; check its images, categories "
            "and annotations."
        ) from error
    return source


def _row(name: str, item: dict[str, Any], where: str, notes: Notes) -> Row:
    role = IGNORED if item.get("iscrowd") in (1, "1") else OBJECT
    outline = item.get("segmentation") or []
    if isinstance(outline, dict):
        parts = polygons_of(_mask(outline), Affine.identity())
    else:
        parts = [
            shapely.Polygon(np.reshape(numbers(ring, where), (-1, 2)))
            for ring in outline
            if len(ring) >= 6
        ]
    if parts:
        return Row(name, parts[0] if len(parts) == 1 else shapely.MultiPolygon(parts), where, role)
    x, y, width, height = numbers(item["bbox"], where)
    return box_row(name, (x, y, x + width, y + height), where, role, notes)


def _mask(encoded: dict[str, Any]) -> np.ndarray:
    """Runs of background and object in turn, down the columns."""
    runs = encoded["counts"]
    if isinstance(runs, str):
        # Five bits a character, lowest first, signed; from the fourth, relative to two runs back.
        runs, value, bits = [], 0, 0
        for code in encoded["counts"].encode():
            value, bits = value | ((code - 48) & 31) << bits, bits + 5
            if not (code - 48) & 32:
                value -= ((code - 48) & 16) << (bits - 4)
                runs.append(value + (runs[-2] if len(runs) > 2 else 0))
                value = bits = 0
    rows, columns = encoded["size"]
    if sum(runs) != rows * columns or rows * columns > 2**31:
        raise ValueError("the size of a run-length mask")
    return np.ascontiguousarray(
        np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(columns, rows).T
    )
