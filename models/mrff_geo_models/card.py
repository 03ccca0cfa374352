"""A model folder, and the card that describes it."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .architecture import Architecture
from .errors import ModelError

FORMAT_VERSION = 3
CARD, WEIGHTS, CPU_GRAPH = "card.json", "weights.safetensors", "cpu.onnx"
BUNDLED = Path(__file__).parent / "bundled" / "nano"
RGB = ("red", "green", "blue")


@dataclass(frozen=True)
class Inputs:
    """The pixels that a model expects."""

    bands: tuple[str, ...] = RGB
    resolution: tuple[float, float] | None = None
    """The finest and coarsest metres per pixel that it was trained on, where known."""
    zoom: float = 1.0
    """How much to enlarge a scene when that range or the scene's pixel size is unknown."""
    chosen_bands: dict[str, list[int]] = field(default_factory=dict)
    """By a scene's band layout: the band numbers that training was told to read."""


@dataclass(frozen=True)
class Card:
    classes: tuple[str, ...]
    thresholds: dict[str, float]
    single_pass_thresholds: dict[str, float]
    inputs: Inputs = field(default_factory=Inputs)
    architecture: Architecture | None = None
    """None for a detector that is not ours."""
    outlines: bool = False
    geometry: str = "box"
    merge: str = "union"
    object_pixels: float = 200.0
    """The size that nine objects in ten stay under, in the pixels that the model sees."""
    aliases: dict[str, str] = field(default_factory=dict)
    """Other names that labels give to the classes."""
    precision: str = "float32"
    """Of cpu.onnx"""
    frames: bool = False
    """Whether cpu.onnx lets windows share its early layers. One of format 1 does not."""
    terms: tuple[str, ...] = ()
    data: tuple[dict[str, Any], ...] = ()
    training: dict[str, Any] = field(default_factory=dict)
    accuracy: dict[str, Any] = field(default_factory=dict)
    known_failures: tuple[str, ...] = ()

    def save(self, folder: Path) -> None:
        fields = {"format_version": FORMAT_VERSION, **asdict(self)}
        (folder / CARD).write_text(json.dumps(fields, indent=1, ensure_ascii=False) + "\n", "utf-8")


def _tupled(fields: dict[str, Any]) -> dict[str, Any]:
    return {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}


def damaged(path: Path, cause: object) -> ModelError:
    reason = str(cause).partition("\n")[0][:160]
    return ModelError(
        f"The model file {path} is damaged ({reason}); copy or train the model again."
    )


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ModelError(
            f"Cannot read {path} ({error.strerror}); a model is the whole folder that "
            "`mrff-geo train` wrote, or an Ultralytics .onnx file."
        ) from error


def load_card(folder: Path) -> Card:
    try:
        fields = _tupled(json.loads(read_file(folder / CARD)))
        if (version := fields.pop("format_version")) > FORMAT_VERSION:
            raise ModelError(
                f"The model {folder} has format {version}; upgrade mrff-geo to use it."
            )
        fields["inputs"] = Inputs(**_tupled(fields["inputs"]))
        fields["architecture"] = Architecture(**_tupled(fields["architecture"]))
        card = Card(**fields)
        for name in card.classes:
            float(card.thresholds[name] + card.single_pass_thresholds[name])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise damaged(folder / CARD, repr(error)) from error
    return card


def checksum(*paths: Path) -> str:
    return hashlib.sha256(b"".join(map(read_file, paths))).hexdigest()
