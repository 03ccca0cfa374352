"""Finds the image that a label file speaks of."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from ..errors import LabelError
from ..scenes.header import SUFFIXES


class Images:
    """Images match by stem, since the names inside label files are so often out of date."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in paths:
            self._by_stem[path.stem.casefold()].append(path)

    def find(self, name: str, label_file: Path) -> Path | None:
        """The image of that name; of several, the one whose folders are most like the label's."""
        given = PureWindowsPath(name.strip())  # which splits at either kind of slash
        stem = given.stem if given.suffix.lower() in SUFFIXES else given.name
        paths = self._by_stem.get(stem.casefold(), [])
        if len(paths) < 2:
            return next(iter(paths), None)

        def likeness(path: Path) -> tuple[int, int, int]:
            parts = set(path.parts)
            return (
                len(parts & set(given.parts)),
                len(parts & set(label_file.parts)),
                -len(path.parts),
            )

        best, second, *_ = sorted(paths, key=likeness, reverse=True)
        if likeness(best) == likeness(second):
            raise LabelError(
                f"{label_file.name} could mean {best} or {second}; rename or move one."
            )
        return best
