"""YOLO and DOTA: one text file for each image, one object a line."""

from pathlib import Path

import numpy as np
import shapely
import yaml

from ..errors import LabelError
from .images import Images
from .table import IGNORED, OBJECT, Notes, Row, Source, box_row, numbers, read_text

_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "data.yaml", "dataset.yaml", "data.yml")
_Line = tuple[list[str], str]


def read_text_labels(paths: list[Path], images: Images, notes: Notes) -> list[Source]:
    files: dict[Path, list[_Line]] = {}
    for path in paths:
        if image := images.find(path.stem, path):
            lines = enumerate(read_text(path).splitlines(), 1)
            files[image] = [
                (line.split(), f"{path.name} line {number}")
                for number, line in lines
                if line.strip()
                and not line.lstrip().lower().startswith(("imagesource:", "gsd:", "#"))
            ]
            folder = path.parent
        elif path.name not in _NAME_LISTS:
            notes.add("Label files with no image, skipped", path.name)
    if not files:
        return []
    every = [line for lines in files.values() for line in lines]
    if (
        every
        and len(every[0][0]) >= 9
        and any(c.isalpha() and c not in "eE" for c in every[0][0][8])
    ):
        return [
            Source(
                str(folder),
                "DOTA",
                {image: [_dota(*x) for x in lines] for image, lines in files.items()},
            )
        ]
    names = _class_names(folder, {int(numbers(words[:1], where)[0]) for words, where in every})
    rows = {image: [_yolo(*line, names, notes) for line in lines] for image, lines in files.items()}
    return [Source(str(folder), "YOLO", rows, set(names.values()), normalised=True)]


def _dota(words: list[str], where: str) -> Row:
    if len(words) < 9:
        raise LabelError(f"{where} is not a DOTA line; write eight numbers, then the class.")
    graded = len(words) > 9 and words[-1].isdigit()
    name = " ".join(words[8 : -1 if graded else None])
    corners = np.reshape(numbers(words[:8], where), (4, 2))
    return Row(
        name, shapely.Polygon(corners), where, IGNORED if graded and int(words[-1]) else OBJECT
    )


def _yolo(words: list[str], where: str, names: dict[int, str], notes: Notes) -> Row:
    number, *values = numbers(words, where)
    if len(values) < 4 or max(values) > 2 or number not in names:
        raise LabelError(
            f"{where} is not a YOLO line; write the number of one of the {len(names)} classes, "
            "then x, y, width and height as shares of the image."
        )
    if len(values) >= 6:
        points = np.reshape(values[: len(values) // 2 * 2], (-1, 2))
        return Row(names[int(number)], shapely.Polygon(points), where)
    x, y, width, height = values[:4]
    corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    return box_row(names[int(number)], corners, where, OBJECT, notes)


def _class_names(folder: Path, used: set[int]) -> dict[int, str]:
    lists = (place / name for place in (folder, *folder.parents[:2]) for name in _NAME_LISTS)
    path = next((path for path in lists if path.is_file()), None)
    if path is None:
        return {number: f"class_{number}" for number in used}
    if path.suffix in (".yaml", ".yml"):
        try:
            names = yaml.safe_load(read_text(path))["names"]
            if isinstance(names, dict):
                return {int(number): str(name) for number, name in names.items()}
        except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
            raise LabelError(
                f"{path} has no readable `names`; list the classes under that key."
            ) from error
    else:
        names = [line for line in read_text(path).splitlines() if line.strip()]
    from_one = 0 not in used and len(names) in used
    return dict(enumerate(map(str, names), from_one))
