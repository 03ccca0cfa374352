"""Finds the images and the label files among the user's paths, and recognises their formats."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from .. import vectors
from ..errors import LabelError
from ..paths import PathLike, files_under, same_file
from ..scenes import header as rasters
from .coco import read_coco
from .images import Images
from .spreadsheet import NotLabels, read_csv
from .table import Notes, Source, read_text
from .text import read_text_labels
from .vector import read_vector
from .voc import read_voc

LABEL_SUFFIXES = (*vectors.SUFFIXES, ".json", ".xml", ".txt", ".csv", ".tsv")
_ONE_FOR_EACH_IMAGE = {".xml": read_voc, ".txt": read_text_labels}
_SPLIT = re.compile(r"(train|val|test)(ing|id|idation)?\d*", re.IGNORECASE)


class Argument:
    """The images and the possible label files that one of the user's paths stands for."""

    def __init__(self, item: PathLike) -> None:
        name, self.layer = vectors.split_layer(item)
        self.path = Path(name).absolute()
        if not self.path.exists():
            raise LabelError(f"There is no file or folder {name}; check the path.")
        self.is_file = not self.path.is_dir()
        files = [self.path] if self.is_file else files_under(self.path)
        files = [file for file in files if not file.name.endswith(".aux.xml")]
        self.labels = [file for file in files if file.suffix.lower() in LABEL_SUFFIXES]
        self.images = [file for file in files if file.suffix.lower() in rasters.SUFFIXES]
        if self.is_file and not self.labels:
            self.images = files

    def split_of(self, image: Path) -> str | None:
        folders = image.parts[len(self.path.parts) : -1]
        return next((match[1].lower() for match in map(_SPLIT.fullmatch, folders) if match), None)


def read_sources(
    arguments: Sequence[Argument],
    header_of: Callable[[Path], rasters.Header],
    class_field: str | None,
    aoi_file: PathLike | None,
    notes: Notes,
) -> list[Source]:
    """Every set of labels that matches some image. `aoi_file` may lie among them, and is none."""
    every = list(dict.fromkeys(image for argument in arguments for image in argument.images))
    images, sources = Images(every), []
    per_image: dict[tuple[str, Path], list[Path]] = {}
    for argument, path in ((own, path) for own in arguments for path in own.labels):
        if aoi_file and not argument.is_file and same_file(path, aoi_file):
            continue
        suffix = path.suffix.lower()
        content = _json(path) if suffix == ".json" else {}
        if suffix in _ONE_FOR_EACH_IMAGE:
            folder = path.parent if argument.is_file else argument.path
            per_image.setdefault((suffix, folder), []).append(path)
        elif suffix in vectors.SUFFIXES or content.get("type") == "FeatureCollection":
            beside = [image for image in argument.images if path.parent in image.parents]
            headers = {image: header_of(image) for image in beside or argument.images or every}
            name = vectors.with_layer(path, argument.layer) if argument.layer else str(path)
            sources.append(read_vector(name, headers, class_field, notes))
        elif suffix == ".json":
            if argument.is_file or "annotations" in content:
                sources.append(read_coco(path, content, images, notes))
        else:
            try:
                sources.append(read_csv(path, images, class_field, notes))
            except NotLabels:
                if len(argument.labels) == 1:
                    raise
                notes.add("Tables that hold no boxes, skipped", path.name)
    for (suffix, _), paths in per_image.items():
        sources += _ONE_FOR_EACH_IMAGE[suffix](paths, images, notes)
    return [source for source in sources if source.rows]


def _json(path: Path) -> dict:
    try:
        content = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise LabelError(f"{path} is not well-formed JSON ({error}); mend or remove it.") from error
    return content if isinstance(content, dict) else {}
