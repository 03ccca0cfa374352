"""A GeoPackage as plain SQLite. GDAL must never open the user's file for writing: when it finds
the file locked it replaces it, and merely closing it would drop our lock.
"""

import sqlite3
import struct
from pathlib import Path
from typing import Any

import shapely
from pyproj.exceptions import CRSError

from .. import crs as systems

_ABOUT_TABLES = (
    "gpkg_extensions",
    "gpkg_geometry_columns",
    "gpkg_ogr_contents",
    "gpkg_data_columns",
    "gpkg_metadata_reference",
    "gpkg_contents",
)
_ENVELOPE_BYTES = (0, 32, 48, 48, 64)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _bounds(blob: bytes) -> tuple[float, ...]:
    return shapely.from_wkb(blob[8 + _ENVELOPE_BYTES[blob[3] >> 1 & 7] :]).bounds


def _with_srs(blob: bytes | None, srs_id: int) -> bytes | None:
    return blob and blob[:4] + struct.pack("<i" if blob[3] & 1 else ">i", srs_id) + blob[8:]


def _same_system(a: tuple, b: tuple) -> bool:
    """Of two (srs_id, organization, its code, definition) rows."""
    if "EPSG" in (a[1], b[1]) or "undefined" in (a[3], b[3]):
        return a[1:3] == b[1:3]
    try:
        return systems.same(a[3], b[3])
    except CRSError:
        return False


class GeoPackage:
    """The schema `main` is the user's file, and `staged` is ours if one is attached."""

    def __init__(self, path: Path, wait: float) -> None:
        self.db = sqlite3.connect(
            f"{path.absolute().as_uri()}?mode=rw", timeout=wait, isolation_level=None, uri=True
        )
        # The triggers that keep a spatial index up to date call these.
        self.db.create_function("ST_IsEmpty", 1, lambda blob: blob and blob[3] >> 4 & 1)
        for i, name in enumerate(("ST_MinX", "ST_MinY", "ST_MaxX", "ST_MaxY")):
            self.db.create_function(name, 1, lambda blob, i=i: _bounds(blob)[i])
        self.db.create_function("with_srs", 2, _with_srs)

    def close(self) -> None:
        self.db.close()

    def rows(self, sql: str, *values: object) -> list[Any]:
        return self.db.execute(sql, values).fetchall()

    def columns(self, table: str, schema: str = "main") -> list[str]:
        """Empty if there is no such table."""
        return [
            name for (name,) in self.rows("SELECT name FROM pragma_table_info(?, ?)", table, schema)
        ]

    def tables(self, schema: str = "main") -> list[str]:
        return [name for (name,) in self.rows(f"SELECT table_name FROM {schema}.gpkg_contents")]

    def _geometry(self, table: str, schema: str = "main") -> tuple[str, int] | None:
        """The geometry column and its srs_id."""
        if not self.columns("gpkg_geometry_columns", schema):
            return None
        sql = f"""SELECT column_name, srs_id FROM {schema}.gpkg_geometry_columns
            WHERE lower(table_name) = lower(?)"""
        return next(iter(self.rows(sql, table)), None)

    def crs(self, table: str) -> str | None:
        geometry = self._geometry(table)
        found = geometry and self.rows(
            "SELECT definition FROM gpkg_spatial_ref_sys WHERE srs_id = ?", geometry[1]
        )
        return found[0][0] if found and "undefined" not in found[0][0].lower() else None

    def fits(self, table: str, staged: str) -> bool:
        """Whether the rows of a staged table can be added to this one."""
        own = self._geometry(table)
        same_place = (own and own[1]) == self._srs_for(staged)
        return same_place and set(self._fields(staged)) <= set(self.columns(table))

    def _fields(self, staged: str) -> list[str]:
        return self.columns(staged, "staged")[1:]  # all but the key

    def _srs_for(self, staged: str) -> int | None:
        """The id that a staged table's CRS has in the user's file, where it is added if need be."""
        if (geometry := self._geometry(staged, "staged")) is None:
            return None
        sql = """SELECT srs_id, upper(organization), organization_coordsys_id, definition
            FROM {}.gpkg_spatial_ref_sys"""
        (wanted,) = self.rows(sql.format("staged") + " WHERE srs_id = ?", geometry[1])
        for known in self.rows(sql.format("main")):
            if _same_system(known, wanted):
                return known[0]
        taken = {number for (number,) in self.rows("SELECT srs_id FROM main.gpkg_spatial_ref_sys")}
        srs_id = max(100_000, *taken) + 1 if geometry[1] in taken else geometry[1]
        changes: dict[str, object] = {"srs_id": srs_id}
        if "definition_12_063" in {*self.columns("gpkg_spatial_ref_sys")} - {
            *self.columns("gpkg_spatial_ref_sys", "staged")
        }:
            changes["definition_12_063"] = "undefined"
        self._copy_about("gpkg_spatial_ref_sys", "srs_id", geometry[1], changes)
        return srs_id

    def _copy_about(self, table: str, key: str, value: object, changes: dict[str, object]) -> None:
        """Copy a staged table's rows about one thing, with some of their values changed."""
        if not (given := self.columns(table, "staged")):
            return
        if not self.columns(table):
            self.db.execute(
                self.rows("SELECT sql FROM staged.sqlite_master WHERE name = ?", table)[0][0]
            )
        for row in self.rows(f"SELECT * FROM staged.{table} WHERE {key} = ?", value):
            every = dict(zip(given, row, strict=True)) | changes
            values = {name: every[name] for name in self.columns(table) if name in every}
            marks = ", ".join("?" * len(values))
            self.rows(
                f"INSERT OR REPLACE INTO main.{table} ({', '.join(values)}) VALUES ({marks})",
                *values.values(),
            )

    def append(self, table: str, staged: str) -> None:
        """Add a staged table's rows, in whichever of their fields this table has."""
        geometry, srs_id = self._geometry(staged, "staged"), self._srs_for(staged)
        own = {name.lower() for name in self.columns(table)}
        fields = [name for name in self._fields(staged) if name.lower() in own]
        renumber = geometry and geometry[1] != srs_id
        values = [
            f"with_srs(geom, {srs_id})" if renumber and name == "geom" else quoted(name)
            for name in fields
        ]
        self.db.execute(
            f"INSERT INTO main.{quoted(table)} ({', '.join(map(quoted, fields))}) "
            f"SELECT {', '.join(values)} FROM staged.{quoted(staged)} ORDER BY fid"
        )
        self.rows(
            """UPDATE main.gpkg_contents AS m SET last_change = s.last_change,
                min_x = min(ifnull(m.min_x, s.min_x), ifnull(s.min_x, m.min_x)),
                min_y = min(ifnull(m.min_y, s.min_y), ifnull(s.min_y, m.min_y)),
                max_x = max(ifnull(m.max_x, s.max_x), ifnull(s.max_x, m.max_x)),
                max_y = max(ifnull(m.max_y, s.max_y), ifnull(s.max_y, m.max_y))
            FROM staged.gpkg_contents s WHERE m.table_name = ? AND s.table_name = ?""",
            table,
            staged,
        )

    def create(self, table: str, staged: str) -> None:
        """Copy a staged table whole, under this name. Triggers come last, so that none fires."""
        index, srs_id = f"rtree_{staged}_geom", self._srs_for(staged)
        changes: dict[str, object] = {"table_name": table, "identifier": table}
        if self.rows("SELECT 1 FROM main.gpkg_contents WHERE identifier = ?", table):
            changes["identifier"] = None  # it must be unique, and is only a title
        for about in reversed(_ABOUT_TABLES):
            self._copy_about(
                about,
                "table_name",
                staged,
                changes | ({"srs_id": srs_id} if srs_id is not None else {}),
            )
        sql = "SELECT sql FROM staged.sqlite_master WHERE type = ? AND tbl_name IN (?, ?)"
        for (statement,) in self.rows(sql, "table", staged, index):
            self.db.execute(statement.replace(staged, table))
        self.append(table, staged)
        if self.columns(index, "staged"):
            self.db.execute(
                f"INSERT INTO main.{quoted(f'rtree_{table}_geom')} SELECT * FROM "
                f"staged.{quoted(index)}"
            )
        for (statement,) in self.rows(sql, "trigger", staged, index):
            self.db.execute(statement.replace(staged, table))

    def drop(self, table: str) -> None:
        if geometry := self._geometry(table):
            self.db.execute(f"DROP TABLE IF EXISTS main.{quoted(f'rtree_{table}_{geometry[0]}')}")
        self.db.execute(f"DROP TABLE IF EXISTS main.{quoted(table)}")
        for about in filter(self.columns, _ABOUT_TABLES):
            self.rows(f"DELETE FROM main.{about} WHERE lower(table_name) = lower(?)", table)

    def rename(self, table: str, name: str) -> None:
        geometry = self._geometry(table)
        # The new way of renaming checks every view in the file, and the user's may need GDAL.
        self.db.execute("PRAGMA legacy_alter_table = ON")
        sql = """SELECT name, sql FROM main.sqlite_master
            WHERE type = 'trigger' AND lower(tbl_name) = lower(?)"""
        triggers = self.rows(sql, table)
        for trigger, _ in triggers:
            self.db.execute(f"DROP TRIGGER main.{quoted(trigger)}")
        for pattern in ("{}", *([f"rtree_{{}}_{geometry[0]}"] if geometry else [])):
            if self.columns(old := pattern.format(table)):
                self.db.execute(
                    f"ALTER TABLE main.{quoted(old)} RENAME TO {quoted(pattern.format(name))}"
                )
        for _, statement in triggers:
            for form in ('"{}"', "'{}'", '"rtree_{}_', '_feature_count_{}"'):
                statement = statement.replace(form.format(table), form.format(name))
            self.db.execute(statement)
        self.rows(
            "UPDATE main.gpkg_contents SET identifier = ? WHERE lower(identifier) = lower(?)",
            name,
            table,
        )
        for about in filter(self.columns, _ABOUT_TABLES):
            self.rows(
                f"UPDATE main.{about} SET table_name = ? WHERE lower(table_name) = lower(?)",
                name,
                table,
            )
