"""From folders, globs, lists and STAC to the headers of scenes."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import OptionError, SceneError
from ..labels.table import read_text
from ..paths import PathLike, file_name, files_under, is_remote, redact
from ..scenes import vrt
from ..scenes.header import SUFFIXES, Header, read_header
from .entry import Entry

_PREVIEW = {
    "browse",
    "preview",
    "thumb",
    "thumbnail",
    "quicklook",
    "overview",
    "ovr",
    "layout",
    "icon",
}
_MASK = {"mask", "masks", "udm", "udm2"}
_MASK_IF_ONE_BAND = {"cloud", "clouds", "cld", "qa", "scl", "dem", "dsm", "dtm"}
_HEADER_THREADS = 8


@dataclass
class Inventory:
    headers: list[Header] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """By path: what the file is, if not a scene."""
    failed: dict[str, str] = field(default_factory=dict)


def _entries(item: str, asset: str | None, listed: bool = False) -> Iterator[Entry]:
    suffix = Path(file_name(item)).suffix.lower()
    if suffix in (".json", ".geojson"):
        from .stac import read_stac

        yield from read_stac(item, asset)
    elif is_remote(item):
        yield Entry(item)
    elif os.path.isdir(item):
        yield from (Entry(str(path), found=True) for path in files_under(Path(item)))
    elif not os.path.exists(item) and (matches := sorted(glob.glob(item, recursive=True))):
        for match in matches:
            yield from (
                _entries(match, asset)
                if os.path.isdir(match) or match.endswith("json")
                else [Entry(match, found=True)]
            )
    elif not os.path.exists(item) and not listed:
        raise OptionError(f"No file or folder matches {item}; check the path.")
    elif suffix in (".txt", ".lst") and not listed:
        for line in read_text(Path(item)).splitlines():
            if (line := line.strip().strip('"')) and not line.startswith("#"):
                yield from _entries(
                    line if is_remote(line) else str(Path(item).parent / line), asset, True
                )
    else:
        yield Entry(item)


def _words(path: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", Path(path).stem.lower()))


def _not_imagery(path: str) -> str | None:
    """What a file's name gives away, among those that a vendor's delivery holds."""
    if not path.lower().endswith(SUFFIXES):
        return "sidecar"
    return "preview" if _words(path) & _PREVIEW else "mask" if _words(path) & _MASK else None


def take_inventory(
    inputs: Sequence[PathLike | Sequence[PathLike]],
    asset: str | None,
    height: float | None,
    dem: PathLike | None,
) -> Inventory:
    inventory, entries = Inventory(), dict[str, Entry]()
    items = [
        item
        for given in inputs
        for item in ([given] if isinstance(given, str | os.PathLike) else given)
    ]
    for entry in (entry for item in items for entry in _entries(os.fspath(item), asset)):
        if entry.found and (kind := _not_imagery(entry.source)):
            inventory.skipped[entry.source] = kind
        else:
            entries.setdefault(
                entry.source if is_remote(entry.source) else os.path.realpath(entry.source), entry
            )

    def read(entry: Entry) -> Header | SceneError:
        try:
            header = read_header(
                vrt.stacked(entry.colours) if entry.colours else entry.source,
                height,
                dem,
                entry.name,
            )
        except SceneError as error:
            return error
        return replace(header, acquired=entry.acquired or header.acquired)

    with ThreadPoolExecutor(_HEADER_THREADS) as pool:
        headers = list(pool.map(read, entries.values()))
    mapped = any(isinstance(header, Header) and header.placement.crs for header in headers)
    for entry, header in zip(entries.values(), headers, strict=True):
        path = redact(entry.source)
        if isinstance(header, SceneError):
            inventory.failed[path] = str(header)
        elif entry.found and len(header.roles) == 1 and _words(path) & _MASK_IF_ONE_BAND:
            inventory.skipped[path] = "mask"
        elif mapped and entry.found and not header.placement.georeferenced:
            inventory.skipped[path] = "picture with no georeference"
        elif mapped and not header.placement.crs:
            inventory.failed[path] = (
                f"{header.name} has no CRS, and the other scenes have; assign it one."
            )
        else:
            inventory.headers.append(header)
    uses = Counter(header.name for header in inventory.headers)
    inventory.headers = [
        replace(h, name=h.path) if uses[h.name] > 1 else h for h in inventory.headers
    ]
    return inventory
