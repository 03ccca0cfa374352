"""Recipes: the settings of a training run, by name or from a TOML file."""

import fnmatch
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ..errors import OptionError
from ..geometry import box_shapes
from ..labels.dataset import Labelling, read_dataset
from ..labels.table import UNSURE, LabelledScene
from ..paths import PathLike


@dataclass(frozen=True)
class RecipeSource:
    """A folder under DATA that holds `train` and `val`."""

    folder: str
    labels: Sequence[str]
    """The classes of which it has no unlabelled object."""
    absent: Sequence[str] = ()
    """Classes that it does not label, but that its `train` images hold only where `unsure` says."""
    unsure: dict[str, list[list[float]]] = field(default_factory=dict)
    """By an image's name: boxes in its pixels where an unlabelled object may be.

    They are not background when training or choosing thresholds. Scores take no heed of them.
    """
    images: str = "*"
    resolution: float | None = None
    credit: str = ""
    terms: str = ""

    def completed(self, scene: LabelledScene, split: str) -> LabelledScene:
        """The scene with what this source says of it."""
        boxes = box_shapes(np.reshape(self.unsure.get(scene.header.name, []), (-1, 4)))
        return replace(
            scene,
            shapes=np.r_[scene.shapes, boxes],
            names=np.r_[scene.names, np.full(len(boxes), "")],
            roles=np.r_[scene.roles, np.full(len(boxes), UNSURE)],
            source=f"{self.folder}/{self.images}",
            classes=frozenset(self.labels).union(self.absent if split == "train" else ()),
        )


@dataclass(frozen=True)
class Recipe:
    paper: bool = False
    from_scratch: bool = False
    size: str | None = None
    mask_head: str | None = None
    steps: int | None = None
    crop: int | None = None
    batch: int = 16
    learning_rate: float | None = None
    markings: bool = False
    geometry: str | None = None
    classes: Sequence[str] = ()
    rename: dict[str, str] = field(default_factory=dict)
    terms: Sequence[str] = ()
    known_failures: Sequence[str] = ()
    sources: Sequence[RecipeSource] = ()

    def read(self, root: PathLike, split: str) -> list[LabelledScene]:
        scenes: list[LabelledScene] = []
        for source in self.sources:
            labelling = Labelling(rename=self.rename, complete=True, resolution=source.resolution)
            scenes += [
                source.completed(scene, split)
                for scene in read_dataset([Path(root, source.folder, split)], labelling).scenes
                if fnmatch.fnmatch(scene.header.name, source.images)
            ]
        return scenes


_NAMED = {
    "fast": Recipe(),
    "paper": Recipe(
        paper=True, from_scratch=True, size="paper", crop=416, batch=8, learning_rate=1e-3
    ),
}


def load_recipe(name: PathLike) -> Recipe:
    if name in _NAMED:
        return _NAMED[str(name)]
    try:
        fields = tomllib.loads(Path(name).read_text("utf-8-sig"))
        fields["sources"] = [RecipeSource(**source) for source in fields.get("sources", ())]
        return Recipe(**fields)
    except (OSError, ValueError, TypeError) as error:
        raise OptionError(
            f"Cannot use the recipe {name} ({error}); give fast, paper or a TOML file."
        ) from error
