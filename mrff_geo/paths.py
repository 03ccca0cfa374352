"""Paths and URLs, and keeping a URL's secrets out of everything that we show or store."""

import os
import re
from pathlib import Path, PurePosixPath, PureWindowsPath

PathLike = str | os.PathLike[str]

_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(://[^\s?]*|/vsi\w+)\?[^\s'\"]*")
_BARE_QUERY = re.compile(r"\?[\w.%-]+=[^\s'\"]*")


def is_remote(path: str) -> bool:
    """Whether only GDAL can say if this exists: a URL, a /vsi path or a subdataset's name."""
    return bool(re.match(r"[a-z0-9+]{2,}://|/vsi|[A-Z][A-Z0-9_]+:", path))


def redact(text: str) -> str:
    """The text without the logins and query strings of its URLs."""
    return _BARE_QUERY.sub("", _QUERY.sub(r"\1", _LOGIN.sub("", text)))


def file_name(path: str) -> str:
    if not is_remote(path) and "/" in path and not PureWindowsPath(path).drive:
        return PurePosixPath(path).name
    return PureWindowsPath(redact(path)).name  # which splits at either kind of slash


def same_file(a: PathLike, b: PathLike) -> bool:
    return os.path.exists(a) and os.path.exists(b) and os.path.samefile(a, b)


def files_under(folder: Path) -> list[Path]:
    """Every file below a folder, in order, but for hidden ones and what macOS adds to archives."""
    files = []
    for root, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        files += [Path(root, name) for name in names if not name.startswith(".")]
    return sorted(files)
