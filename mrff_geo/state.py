"""Finished blocks, kept in a SQLite file beside the output so that a killed run goes on.

The file is also the lock that keeps two runs off one output.
"""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.numpy
import shapely

from .blocks import Searched
from .coverage import Blanks
from .detections import Detections
from .errors import OutputError
from .geometry import Shapes
from .scenes.scene import Scene
from .tiling import Block

FORMAT_VERSION = 1
BLOCKS_SINCE = "0.1.0"
"""The last release to change a block's windows or its result, for the same model and settings."""
_SCHEMA = f"""
    CREATE TABLE IF NOT EXISTS blocks
        (scene TEXT, block INTEGER, result BLOB, PRIMARY KEY (scene, block));
    PRAGMA user_version = {FORMAT_VERSION};
"""


def _pack(shapes: Shapes) -> np.ndarray:
    return np.frombuffer(shapely.geometrycollections(shapes).wkb, np.uint8)


def _unpack(packed: np.ndarray) -> Shapes:
    return shapely.get_parts(shapely.from_wkb(packed.tobytes()))


class State:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.settings = ""
        """Everything besides the scene that decides a block's result. Set it before any use."""
        self._keys: dict[int, tuple[Scene, str]] = {}
        with self._explained():
            self._db = sqlite3.connect(path, timeout=0.2, isolation_level=None)
            try:
                self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
                if self._db.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                    raise OutputError(
                        f"{path} is from a newer mrff-geo; upgrade, or delete it to start again."
                    )
                self._db.executescript(
                    f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; {_SCHEMA}"
                )
            except BaseException:
                self._db.close()
                raise

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise OutputError(
                    f"Another run is writing this output (it holds {self.path.name}); wait for it, "
                    "or choose another output."
                ) from error
            raise OutputError(
                f"Cannot keep progress in {self.path} ({error}); make room and allow "
                "writing there, "
                "or delete that file to start again."
            ) from error

    def _key(self, scene: Scene) -> str:
        if id(scene) not in self._keys:
            # The source is left out: a signed URL is new each day, and its pixels are not.
            bare = replace(scene, area=None, header=replace(scene.header, source=""))
            area = b"" if scene.area is None else scene.area.wkb
            digest = hashlib.sha256(f"{self.settings} {bare}".encode(errors="replace") + area)
            self._keys[id(scene)] = scene, digest.hexdigest()
        return self._keys[id(scene)][1]

    def stored(self, scene: Scene) -> set[int]:
        """The first window of each of the scene's finished blocks."""
        with self._explained():
            return {
                n
                for (n,) in self._db.execute(
                    "SELECT block FROM blocks WHERE scene = ?", [self._key(scene)]
                )
            }

    def save(self, block: Block, searched: Searched) -> None:
        arrays: dict[str, np.ndarray | None] = (
            vars(searched.found)
            | searched.blanks._asdict()
            | {"windows": np.array([searched.windows])}
        )
        blob = safetensors.numpy.save(
            {
                k: _pack(v) if v.dtype == object else np.ascontiguousarray(v)
                for k, v in arrays.items()
                if v is not None
            }
        )
        with self._explained():
            row = self._key(block.scene), int(block.windows[0]), blob
            self._db.execute("INSERT OR REPLACE INTO blocks VALUES (?, ?, ?)", row)

    def load(self, block: Block) -> Searched:
        with self._explained():
            key = self._key(block.scene), int(block.windows[0])
            (blob,) = self._db.execute(
                "SELECT result FROM blocks WHERE scene = ? AND block = ?", key
            ).fetchone()
        arrays = {
            k: _unpack(v) if v.dtype == np.uint8 else v
            for k, v in safetensors.numpy.load(blob).items()
        }
        blanks = Blanks(arrays.pop("empty"), arrays.pop("dark"))
        windows = int(arrays.pop("windows")[0])
        return Searched(Detections(**arrays), blanks, windows)  # type: ignore[arg-type]

    def keep_only(self, scenes: Sequence[Scene]) -> None:
        """Forget the blocks of every other scene and setting."""
        wanted = {self._key(scene) for scene in scenes}
        with self._explained():
            stale = [
                row
                for row in self._db.execute("SELECT DISTINCT scene FROM blocks")
                if row[0] not in wanted
            ]
            self._db.executemany("DELETE FROM blocks WHERE scene = ?", stale)

    def close(self) -> None:
        """Release the lock. A file with nothing in it is removed."""
        with self._explained():
            empty = not self._db.execute("SELECT 1 FROM blocks LIMIT 1").fetchone()
            self._db.close()
        if empty:
            self.path.unlink(missing_ok=True)
