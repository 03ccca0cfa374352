"""From whatever paths the user passes to labelled scenes."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from ..errors import LabelError
from ..messages import log
from ..names import fold
from ..paths import PathLike
from ..scenes.areas import AreaLike, read_area
from ..scenes.header import read_header
from .clean import clean, kind_of
from .discover import Argument, read_sources
from .table import IGNORED, OBJECT, LabelledScene, Notes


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


def read_dataset(data: Sequence[PathLike], labelling: Labelling) -> Dataset:
    if labelling.point_size is not None and not 0 < labelling.point_size < 1e6:
        raise LabelError(f"--point-size {labelling.point_size} is no size; give metres above 0.")
    notes, header_of = Notes(), cache(read_header)
    arguments = [Argument(item) for item in data]
    splits = {image: own.split_of(image) for own in arguments for image in own.images}
    if not splits:
        raise LabelError(
            "There is no imagery in what was passed; pass the scenes as well as their labels."
        )

    aoi_file = labelling.aoi if isinstance(labelling.aoi, str | os.PathLike) else None
    sources = read_sources(arguments, header_of, labelling.class_field, aoi_file, notes)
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
