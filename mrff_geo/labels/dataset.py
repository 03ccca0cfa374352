"""From whatever paths the user passes to labelled scenes."""

import json
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from .. import vectors
from ..errors import LabelError
from ..messages import log
from ..names import fold
from ..paths import PathLike, files_under, same_file
from ..scenes import header as rasters
from ..scenes.areas import AreaLike, read_area
from .clean import clean, kind_of
from .coco import read_coco
from .images import Images
from .spreadsheet import NotLabels, read_csv
from .table import IGNORED, OBJECT, LabelledScene, Notes, Source, read_text
from .text import read_text_labels
from .vector import read_vector
from .voc import read_voc

LABEL_SUFFIXES = (*vectors.SUFFIXES, ".json", ".xml", ".txt", ".csv", ".tsv")
_SPLIT = re.compile(r"(train|val|test)(ing|id|idation)?\d*", re.IGNORECASE)


@dataclass(frozen=True)
class Labelling:
    """The user's say in how labels are read."""

    class_field: str | None = None
    rename: Mapping[str, str] = field(default_factory=dict)
    point_size: float | None = None
    aoi: AreaLike | None = None
    complete: bool = False
    resolution: float | None = None


@dataclass
class Dataset:
    scenes: list[LabelledScene]
    splits: list[str | None]
    """By scene: train, val or test, if a folder that was passed has it in one so named."""
    formats: list[str]
    notes: Notes

    def split(self, *names: str | None) -> list[LabelledScene]:
        return [
            scene for scene, split in zip(self.scenes, self.splits, strict=True) if split in names
        ]

    def report(self) -> None:
        for line in self.notes.lines():
            log.info("%s", line)


def class_counts(scenes: Sequence[LabelledScene]) -> Counter[str]:
    return Counter(name for scene in scenes for name in scene.names[scene.objects].tolist())


def _files(item: PathLike) -> tuple[list[Path], list[Path]]:
    """The images and the possible label files that an argument stands for."""
    path = Path(vectors.split_layer(item)[0]).absolute()
    if not path.exists():
        raise LabelError(f"There is no file or folder {item}; check the path.")
    files = files_under(path) if path.is_dir() else [path]
    images = [file for file in files if file.suffix.lower() in rasters.SUFFIXES]
    labels = [
        f for f in files if f.suffix.lower() in LABEL_SUFFIXES and not f.name.endswith(".aux.xml")
    ]
    if path.is_file() and not labels:
        images = files
    return images, labels


def read_dataset(data: Sequence[PathLike], labelling: Labelling) -> Dataset:
    if labelling.point_size is not None and not 0 < labelling.point_size < 1e6:
        raise LabelError(f"--point-size {labelling.point_size} is no size; give metres above 0.")
    notes, found, header_of = Notes(), [_files(item) for item in data], cache(rasters.read_header)
    splits: dict[Path, str | None] = {}
    for item, (images, _) in zip(data, found, strict=True):
        for image in images:
            folders = image.parts[len(Path(item).absolute().parts) : -1]
            splits[image] = next((m[1].lower() for m in map(_SPLIT.fullmatch, folders) if m), None)
    if not splits:
        raise LabelError(
            "There is no imagery in what was passed; pass the scenes as well as their labels."
        )

    sources: list[Source] = []
    every, per_image = Images(splits), dict[tuple[str, Path], list[Path]]()
    aoi_file = (
        vectors.split_layer(labelling.aoi) if isinstance(labelling.aoi, str | os.PathLike) else None
    )
    for item, (own_images, labels) in zip(data, found, strict=True):
        named, layer = not os.path.isdir(item), vectors.split_layer(item)[1]
        for path in labels:
            suffix, content = path.suffix.lower(), {}
            if aoi_file and same_file(path, aoi_file[0]) and not named and not aoi_file[1]:
                continue
            if suffix == ".json":
                content = _json(path)
            if suffix in (".xml", ".txt"):
                per_image.setdefault((suffix, path.parent if named else Path(item)), []).append(
                    path
                )
            elif suffix in vectors.SUFFIXES or content.get("type") == "FeatureCollection":
                beside = [image for image in own_images if path.parent in image.parents]
                headers = {image: header_of(image) for image in beside or own_images or splits}
                name = vectors.with_layer(path, layer) if layer else str(path)
                sources.append(read_vector(name, headers, labelling.class_field, notes))
            elif suffix == ".json" and (named or "annotations" in content):
                sources.append(read_coco(path, content, every, notes))
            elif suffix != ".json":
                try:
                    sources.append(read_csv(path, every, labelling.class_field, notes))
                except NotLabels:
                    if named or len(labels) == 1:
                        raise
                    notes.add("Tables that hold no boxes, skipped", path.name)
    for (suffix, _), paths in per_image.items():
        sources += (read_voc if suffix == ".xml" else read_text_labels)(paths, every, notes)
    sources = [source for source in sources if source.rows]
    if not sources:
        raise LabelError(
            "No labels match the imagery; pass a GeoPackage, Shapefile, GeoJSON, COCO or CSV file, "
            "or VOC, YOLO or DOTA files named like their images."
        )
    if labelling.complete:
        for image in splits.keys() - {image for source in sources for image in source.rows}:
            sources[0].rows[image] = []

    renames = {fold(old): fold(new) for old, new in labelling.rename.items()}
    aoi, scenes, used = read_area(labelling.aoi), [], []

    def rename(name: str) -> str:
        return renames.get(fold(name), fold(name))

    for source in sources:
        kind = kind_of(source)
        names = source.classes | {
            row.name for rows in source.rows.values() for row in rows if row.role == OBJECT
        }
        classes = frozenset(filter(None, map(rename, names)))
        for image, rows in sorted(source.rows.items()):
            header = header_of(image)
            ground = aoi.on(header) if aoi else None
            partial = source.partial and aoi is None and not labelling.complete
            if (ground is not None and ground.area == 0) or (
                partial and all(r.role == IGNORED for r in rows)
            ):
                continue
            size = labelling.point_size and labelling.point_size / (
                labelling.resolution or header.resolution or 1
            )
            table = clean(rows, header, source, kind, size, rename, notes)
            scenes.append(
                LabelledScene(
                    header,
                    source.name,
                    *table,
                    kind,
                    classes,
                    partial,
                    ground,
                    labelling.resolution,
                )
            )
            used.append(image)
    notes.add(
        "Images with no labels, not used",
        *sorted(image.name for image in splits.keys() - set(used)),
    )
    if not scenes:
        raise LabelError(
            "No labelled ground is left; check --aoi, and in a result set each reviewed "
            "feature's status."
        )
    return Dataset(
        scenes, [splits[image] for image in used], sorted({s.format for s in sources}), notes
    )


def _json(path: Path) -> dict:
    try:
        content = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise LabelError(f"{path} is not well-formed JSON ({error}); mend or remove it.") from error
    return content if isinstance(content, dict) else {}
