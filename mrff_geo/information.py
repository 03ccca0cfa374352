"""`mrff_geo.info`"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from mrff_geo_models.card import BUNDLED, CARD

from . import crs as systems
from . import vectors
from .errors import OptionError
from .labels.dataset import Labelling, class_counts, read_dataset
from .labels.discover import LABEL_SUFFIXES
from .labels.table import IGNORED, REJECTED
from .labels.vector import class_field_of
from .model import Model, ModelLike, load_model
from .names import fold
from .paths import PathLike, file_name, files_under
from .scenes.areas import AreaLike
from .scenes.header import SUFFIXES, read_header
from .scenes.scene import Reading, open_scene
from .settings import Cutting

Facts = dict[str, Any]


def info(
    *paths: PathLike,
    model: ModelLike = None,
    bands: Sequence[int] | None = None,
    resolution: float | None = None,
    aoi: AreaLike | None = None,
    complete: bool = False,
    class_field: str | None = None,
    rename: Mapping[str, str] | None = None,
    point_size: float | None = None,
) -> Facts:
    """What the product makes of a scene, of labels with their scenes, or of a model."""
    if not paths:
        return _model(load_model(model))
    first = vectors.split_layer(paths[0])[0]
    suffix = Path(file_name(first)).suffix.lower()
    if len(paths) == 1:
        if (
            suffix == ".onnx"
            or Path(first, CARD).exists()
            or (first == BUNDLED.name and not os.path.exists(first))
        ):
            return _model(load_model(first))
        if suffix in vectors.SUFFIXES:
            return _layer(paths[0], class_field)
        if suffix not in LABEL_SUFFIXES and not os.path.isdir(first):
            return _scene(first, load_model(model), Reading(bands, resolution))
        if not os.path.isdir(first):
            paths = (*paths, *_images_beside(Path(first)))
    return _labels(
        paths, Labelling(class_field, rename or {}, point_size or 1.0, aoi, complete, resolution)
    )


def _images_beside(labels: Path) -> list[Path]:
    return [
        path for path in files_under(labels.absolute().parent) if path.suffix.lower() in SUFFIXES
    ]


def _model(model: Model) -> Facts:
    return {"kind": "model", "name": model.name, "checksum": model.checksum, **asdict(model.card)}


def _scene(path: str, model: Model, reading: Reading) -> Facts:
    header = read_header(path)
    crs = header.placement.crs
    facts = {
        "kind": "scene",
        "name": header.name,
        "width": header.shape[1],
        "height": header.shape[0],
        "dtype": header.dtype,
        "band_roles": list(header.roles),
        "crs": crs and systems.parse(crs).name,
        "placement": header.placement.remark,
        "resolution_m": header.resolution,
        "acquired": header.acquired,
        "model": model.name,
    }
    try:
        scene = open_scene(header, model.card.inputs, reading)
        tiling = Cutting().tiling(scene.grid, model.card)
    except OptionError as error:
        return facts | {"refused": str(error)}
    return facts | {
        "bands": list(scene.bands),
        "stretch": scene.stretch and vars(scene.stretch),
        "working_resolution_m": scene.grid.resolution,
        "windows": tiling.x.count * tiling.y.count,
        "reading": scene.describe(),
    }


def _layer(source: PathLike, class_field: str | None) -> Facts:
    """Vector labels with no imagery to lay them on."""
    frame = vectors.read_vectors(source)
    field = class_field_of(frame, class_field)
    return {
        "kind": "labels",
        "features": len(frame),
        "geometry": sorted(set(frame.geom_type)),
        "crs": frame.crs and frame.crs.name,
        "fields": [name for name in frame.columns if name != frame.geometry.name],
        "classes": {name: {"count": n} for name, n in frame[field].map(fold).value_counts().items()}
        if field
        else {},
        "note": "Pass the scenes too, for sizes and for what would be skipped.",
    }


def _labels(paths: Sequence[PathLike], labelling: Labelling) -> Facts:
    dataset = read_dataset(paths, labelling)
    scenes, classes = dataset.scenes, {}
    names = np.concatenate([scene.names[scene.objects] for scene in scenes])
    pixels = np.concatenate([scene.sizes for scene in scenes])
    metres = np.concatenate([scene.sizes * (scene.pixel_size or np.nan) for scene in scenes])
    for name, count in sorted(class_counts(scenes).items()):
        classes[name] = {"count": count} | {
            f"size_{unit}_10_50_90": np.percentile(sizes[names == name], [10, 50, 90])
            .round(1)
            .tolist()
            for unit, sizes in (("px", pixels), ("m", metres))
            if np.isfinite(sizes[names == name]).all()
            and any(scene.kind != "point" for scene in scenes)
        }
    return {
        "kind": "labels",
        "formats": dataset.formats,
        "shapes": sorted({scene.kind for scene in scenes}),
        "scenes": len(scenes),
        "objects": len(names),
        "classes": classes,
        "rejected": sum(int((scene.roles == REJECTED).sum()) for scene in scenes),
        "ignored": sum(int((scene.roles == IGNORED).sum()) for scene in scenes),
        "skipped": dict(dataset.notes.places),
    }
