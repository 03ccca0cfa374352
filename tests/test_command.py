"""`mrff-geo detect` and `info` with the bundled model, as a user runs them."""

import json
import shutil
import subprocess
import sys

import geopandas
import numpy as np
import pytest
from helpers import exact, f1, run, save

import mrff_geo
from mrff_geo.cores import usable_cores
from mrff_geo_models.card import BUNDLED


@pytest.mark.parametrize("options", [[], ["--single-pass"], ["--geometry", "outline"]])
def test_the_sample_tanks_are_found(farm, tmp_path, options):
    result = run("detect", farm[0], "-o", tmp_path / "a.gpkg", "--json", *options)
    assert "0.6 m pixels; bands 1,2,3" in result.stderr
    assert "onnxruntime, int8" in result.stderr
    found = geopandas.read_file(tmp_path / "a.gpkg", layer="detections")
    truth = geopandas.read_file(farm[1])
    assert json.loads(result.stdout)["objects"] == len(found)
    assert f1(truth, found) >= 0.95
    assert found["area_m2"].median() == pytest.approx(truth.area.median(), rel=0.2)


def test_the_command_ends_quietly_with_triton_loaded():
    script = "import torch._dynamo; from mrff_geo_cli.main import main; main()"
    ended = subprocess.run([sys.executable, "-c", script, "--version"], capture_output=True)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_one_object_is_reported_in_the_singular(farm, tmp_path):
    geopandas.read_file(farm[1])[:1].to_file(tmp_path / "one.gpkg")
    options = "--aoi", tmp_path / "one.gpkg", "--single-pass"
    result = run("detect", farm[0], "-o", tmp_path / "a.gpkg", *options)
    assert "1 object; searched" in result.stdout
    assert " in 1 window at" in result.stdout


def test_no_result_is_explained(farm, tmp_path):
    result = run(
        "detect", farm[0], "-o", tmp_path / "a.gpkg", "--classes", "Airplane,ground track field"
    )
    assert result.exit_code == 0
    assert (
        "Searched 0.42 km² in 8 windows at 0.6 m for aircraft, ground_track_field" in result.stdout
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.tif"], "no file"),
        (["text.tif"], "not recognized"),
        (["radar.tif"], "complex"),
        (["farm.tif", "--stride", 700], "above the window"),
        (["farm.tif", "--stride", 0], "limit"),
        (["farm.tif", "--tile-size", 10**9], "limits"),
        (["farm.tif", "--confidence", 0.001], "0.01 to 1"),
        (["farm.tif", "--classes", "whale"], "choose from aircraft"),
        (["farm.tif", "--device", "cuda:99"], "no GPU"),
        (["farm.tif", "--model", "nowhere"], "not a model"),
        (["farm.tif", "--model", "bad_card"], "card.json is damaged"),
        (["farm.tif", "--model", "bad_graph"], "cpu.onnx is damaged"),
        (["farm.tif", "--model", "bad_weights", "--device", "torch-cpu"], "safetensors is damaged"),
        (["farm.tif", "--model", "newer"], "upgrade"),
        (["farm.tif", "--aoi", "1,2,x,4"], "not a box"),
        (["farm.tif", "--aoi", "text.geojson"], "as vectors"),
    ],
)
def test_bad_input_is_one_sentence(farm, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    shutil.copy(farm[0], "farm.tif")
    for name in ("text.tif", "text.geojson"):
        (tmp_path / name).write_text("hello")
    save("radar.tif", np.ones((9, 9), np.complex64))
    damage = {
        "bad_card": "card.json",
        "bad_graph": "cpu.onnx",
        "bad_weights": "weights.safetensors",
        "newer": "card.json",
    }
    for name in set(damage) & set(arguments):
        shutil.copytree(BUNDLED, name)
        (tmp_path / name / damage[name]).write_text(
            '{"format_version": 99}' if name == "newer" else "{"
        )
    result = run("detect", *arguments, "-o", "out.gpkg")
    assert result.exit_code == 1
    assert result.stderr.splitlines()[-1].startswith("Error: ")
    assert cause in result.stderr.splitlines()[-1]
    assert not list(tmp_path.glob("out*"))


def test_outlines_from_a_box_model_are_refused(farm):
    with pytest.raises(mrff_geo.MrffGeoError, match="boxes only"):
        mrff_geo.detect(farm[0], model=exact(), geometry="outline")


def test_help_imports_nothing_heavy_and_detect_no_torch(farm):
    script = f"""
import os, sys
from mrff_geo_cli.main import cli
cli(["detect", "--help"], standalone_mode=False)
assert not {{"numpy", "rasterio", "torch"}} & set(sys.modules)
import mrff_geo
mrff_geo.detect({str(farm[0])!r}, device="cpu")
assert "torch" not in sys.modules and os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""
    subprocess.run(["env", "-u", "ORT_DISABLE_TELEMETRY", sys.executable, "-c", script], check=True)


def test_detect_starts_no_other_process(farm, tmp_path):
    script = f"""
import os, pytest
from mrff_geo_cli.main import cli
cli(["detect", {str(farm[0])!r}, "-o", {str(tmp_path / "out.gpkg")!r}], standalone_mode=False)
with pytest.raises(ChildProcessError):
    os.waitpid(-1, os.WNOHANG)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_info(farm):
    scene, labels, layer, model = (
        json.loads(run("info", *paths, "--json").stdout) for paths in (farm[:1], farm, farm[1:], [])
    )
    assert (scene["windows"], scene["bands"], round(scene["resolution_m"], 2)) == (
        8,
        [1, 2, 3],
        0.6,
    )
    assert (
        labels["classes"]["storage_tank"]["count"]
        == layer["classes"]["storage_tank"]["count"]
        == 46
    )
    assert len(model["classes"]) == 9
    assert "non-commercial" in run("info").stdout


def test_a_container_quota_limits_the_cores(tmp_path):
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    assert usable_cores(tmp_path) == 1
    (tmp_path / "cpu.max").write_text("max 100000\n")
    assert usable_cores(tmp_path) == usable_cores(tmp_path / "none")
