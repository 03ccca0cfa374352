"""Adds a result to a GeoPackage that is already there, in one transaction."""

import itertools
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from ..errors import OutputError
from ..messages import log
from .geopackage import GeoPackage, quoted
from .layers import GPKG_VERSION
from .style import STYLE_NAME

FORMAT_VERSION = 1
LOCK_WAIT = 10.0
_MARKS = {
    "runs": {"layer", "format_version", "model_checksum"},
    "coverage": {"layer", "scene", "area_km2"},
}


def shared_tables(package: GeoPackage, kind: str) -> list[str]:
    """Our `runs` or `coverage` tables. They have a number if that name, or that CRS, was taken."""
    names = [name for name in package.tables() if re.fullmatch(rf"{kind}(_\d+)?", name)]
    return [name for name in names if _MARKS[kind] <= set(package.columns(name))]


def run_of(package: GeoPackage, layer: str) -> dict | None:
    """The row of the run that wrote a layer."""
    for table in shared_tables(package, "runs"):
        for row in package.rows(f"SELECT * FROM {table} WHERE lower(layer) = lower(?)", layer):
            run = dict(zip(package.columns(table), row, strict=True))
            if run["format_version"] > FORMAT_VERSION:
                raise OutputError(f"The layer {layer} is from a newer mrff-geo; upgrade to use it.")
            return run
    return None


def runs_by_layer(package: GeoPackage) -> dict[str, dict]:
    return {name: run for name in package.tables() if (run := run_of(package, name))}


def _check_names(package: GeoPackage, path: Path, layers: list[str], overwrite: bool) -> None:
    run = run_of(package, layers[0])
    for name in filter(package.columns, layers):
        if run is None or (name != layers[0] and name not in run["layers"].split(",")):
            raise OutputError(
                f"{path} has a layer {name} that is not ours; choose another --layer."
            )
        if not overwrite and run["failed"] == "{}":  # a partial survey is there to be completed
            raise OutputError(
                f"{path} already has the layer {name}; use --overwrite, or another --layer."
            )


def check(path: Path, layers: list[str], overwrite: bool) -> None:
    """Refuse now what `add` would refuse. A locked file may well be free by then."""
    try:
        with closing(GeoPackage(path, wait=1.0)) as package:
            _check_names(package, path, layers, overwrite)
    except sqlite3.Error as error:
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
            raise OutputError(
                f"{path} is there already and is not a GeoPackage ({error}); choose another name."
            ) from error


def conventions(path: Path, layer: str) -> tuple[str, str | None]:
    """What a result must follow: the GeoPackage's version, and other runs' coverage CRS."""
    with suppress(sqlite3.Error), closing(GeoPackage(path, wait=1.0)) as package:
        # Version 1.4 has other triggers on a spatial index than those before it.
        version = "1.4" if package.rows("PRAGMA user_version")[0][0] >= 10400 else GPKG_VERSION
        sql = "SELECT 1 FROM {} WHERE lower(layer) != lower(?) LIMIT 1"
        used = [t for t in shared_tables(package, "coverage") if package.rows(sql.format(t), layer)]
        return version, next(map(package.crs, used), None)
    return GPKG_VERSION, None


def _numbered(name: str) -> Iterator[str]:
    return itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))


def add(path: Path, staged: Path, layers: list[str], overwrite: bool) -> None:
    """`layers` are the staged file's own; its other tables are shared with earlier runs."""
    with closing(
        GeoPackage(path, LOCK_WAIT)
    ) as package:  # closing rolls back what was not committed
        package.rows("ATTACH ? AS staged", f"{staged.as_uri()}?mode=ro")
        package.db.execute("BEGIN IMMEDIATE")
        _check_names(package, path, layers, overwrite)
        kept = _clear(package, layers[0])
        for name in shared_tables(package, "coverage"):
            if not package.rows(f"SELECT 1 FROM main.{name} LIMIT 1"):
                package.drop(name)  # so that it is made again, in this run's CRS
        for layer in layers:
            package.create(layer, layer)
        for kind in _MARKS:
            ours = shared_tables(package, kind)
            if table := next((name for name in ours if package.fits(name, kind)), None):
                package.append(table, kind)
            else:
                package.create(
                    next(name for name in _numbered(kind) if not package.columns(name)), kind
                )
        (package.append if package.columns("layer_styles") else package.create)(
            "layer_styles", "layer_styles"
        )
        package.rows(
            """UPDATE main.layer_styles SET useAsDefault = 0
            WHERE f_table_name = ?1 AND styleName = ?2 AND EXISTS (SELECT 1 FROM main.layer_styles
                WHERE f_table_name = ?1 AND styleName != ?2 AND useAsDefault)""",
            layers[0],
            STYLE_NAME,
        )
        package.db.execute("COMMIT")
    if kept:
        log.warning("The old layer holds reviews, so it is kept as %s.", kept)


def _clear(package: GeoPackage, layer: str) -> str | None:
    """Make way for a layer. One that the user has worked on is renamed; this returns its name."""
    run, kept = run_of(package, layer), None
    if run is None:
        return None
    layer, *others = run["layers"].split(",")
    if fields := package.columns(layer):
        touched = "ifnull(status, '') != '' OR confidence IS NULL"
        if ",".join(fields[2:]) != run["fields"] or package.rows(
            f"SELECT 1 FROM main.{quoted(layer)} WHERE {touched} LIMIT 1"
        ):
            kept = next(
                name for name in _numbered(f"{layer}_reviewed") if not package.columns(name)
            )
    package.rename(layer, kept) if kept else package.drop(layer)
    for name in others:
        package.drop(name)

    shared = {table: "layer = ?1" for kind in _MARKS for table in shared_tables(package, kind)}
    if package.columns("layer_styles"):
        shared["layer_styles"] = f"f_table_name = ?1 AND styleName = '{STYLE_NAME}'"
    for table, ours in shared.items():
        if kept:
            package.rows(
                f"UPDATE main.{table} SET {ours.split()[0]} = ?2 WHERE {ours}", layer, kept
            )
        else:
            package.rows(f"DELETE FROM main.{table} WHERE {ours}", layer)
    for table in shared_tables(package, "runs") if kept else ():
        package.rows(f"UPDATE main.{table} SET layers = layer WHERE layer = ?", kept)
    return kept
