"""Many scenes, one count."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime

import geopandas
import numpy as np
import pystac
import pytest
import rasterio
import shapely
from affine import Affine
from distributed import Client, LocalCluster
from helpers import (
    BOXES,
    COMMAND,
    PLACE,
    UTM,
    assert_same,
    exact,
    f1,
    on_map,
    painted,
    reddish,
    run,
    save,
)
from test_scenes import warped

import mrff_geo
from mrff_geo.errors import OptionError, OutputError
from mrff_geo.state import State
from mrff_geo.surveys.run import PartialSurveyWarning

GRID = [shapely.box(x, y, x + 30, y + 30) for x in range(25, 1350, 67) for y in range(15, 950, 71)]


def cut_in_nine(folder, pixels, overlap, transform=PLACE, crs=UTM, shift=0.0, warp=(), seed=0):
    """`shift` is the most that a part is misplaced by, in metres. Parts in `warp` go to zone 34."""
    folder.mkdir(exist_ok=True)
    rng, (rows, columns) = np.random.default_rng(seed), pixels.shape[:2]
    for number, (i, j) in enumerate(np.ndindex(3, 3)):
        x, y = max(0, j * columns // 3 - overlap), max(0, i * rows // 3 - overlap)
        off = shift * np.sqrt(rng.random()) * np.exp(2j * np.pi * rng.random())
        place = Affine.translation(off.real, off.imag) * transform * Affine.translation(x, y)
        path = save(
            folder / f"{number}.tif",
            pixels[y : (i + 1) * rows // 3 + overlap, x : (j + 1) * columns // 3 + overlap],
            place,
            crs,
        )
        if number in warp:
            warped(path, folder / f"{number}_warped.tif", "EPSG:32634")
            path.unlink()
    return folder


@pytest.mark.parametrize("overlap", [0, 10, 120])
@pytest.mark.parametrize("outlines", [False, True])
def test_each_object_once_and_whole(tmp_path, overlap, outlines):
    found = mrff_geo.survey(cut_in_nine(tmp_path, painted(GRID), overlap), model=exact(outlines))
    assert_same(found.geometry, on_map(GRID), 0.005)
    assert not found["at_edge"].any()
    assert found.crs == UTM


@pytest.mark.parametrize("overlap", [0, 120])
def test_scenes_in_two_zones(tmp_path, overlap):
    folder = cut_in_nine(tmp_path, painted(GRID), overlap, warp=(1, 4, 6))
    found = mrff_geo.survey(folder, model=reddish())
    assert found.crs == UTM
    assert_same(found.geometry, on_map(GRID), 2.5)
    assert_same(
        mrff_geo.survey(folder, model=reddish(), crs="EPSG:4326").to_crs(UTM).geometry,
        on_map(GRID),
        2.5,
    )


@pytest.mark.parametrize("seed", range(5))
def test_misplaced_scenes(tmp_path, seed):
    folder = cut_in_nine(tmp_path, painted(GRID), 120, shift=7, seed=seed)
    assert_same(mrff_geo.survey(folder, model=exact()).geometry, on_map(GRID), 7.5)
    assert len(mrff_geo.survey(folder, model=exact(), max_shift=0)) > 1.1 * len(GRID)


def test_a_long_shift_is_found_by_way_of_a_third_scene(tmp_path):
    for number, east in enumerate((-9, 0, 9)):
        save(tmp_path / f"{number}.tif", painted(BOXES), Affine.translation(east, 0) * PLACE)
    assert len(mrff_geo.survey(tmp_path, model=exact())) == len(BOXES)


def test_a_real_scene_in_nine_parts(data, tmp_path):
    with rasterio.open(scene := data / "airbus-oil/val/306e5537.jpg") as file:
        pixels = file.read().transpose(1, 2, 0)
        place = {"transform": file.transform, "crs": file.crs}
    options = {"classes": ["storage_tank"], "confidence": 0.25}
    whole = mrff_geo.detect(scene, **options)
    parts = mrff_geo.survey(cut_in_nine(tmp_path, pixels, 0, **place), **options)
    # A small tank's score moves with the windows, so each side may find it less confidently.
    for one, other in ((whole, parts), (parts, whole)):
        sure = one[one.confidence >= 0.6]
        matched = f1(sure, other) * (len(sure) + len(other)) / 2
        assert matched >= 0.93 * len(sure) > 90


def test_a_delivery(tmp_path):
    for day in ("monday", "friday"):
        (tmp_path / day).mkdir()
        save(tmp_path / day / "st_cloud.tif", painted(BOXES))
    for name in ("a-BROWSE.jpg", "a_udm2.tif", "a.xml", "._a.tif"):
        (tmp_path / "monday" / name).write_text("not to be opened")
    save(tmp_path / "monday/a_cloud.tif", np.ones((9, 9), np.uint8))
    (tmp_path / "list.txt").write_text('# scenes\n"monday/st_cloud.tif"\r\n\nfriday/st_cloud.tif\n')
    for given in (tmp_path, tmp_path / "list.txt", f"{tmp_path}/*/st*.tif"):
        found = mrff_geo.survey(given, model=exact())
        assert (len(found), found.attrs["scenes"]) == (5, 2)
    found = mrff_geo.survey(tmp_path, model=exact(), per_scene=True)
    assert found["scene"].value_counts().tolist() == [5, 5]
    assert sorted(found.attrs["skipped"].values()) == [
        "mask",
        "mask",
        "preview",
        "sidecar",
        "sidecar",
    ]
    estimate = json.loads(run("survey", tmp_path, "--dry-run", "--json").stdout)
    assert (estimate["scenes"], estimate["windows"], round(estimate["area_km2"], 2)) == (2, 24, 0.7)
    assert 0 < estimate["seconds"] < 60


def test_stac(tmp_path):
    image, items = painted(BOXES), []
    for name, assets in (
        ("one", {"visual": image}),
        ("two", {"B2": image[..., 2], "green": image[..., 1], "red": image[..., 0]}),
    ):
        items.append(pystac.Item(name, None, None, datetime(2025, 3, 4, tzinfo=UTC), {}))
        for key, pixels in assets.items():
            save(tmp_path / f"{key}.tif", pixels)
            extra = {"eo:bands": [{"common_name": "blue"}]} if key == "B2" else {}
            items[-1].add_asset(key, pystac.Asset(f"./{key}.tif", extra_fields=extra))
    pystac.ItemCollection(items).save_object(str(tmp_path / "items.json"))
    found = mrff_geo.survey(tmp_path / "items.json", model=exact(), per_scene=True)
    assert found.groupby(["scene", "acquired"]).size().to_dict() == {
        ("one", "2025-03-04"): 5,
        ("two", "2025-03-04"): 5,
    }
    with pytest.raises(OptionError, match="no asset pan"):
        mrff_geo.survey(tmp_path / "items.json", model=exact(), asset="pan")


def test_a_fault_that_an_option_mends_stops_before_any_work(tmp_path):
    save(tmp_path / "a.tif", painted(BOXES))
    save(tmp_path / "b.tif", np.ones((9, 9, 8), np.uint16))
    with pytest.raises(OptionError, match="--bands"):
        mrff_geo.survey(tmp_path, model=lambda windows: 1 / 0)


def test_zones(tmp_path):
    halves = on_map(
        [
            shapely.box(0, 0, 700, 1000),
            shapely.box(700, 0, 2100, 1000),
            shapely.box(5000, 0, 5010, 10),
        ]
    )
    zones = geopandas.GeoDataFrame(
        {"code": 1, "Name": ["west", "east", "far"]}, geometry=halves, crs=UTM
    ).to_crs(4326)
    for _ in range(2):
        mrff_geo.survey(
            save(tmp_path / "a.tif", painted(BOXES)),
            output=tmp_path / "a.gpkg",
            model=exact(),
            zones=zones,
            overwrite=True,
        )
    table = geopandas.read_file(tmp_path / "a.gpkg", layer="detections_zones")
    assert (table["zone"].tolist(), table["count"].tolist()) == (["west", "east", "far"], [3, 2, 0])
    assert table["searched_share"].tolist() == pytest.approx([1, 0.5, 0], abs=1e-4)
    assert table["per_km2"].tolist() == pytest.approx(
        [3 / 0.175, 2 / 0.175, np.nan], rel=2e-3, nan_ok=True
    )
    assert table["area_m2"][1] == pytest.approx(shapely.area(BOXES[3:]).sum() / 4, rel=2e-3)


@pytest.fixture(scope="module")
def region(farm, tmp_path_factory):
    """The drawn farm in nine parts, and the result of an unbroken survey of them."""
    with rasterio.open(farm[0]) as file:
        folder = cut_in_nine(tmp_path_factory.mktemp("region"), file.read().transpose(1, 2, 0), 130)
    return folder, mrff_geo.survey(folder)


def assert_identical(found, expected):
    assert found.geometry.geom_equals_exact(expected.geometry, 0).all()
    for field in ("class", "confidence", "area_m2", "views", "scene"):
        assert found[field].tolist() == expected[field].tolist()


def test_a_bad_scene_is_listed_and_retried(region, tmp_path):
    folder, out = shutil.copytree(region[0], tmp_path / "scenes"), tmp_path / "a.gpkg"
    os.truncate(folder / "4.tif", 500_000)
    result = run("survey", folder, "-o", out)
    assert result.exit_code == 3
    assert "Cannot read 4.tif" in result.stderr
    assert "Cloud counts as searched" in result.stdout
    assert "4.tif" not in set(geopandas.read_file(out, layer="coverage")["scene"])
    with pytest.warns(PartialSurveyWarning, match="4.tif"):
        mrff_geo.survey(folder, output=out)

    shutil.copy(region[0] / "4.tif", folder)
    found = mrff_geo.survey(folder, output=out)
    assert found.attrs["windows"] - found.attrs["resumed_windows"] == 2
    assert_identical(found, region[1])
    assert (
        mrff_geo.survey(folder, output=out, overwrite=True, confidence=0.1).attrs["resumed_windows"]
        == 0
    )


def test_two_runs_on_one_output(region, tmp_path):
    with closing(State(tmp_path / "a.gpkg.state")), pytest.raises(OutputError, match="Another run"):
        mrff_geo.survey(region[0], output=tmp_path / "a.gpkg")


DIES = """
import os, random, sys, threading
import mrff_geo, mrff_geo.state, mrff_geo.tiling
mrff_geo.tiling._BLOCK_WINDOWS = 1
save = mrff_geo.state.State.save
def save_and_die_soon(self, block, searched):
    save(self, block, searched)
    print(block.number, block.windows[0], flush=True)
    threading.Timer(float(sys.argv[3]), os.kill, [os.getpid(), 9]).start()
mrff_geo.state.State.save = save_and_die_soon
mrff_geo.survey(sys.argv[1], output=sys.argv[2], tile_size=256, overwrite=True)
"""


def test_killed_and_restarted(region, tmp_path, monkeypatch):
    out, done = tmp_path / "a.gpkg", []
    for delay in np.random.default_rng(0).uniform(
        0, 0.02, int(os.environ.get("MRFF_GEO_TEST_KILLS", 40)) // 10
    ):
        result = subprocess.run(
            [sys.executable, "-c", DIES, region[0], out, str(delay)], capture_output=True, text=True
        )
        assert result.returncode == -signal.SIGKILL, result.stderr
        done += result.stdout.splitlines()
    assert len(done) == len(set(done))
    monkeypatch.setattr("mrff_geo.tiling._BLOCK_WINDOWS", 1)
    found = mrff_geo.survey(region[0], output=out, tile_size=256, overwrite=True)
    assert found.attrs["resumed_windows"] >= 3 * len(done)
    assert_identical(found, mrff_geo.survey(region[0], tile_size=256))


def test_detect_resumes_too(farm, tmp_path, monkeypatch):
    monkeypatch.setattr("mrff_geo.tiling._BLOCK_WINDOWS", 1)
    save_block = State.save

    def interrupted(*arguments):
        save_block(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(State, "save", interrupted)
        assert run("detect", farm[0], "-o", tmp_path / "a.gpkg").exit_code == 130
    found = mrff_geo.detect(farm[0], tmp_path / "a.gpkg")
    assert found.attrs["resumed_windows"] == 4
    assert_identical(found, mrff_geo.detect(farm[0]))
    assert [path.name for path in tmp_path.iterdir()] == ["a.gpkg"]


def test_a_cluster_that_loses_a_worker(region, tmp_path, monkeypatch):
    save_block = State.save
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        victims = list(client.run(os.getpid).values())[:1]

        def save_and_kill(*arguments):
            save_block(*arguments)
            while victims:
                os.kill(victims.pop(), signal.SIGKILL)

        monkeypatch.setattr(State, "save", save_and_kill)
        assert_identical(
            mrff_geo.survey(region[0], output=tmp_path / "a.gpkg", scheduler=client), region[1]
        )
        assert not victims
        assert_identical(mrff_geo.survey(region[0], scheduler=cluster.scheduler_address), region[1])


def test_local_workers(region, tmp_path):
    subprocess.run(
        [*COMMAND, "survey", region[0], "-o", tmp_path / "a.gpkg", "--workers", "1"], check=True
    )
    assert_identical(geopandas.read_file(tmp_path / "a.gpkg", layer="detections"), region[1])
