"""One thing that a survey's inputs point at."""

from typing import NamedTuple


class Entry(NamedTuple):
    source: str
    found: bool = False
    """It turned up in a folder or a glob, so it may not be a scene at all."""
    name: str | None = None
    acquired: str | None = None
    colours: dict[str, str] | None = None
    """By colour, the files of a scene that has one for each band."""
