"""A stored result, read only as far as a report needs."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import vectors
from ..errors import OptionError, VectorError
from ..geometry import Floats, Shapes
from ..output import existing
from ..output.geopackage import GeoPackage


@dataclass(frozen=True)
class Result:
    path: Path
    layer: str
    run: dict[str, Any]
    crs: str | None
    table: Any
    """The fields, by feature id. Shapes would take a million Python objects, so there are none."""
    boxes: Floats
    coverage: Any

    def shapes(self, rows: Any) -> Shapes:
        ids = self.table.index[rows].to_numpy()
        return vectors.read_table(
            str(self.path), self.layer, fids=ids, columns=[]
        ).geometry.to_numpy()


def read_result(path: Path, layer: str | None) -> Result:
    try:
        with closing(GeoPackage(path, wait=5)) as package:
            runs = existing.runs_by_layer(package)
            coverages = existing.shared_tables(package, "coverage")
    except sqlite3.Error as error:
        raise VectorError(
            f"Cannot read {path} as a GeoPackage ({error}); pass a result of detect or survey."
        ) from error
    layer = layer or (next(iter(runs)) if len(runs) == 1 else "detections")
    if layer not in runs:
        remedy = (
            f"give --layer, one of {', '.join(runs)}"
            if runs
            else "pass a result of detect or survey"
        )
        raise OptionError(f"{path} has no result named {layer}; {remedy}.")
    run = runs[layer] | {
        key: json.loads(runs[layer][key]) for key in ("settings", "scenes", "failed", "versions")
    }

    name, fields = str(path), ["class", "confidence", "area_m2", "length_m", "scene", "status"]
    table = vectors.read_table(name, layer, columns=fields, read_geometry=False, fid_as_index=True)
    table = table.reindex(columns=fields)
    ids, bounds = vectors.read_bounds(name, layer)
    boxes = table[[]].join(type(table)(bounds.T, index=ids)).to_numpy(float)
    crs = vectors.crs_of(vectors.read_table(name, layer, max_features=1))
    parts = [
        part[part["layer"] == layer]
        for part in (vectors.read_table(name, table) for table in coverages)
    ]
    coverage = max(parts, key=len, default=None)
    if coverage is not None and crs and vectors.crs_of(coverage):
        coverage = coverage.to_crs(crs)
    return Result(path, layer, run, crs, table, boxes, coverage)
