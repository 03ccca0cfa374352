"""What `detect` and `survey` share: from opened scenes to a written result."""

import json
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from importlib import import_module
from threading import Thread
from typing import TYPE_CHECKING, Any

import numpy as np

from . import __version__
from . import crs as systems
from .blocks import Runner, local_runner
from .detections import nothing
from .engines.choose import load_engine
from .errors import OptionError, SceneError
from .features import Placed, SceneResult, feature_table, place, stated_metres_per_unit
from .messages import log
from .model import Model
from .output.target import Target
from .paths import redact
from .pipeline import Search
from .scenes.scene import Scene
from .settings import Cutting, Keeping
from .state import BLOCKS_SINCE, State

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


@dataclass
class Job:
    command: str
    model: Model
    cutting: Cutting
    keeping: Keeping
    target: Target | None
    progress: bool
    device: str = field(default="", init=False)
    failed: dict[str, str] = field(default_factory=dict, init=False)
    """By a scene's path: why it was not searched."""
    _state: State | None = field(default=None, init=False)
    _resumed: int = field(default=0, init=False)
    _started: float = field(default_factory=time.monotonic, init=False)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Check the output, and keep other runs off it."""
        if self.target is None:
            yield
            return
        self.target.check()
        self._state = State(self.target.state_path)
        try:
            yield
        finally:
            self._state.close()

    def check(self, scenes: Sequence[Scene], crs: str | None) -> None:
        """Refuse, before any work, what would fail or mislead after it."""
        if self.target:
            self.target.check_crs(crs)
        sized = self.keeping.min_size is not None or self.keeping.max_size is not None
        if sized and (unknown := [scene for scene in scenes if not scene.resolution]):
            raise OptionError(
                f"{unknown[0].header.name} has no pixel size, so sizes in metres mean nothing; "
                "give --resolution."
            )

    def local_runner(self, device: str) -> Runner:
        engine = load_engine(self.model, device)
        self.device = engine.name
        return local_runner(engine)

    def search(
        self, scenes: Sequence[Scene], runner: Runner, crs: str | None, near: float | None = None
    ) -> Iterator[tuple[int, SceneResult | SceneError]]:
        log.info("Model %s on %s", self.model.name, self.device)
        state = self._state if self.model.checksum else None
        if state:
            precision = "float16" if "float16" in self.device else "torch" in self.device
            state.settings = repr(
                (
                    BLOCKS_SINCE,
                    self.model.checksum,
                    self.model.card.inputs,
                    self.model.card.object_pixels,
                    self.cutting,
                    self.keeping.floor,
                    precision,
                )
            )
        # The writer takes a good part of a second to import, which can pass while windows run.
        importer = Thread(target=import_module, args=["pyogrio" if self.target else "geopandas"])
        importer.start()
        search = Search(
            self.model.card, self.cutting, self.keeping.floor, runner, state, self.progress
        )
        for number, sighted in search(scenes):
            if isinstance(sighted, SceneError):
                yield number, sighted
            else:
                objects = sighted.objects(self.keeping, spare_edges=len(scenes) > 1)
                sighted = replace(sighted, raw=nothing())  # it takes more memory than its objects
                yield number, place(sighted, objects, number, crs, near)
        self._resumed = search.resumed_windows
        importer.join()

    def forget(self, but: Sequence[Scene] = ()) -> None:
        """Drop the stored blocks that no later run will want."""
        if self._state:
            self._state.keep_only(but)

    def table(self, objects: Placed, scenes: Sequence[Scene], crs: str | None) -> "GeoDataFrame":
        return feature_table(objects, scenes, self.model.card.classes, self.keeping, crs)

    def finish(
        self,
        detections: "GeoDataFrame",
        results: Sequence[SceneResult],
        crs: str | None,
        options: dict[str, Any],
        keep_state: Sequence[Scene] = (),
        zones: "GeoDataFrame | None" = None,
    ) -> "GeoDataFrame":
        """Write the result, and put the run's figures in its `attrs`."""
        from geopandas import GeoDataFrame

        card, keeping = self.model.card, self.keeping
        thresholds = {
            name: t
            for name, t in zip(card.classes, keeping.thresholds.tolist(), strict=True)
            if t <= 1
        }
        searched = [result for result in results if not result.coverage.is_empty]
        areas = [
            systems.square_km(r.coverage, crs)
            if crs
            else r.coverage.area * stated_metres_per_unit(r.scene) ** 2 / 1e6
            for r in searched
        ]
        figures = {
            "objects": len(detections),
            "counts": dict.fromkeys(thresholds, 0) | Counter(detections["class"]),
            "scenes": len(results),
            "failed": self.failed,
            "searched_km2": float(np.sum(areas)) if np.isfinite(areas).all() else None,
            "resolutions_m": sorted(
                {
                    float(f"{r.scene.grid.resolution:.3g}")
                    for r in results
                    if r.scene.grid.resolution
                }
            ),
            "windows": sum(result.windows for result in results),
            "resumed_windows": self._resumed,
            "model": self.model.name,
            "device": self.device,
            "seconds": round(time.monotonic() - self._started, 3),
        }
        if self.target:
            headers = [result.scene.header for result in searched]
            coverage = GeoDataFrame(
                {
                    "scene": np.array([header.name for header in headers], object),
                    "path": np.array([header.path for header in headers], object),
                    "acquired": np.array([header.acquired for header in headers], object),
                    "area_km2": np.array(areas, float),
                },
                geometry=[result.coverage for result in searched],
                crs=crs,
            )
            settings = {
                **vars(self.cutting),
                **vars(keeping),
                "stride": self.cutting.step,
                "thresholds": thresholds,
                **options,
            }
            run = {
                "command": self.command,
                "finished": datetime.now(UTC).isoformat(timespec="seconds"),
                "seconds": figures["seconds"],
                "model": self.model.name,
                "model_checksum": self.model.checksum or "",
                "model_terms": " ".join(card.terms),
                "device": self.device,
                "settings": json.dumps(settings, ensure_ascii=False),
                "scenes": json.dumps(
                    [_reading(result.scene) for result in results], ensure_ascii=False
                ),
                "failed": json.dumps(self.failed, ensure_ascii=False),
                "versions": json.dumps(_versions()),
            }
            self.target.write(detections, keeping.geometry, list(thresholds), coverage, run, zones)
            figures |= {"output": str(self.target.path), "layer": self.target.layer}
        self.forget(but=keep_state)
        detections.attrs = figures
        return detections


def _reading(scene: Scene) -> dict[str, Any]:
    placement = scene.header.placement
    return {
        "scene": scene.header.name,
        "path": scene.header.path,
        "bands": scene.bands,
        "stretch": scene.stretch and vars(scene.stretch),
        "resolution_m": scene.resolution,
        "working_resolution_m": scene.grid.resolution,
        **(
            {"height": placement.height, "dem": placement.dem and redact(placement.dem)}
            if placement.rpcs
            else {}
        ),
    }


def _versions() -> dict[str, str]:
    import rasterio

    loaded: dict[str, str] = {
        name: sys.modules[name].__version__
        for name in ("onnxruntime", "torch")
        if name in sys.modules
    }
    return {"mrff-geo": __version__, "gdal": rasterio.__gdal_version__, **loaded}
