"""The model folder while it is being made. What was there stays whole until the new is ready."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from mrff_geo_models.card import CARD, Card

from ..errors import OutputError, TrainingError


class ModelFolder:
    def __init__(self, path: Path, resume: bool, overwrite: bool) -> None:
        self.path, self.resume = path, resume
        self._unfinished = path / ".unfinished"
        self.checkpoint = self._unfinished / "checkpoint.safetensors"
        if resume and not self.checkpoint.exists():
            raise TrainingError(f"{path} holds no unfinished run; leave out --resume.")
        if self.checkpoint.exists() and not (resume or overwrite):
            raise OutputError(
                f"{path} holds an unfinished run; go on with --resume, or start again with "
                "--overwrite."
            )
        if path.is_file() or (
            path.is_dir()
            and not (path / CARD).exists()
            and any(p != self._unfinished for p in path.iterdir())
        ):
            raise OutputError(f"{path} is there already and is not a model; choose a new folder.")
        if (path / CARD).exists() and not (resume or overwrite):
            raise OutputError(
                f"{path} holds a model already; choose a new folder, or use --overwrite."
            )

    @contextmanager
    def working(self, card: Card) -> Iterator[Path]:
        """A scratch folder for the run that is to make this card."""
        plan = {key: asdict(card)[key] for key in ("classes", "inputs", "architecture", "data")}
        note, scratch = self._unfinished / "plan.json", self._unfinished / "scratch"
        if self.resume and note.read_text("utf-8") != json.dumps(plan):
            raise TrainingError(
                f"The run in {self.path} had other labels or options; give the same, or use "
                "--overwrite."
            )
        try:
            shutil.rmtree(scratch if self.resume else self._unfinished, ignore_errors=True)
            (scratch / "model").mkdir(parents=True)
            note.write_text(json.dumps(plan), "utf-8")
            yield scratch
        except OSError as error:
            raise OutputError(
                f"Cannot write in {self.path} ({error}); make room and allow writing there."
            ) from error
        finally:
            shutil.rmtree(
                scratch if self.checkpoint.exists() else self._unfinished, ignore_errors=True
            )

    def publish(self, made: Path, finished: bool) -> None:
        for file in sorted(made.iterdir(), key=lambda file: file.name == CARD):
            file.replace(self.path / file.name)
        if finished:
            self.checkpoint.unlink()
