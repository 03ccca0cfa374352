"""Files are made elsewhere, and take their name only when they are whole."""

import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .. import vectors
from ..errors import OutputError
from ..paths import same_file

_STALE_INDEXES = (".qix", ".sbn", ".sbx", ".prj")  # of a Shapefile that is being replaced


def check_place(path: Path, inputs: Sequence[object]) -> None:
    """Refuse a path that cannot be written, or that is one of the run's inputs."""
    try:
        if any(
            isinstance(i, str | os.PathLike) and same_file(path, vectors.split_layer(i)[0])
            for i in inputs
        ):
            raise OutputError(f"{path} is an input of this run; choose another output.")
        if path.is_dir():
            raise OutputError(f"{path} is a folder; name a file in it.")
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise OutputError(
            f"Cannot write {path} ({error.strerror}); choose another place."
        ) from error
    if path.exists() and not os.access(path, os.W_OK):
        raise OutputError(f"{path} is read-only; allow writing, or choose another output.")


def check_free(path: Path, overwrite: bool, inputs: Sequence[object], suffix: str) -> None:
    """For an output that is one whole file of ours."""
    if path.suffix.lower() != suffix:
        raise OutputError(f"{path} must end in {suffix}; rename it.")
    check_place(path, inputs)
    if path.exists() and not overwrite:
        raise OutputError(f"{path} is there already; choose another name, or use --overwrite.")


def put(made: Path, target: Path, overwrite: bool) -> None:
    """Move a file, and any that go with it, to its place. FileExistsError if that is taken."""
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".mrff-geo-") as beside:
        parts = sorted(made.parent.iterdir(), key=lambda part: part == made)
        names = [target if part == made else target.with_suffix(part.suffix) for part in parts]
        for part in parts:
            shutil.copyfile(part, Path(beside, part.name))
            with open(Path(beside, part.name), "rb+") as file:
                os.fsync(file.fileno())
        if not overwrite and (taken := [name for name in names if name.exists()]):
            raise FileExistsError(17, f"{taken[0].name} has appeared")
        for suffix in _STALE_INDEXES if made.suffix == ".shp" and overwrite else ():
            target.with_suffix(suffix).unlink(missing_ok=True)
        for part, name in zip(parts, names, strict=True):
            (Path.replace if overwrite else _rename_onto_free)(Path(beside, part.name), name)


def _rename_onto_free(source: Path, target: Path) -> None:
    try:
        os.link(source, target)  # unlike a rename, it fails if another program got there first
    except FileExistsError:
        raise
    except OSError:  # a file system with no links
        source.rename(target)


@contextmanager
def staged(
    target: Path, overwrite: bool, publish: Callable[[Path], None] | None = None
) -> Iterator[Path]:
    """A plain path to write to. A file that cannot then be put at `target` is kept elsewhere."""
    from pyogrio.errors import DataLayerError, DataSourceError

    folder, keep = None, False
    try:
        try:
            folder = Path(tempfile.mkdtemp(prefix="mrff-geo-"))
            yield (made := folder / f"result{target.suffix.lower()}")
        except (OSError, DataSourceError, DataLayerError) as error:
            raise OutputError(
                f"Cannot write the result in the temporary folder ({str(error)[:120]}); "
                "make room and "
                "run the same command, which reuses any finished search."
            ) from error
        try:
            publish(made) if publish else put(made, target, overwrite)
        except (OSError, sqlite3.Error, OutputError) as error:
            kept = target.with_stem(
                f"{target.stem}_rescued_{time.strftime('%Y%m%d_%H%M%S')}_{os.getpid()}"
            )
            try:
                put(made, kept, overwrite=False)
            except OSError:
                kept, keep = made, True
            cause = str(getattr(error, "strerror", None) or error).partition(";")[0]
            raise OutputError(
                f"Cannot write {target} ({cause}), so it is unchanged; the result is "
                f"kept in {kept}."
            ) from error
    finally:
        if folder and not keep:
            shutil.rmtree(folder, ignore_errors=True)
