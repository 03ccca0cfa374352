"""What is written, and that nothing which was there is ever lost."""

import csv
import importlib.util
import json
import os
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing
from xml.etree import ElementTree

import fiona
import geopandas
import numpy as np
import pytest
import shapely
from helpers import BOXES, UTM, assert_same, exact, on_map, painted, save

import mrff_geo
from mrff_geo.errors import OutputError
from mrff_geo.output import existing

FIELDS = [
    "class",
    "confidence",
    "area_m2",
    "length_m",
    "width_m",
    "views",
    "at_edge",
    "scene",
    "acquired",
    "status",
]


@pytest.fixture
def scene(tmp_path):
    return save(tmp_path / "scene.tif", painted(BOXES))


@pytest.fixture
def project(tmp_path):
    """A GeoPackage with a user's own layer in it."""
    roads = geopandas.GeoDataFrame(
        {"name": list("abc")}, geometry=shapely.points([1, 2, 3], 5), crs=4326
    )
    roads.to_file(tmp_path / "project.gpkg", layer="roads")
    return tmp_path / "project.gpkg"


def sql(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        for name in ("ST_IsEmpty", "ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY"):
            db.create_function(name, 1, lambda blob: 0)
        return db.execute(statement).fetchall()


def shapes_in(path, layer="detections", **options):
    with fiona.open(path, layer=layer) as features:
        return [shapely.geometry.shape(feature.geometry) for feature in features.filter(**options)]


def assert_whole(project):
    assert sql(project, "PRAGMA integrity_check") == [("ok",)]
    assert sql(project, "SELECT name FROM roads") == [("a",), ("b",), ("c",)]


def assert_valid(path):
    """By GDAL's own validator, where it is installed."""
    if importlib.util.find_spec("osgeo_utils"):
        from osgeo_utils.samples import validate_gpkg

        assert validate_gpkg.check(str(path), abort_at_first_error=False) == []


def test_the_geopackage(scene, tmp_path):
    mrff_geo.detect(scene, out := tmp_path / "out.gpkg", model=exact())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.gpkg", "scene.tif"]
    assert sorted(fiona.listlayers(out)) == ["coverage", "detections", "layer_styles", "runs"]
    assert sql(out, "PRAGMA user_version") + sql(out, "PRAGMA journal_mode") == [
        (10200,),
        ("delete",),
    ]
    assert_valid(out)
    assert_same(shapes_in(out), on_map(BOXES), 0.005)
    with fiona.open(out, layer="detections") as features:
        assert features.crs.to_string() == UTM
        kinds = features.schema["properties"]
        first = dict(min(features, key=lambda feature: feature.properties["area_m2"]).properties)
    assert list(kinds) == FIELDS
    # ArcMap has no 64-bit integers, and needs a length for text.
    assert all(
        kind in ("float", "int32", "bool") or kind.startswith("str:") for kind in kinds.values()
    )
    sizes = [pytest.approx(x, rel=1e-3) for x in (200, 20, 10)]
    assert list(first.values()) == ["thing", 0.9, *sizes, 1, False, "scene.tif", None, None]
    ((version, settings, scenes),) = sql(out, "SELECT format_version, settings, scenes FROM runs")
    assert (version, json.loads(settings)["stride"], json.loads(scenes)[0]["bands"]) == (
        1,
        300,
        [1, 2, 3],
    )


@pytest.mark.parametrize("pixels", [painted([], (20, 30)), np.zeros((700, 700, 3), np.uint8)])
@pytest.mark.parametrize("geometry", ["box", "outline", "rotated", "point"])
def test_no_object_still_gives_every_field(tmp_path, pixels, geometry):
    mrff_geo.detect(save(tmp_path / "a.tif", pixels), tmp_path / "a.gpkg", geometry=geometry)
    with fiona.open(tmp_path / "a.gpkg", layer="detections") as features:
        assert (len(features), list(features.schema["properties"])) == (0, FIELDS)


def test_each_geometry(tmp_path):
    ship = shapely.affinity.rotate(shapely.box(200, 280, 400, 320), 30)
    path = save(tmp_path / "a.tif", painted([ship]))
    expected = {"box": ship.envelope, "outline": ship, "rotated": ship, "point": ship.centroid}
    for geometry, shape in expected.items():
        found = mrff_geo.detect(path, model=exact(outlines=True), geometry=geometry)
        assert_same(found.geometry, [on_map(shape)], 0.6)
        assert found.loc[0, FIELDS[2:5]].tolist() == pytest.approx([2000, 100, 20], rel=0.04)


def test_adding_replacing_and_keeping_reviews(scene, project):
    mrff_geo.detect(scene, project, model=exact())
    mrff_geo.detect(scene, project, model=exact(), layer="second", min_size=30)
    with pytest.raises(OutputError, match="--overwrite"):
        mrff_geo.detect(scene, project, model=lambda windows: 1 / 0)
    sql(
        project,
        "INSERT INTO layer_styles (f_table_name, styleName, useAsDefault) VALUES "
        "('detections', 'mine', 1)",
    )
    mrff_geo.detect(scene, project, model=exact(), overwrite=True, max_size=30)
    assert [len(shapes_in(project, layer)) for layer in ("detections", "second", "coverage")] == [
        2,
        3,
        2,
    ]
    styles = sql(
        project,
        "SELECT styleName, useAsDefault FROM layer_styles WHERE f_table_name = 'detections'",
    )
    assert styles == [("mine", 1), ("mrff-geo", 0)]

    sql(project, "UPDATE detections SET status = 'rejected' WHERE fid = 1")
    mrff_geo.detect(scene, project, model=exact(), overwrite=True)
    assert sql(project, "SELECT status FROM detections_reviewed") == [("rejected",), (None,)]
    for table in ("runs", "coverage"):
        assert sql(project, f"SELECT layer FROM {table} ORDER BY 1") == [
            ("detections",),
            ("detections_reviewed",),
            ("second",),
        ]
    for layer in ("detections", "detections_reviewed"):
        assert_same(
            shapes_in(project, layer, bbox=on_map(BOXES[0]).bounds), on_map(BOXES[:1]), 0.005
        )
    assert_whole(project)
    assert_valid(project)


def test_a_field_that_the_user_added_is_kept(scene, project):
    mrff_geo.detect(scene, project, model=exact())
    sql(project, "ALTER TABLE detections ADD COLUMN owner TEXT DEFAULT 'port'")
    mrff_geo.detect(scene, project, model=exact(), overwrite=True)
    assert sql(project, "SELECT DISTINCT owner FROM detections_reviewed") == [("port",)]


def test_the_users_layers_with_our_names(scene, project):
    for name in ("Detections", "coverage", "runs"):
        geopandas.read_file(project, layer="roads").to_file(project, layer=name)
    with pytest.raises(OutputError, match="not ours"):
        mrff_geo.detect(scene, project, model=exact(), overwrite=True)
    for _ in range(2):
        mrff_geo.detect(scene, project, model=exact(), layer="found", overwrite=True)
    assert [
        len(shapes_in(project, name)) for name in ("Detections", "coverage", "runs", "coverage_2")
    ] == [3, 3, 3, 1]
    assert_valid(project)


def test_runs_in_other_coordinate_systems(tmp_path):
    out = tmp_path / "out.gpkg"
    systems = [f"+proj=tmerc +lon_0={lon} +x_0=500000 +datum=WGS84" for lon in (15, 16)] + [
        UTM,
        None,
    ]
    for number, crs in enumerate(systems):
        found = mrff_geo.detect(
            save(tmp_path / "a.tif", painted(BOXES), crs=crs),
            out,
            model=exact(),
            layer=f"run{number}",
        )
        assert crs is None or geopandas.read_file(out, layer=f"run{number}").crs.equals(found.crs)
    coverage = geopandas.read_file(out, layer="coverage")
    assert coverage["layer"].tolist() == ["run0", "run1", "run2"]
    assert (
        geopandas.read_file(out, layer="run1")
        .to_crs(coverage.crs)
        .within(coverage.geometry[1])
        .all()
    )
    assert_valid(out)


def test_a_locked_target_loses_nothing(scene, project, monkeypatch):
    monkeypatch.setattr(existing, "LOCK_WAIT", 0.1)
    with closing(sqlite3.connect(project)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(OutputError, match=r"locked.*kept in") as error:
            mrff_geo.detect(scene, project, model=exact())
    assert len(shapes_in(str(error.value).partition("kept in ")[2].rstrip("."))) == 5
    assert_whole(project)


def test_a_target_that_is_open_in_wal_mode(scene, project):
    with closing(sqlite3.connect(project, isolation_level=None)) as qgis:
        qgis.executescript("PRAGMA journal_mode = WAL; CREATE TABLE edits AS SELECT 7")
        mrff_geo.detect(scene, project, model=exact())
        assert qgis.execute(
            "SELECT count(*), (SELECT * FROM edits) FROM detections"
        ).fetchall() == [(5, 7)]
    assert_whole(project)


def test_what_is_not_ours_to_write(scene, tmp_path):
    (tmp_path / "notes.gpkg").write_text("my notes")
    sql(tmp_path / "plain.gpkg", "CREATE TABLE t (x)")
    (tmp_path / "gone.gpkg-wal").write_text("left over")
    raster = save(tmp_path / "raster.gpkg", painted(BOXES), driver="GPKG")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name, cause in (
        ("notes", "not a GeoPackage"),
        ("plain", "not a GeoPackage"),
        ("gone", "corrupt"),
        ("raster", "input"),
    ):
        with pytest.raises(OutputError, match=cause):
            mrff_geo.detect(raster, tmp_path / f"{name}.gpkg", model=exact(), overwrite=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", ["a!b;c", "两个 字", "é 'x' %20#?"])
def test_odd_paths(tmp_path, name):
    (tmp_path / name).mkdir()
    scene = save(tmp_path / name / f"{name}.tif", painted(BOXES))
    out = tmp_path / name / f"{name}.gpkg"
    for _ in range(2):
        mrff_geo.detect(scene, out, model=exact(), overwrite=True)
    assert sql(out, "SELECT scene, count(*) FROM detections") == [(f"{name}.tif", 5)]
    assert len(mrff_geo.detect(scene, model=exact(), aoi=f"{out}|layername=coverage")) == 5


@pytest.mark.parametrize(
    ("name", "works"), [("my.layer 1", "my_layer_1"), ("2024", "my_2024"), ("runs", "my_runs")]
)
def test_layer_names_that_break_arcmap(scene, tmp_path, name, works):
    with pytest.raises(OutputError, match=f"--layer {works}"):
        mrff_geo.detect(scene, tmp_path / "a.gpkg", model=exact(), layer=name)


def test_names_stay_text(tmp_path, project):
    name = """=cmd|'x'"; DROP TABLE roads; <b>&"""
    scene = save(tmp_path / "=1+1.tif", painted(BOXES))
    for target in (project, tmp_path / "a.csv"):
        mrff_geo.detect(scene, target, model=exact(name=name))
    assert sql(project, "SELECT DISTINCT class FROM detections") == [(name,)]
    style = ElementTree.fromstring(sql(project, "SELECT styleQML FROM layer_styles")[0][0])
    assert style.find(".//category").get("value") == name
    row = next(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert (row["class"], row["scene"]) == ("'" + name, "'=1+1.tif")
    assert_whole(project)


@pytest.mark.parametrize("suffix", ["geojson", "fgb", "shp", "csv"])
def test_other_formats(scene, tmp_path, suffix):
    out = tmp_path / f"my.found.{suffix}"
    mrff_geo.detect(scene, out, model=exact(), min_size=1000)
    with pytest.raises(OutputError, match="--overwrite"):
        mrff_geo.detect(scene, out, model=exact())
    mrff_geo.detect(scene, out, model=exact(), overwrite=True)
    table, expected = geopandas.read_file(out), on_map(BOXES)
    if suffix == "csv":
        points = shapely.points(table[["longitude", "latitude"]].astype(float))
        table = geopandas.GeoDataFrame(table, geometry=points, crs=4326)
        expected = shapely.centroid(expected)
    assert table.crs == (4326 if suffix in ("csv", "geojson") else UTM)
    assert list(table.columns[:10]) == FIELDS
    assert_same(table.to_crs(UTM).geometry, expected, 0.005)


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    """A result large enough that adding it takes a while, and spills out of SQLite's cache."""
    folder = tmp_path_factory.mktemp("staged")
    corners = np.mgrid[0:600:4, 0:600:4].reshape(2, -1).T
    many = [(np.hstack([corners, corners + 3]), np.full(len(corners), 0.9), np.zeros(len(corners)))]
    mrff_geo.detect(
        save(folder / "a.tif", painted([], (600, 600))),
        folder / "staged.gpkg",
        model=lambda windows: many,
    )
    return folder / "staged.gpkg"


KILLER = """
import os, random, sqlite3, sys, time
from pathlib import Path
from mrff_geo.output import existing

target, staged = map(Path, sys.argv[1:3])
def write():
    existing.add(target, staged, ["detections"], overwrite=True)
write()
started = time.monotonic()
write()
took, midway = time.monotonic() - started, 0
random.seed(0)
for _ in range(int(sys.argv[3])):
    if not (child := os.fork()):
        write()
        os._exit(0)
    time.sleep(random.uniform(0, 1.1 * took))
    os.kill(child, 9)
    os.waitpid(child, 0)
    midway += Path(f"{target}-journal").exists()
    db = sqlite3.connect(target)
    assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    tables = "roads", "detections", "runs"
    counts = [db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables]
    assert counts == [3, 22500, 1], counts
    db.close()
print(midway)
"""


def test_kills_while_writing(project, staged):
    kills = int(os.environ.get("MRFF_GEO_TEST_KILLS", 20))
    midway = int(
        subprocess.check_output([sys.executable, "-c", KILLER, project, staged, str(kills)])
    )
    print(f"{midway} of {kills} kills fell inside the transaction")
    assert midway >= kills // 4
    assert_whole(project)


def test_a_full_disk(scene, project):
    with closing(sqlite3.connect(project)) as db, db:
        db.execute("CREATE TABLE bulk AS SELECT zeroblob(1000000)")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (project.stat().st_size + 4096, limits[1]))
    try:
        with pytest.raises(OutputError, match="unchanged; the result is kept in"):
            mrff_geo.detect(scene, project, model=exact())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_whole(project)
    assert len(shapes_in(*project.parent.glob("project_rescued*"))) == 5
    assert "detections" not in fiona.listlayers(project)
