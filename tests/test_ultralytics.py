"""A real export gives here what it gives in its own tool, which is AGPL and has its own venv."""

import json
import os
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely
from helpers import assert_same

import mrff_geo


@pytest.fixture(scope="module")
def exports(farm, tmp_path_factory):
    if not (python := os.environ.get("MRFF_GEO_TEST_ULTRALYTICS_PYTHON")):
        pytest.skip("MRFF_GEO_TEST_ULTRALYTICS_PYTHON is not set")
    folder = tmp_path_factory.mktemp("ultralytics")
    cv2.imwrite(str(folder / "window.png"), cv2.imread(str(farm[0]))[100:550, 100:700])
    subprocess.run(
        [python, Path(__file__).with_name("ultralytics_export.py"), folder], check=True, cwd=folder
    )
    return folder


@pytest.mark.parametrize("name", ["yolov8n", "yolov8n-obb"])
def test_boxes_match_the_tools_own(exports, name):
    theirs = json.loads((exports / "predictions.json").read_text())[name]
    corners = np.array(theirs["corners"])
    shapes = shapely.polygons(corners) if "obb" in name else shapely.box(*corners.T)
    found = mrff_geo.detect(
        exports / "window.png", model=exports / f"{name}.onnx", confidence=theirs["confidence"]
    )
    real = shapely.area(shapes) > 0  # it also reports boxes in its own padding, cut to a line
    shapes = shapes[real]
    assert len(shapes) >= 10
    assert_same(shapely.transform(np.asarray(found.geometry), lambda xy: xy * (1, -1)), shapes, 0.5)
    assert found["class"].tolist() == np.array(theirs["classes"])[real].tolist()


def test_an_onnx_file_with_no_metadata(tmp_path):
    from mrff_geo_models.card import BUNDLED

    (tmp_path / "other.onnx").write_bytes((BUNDLED / "cpu.onnx").read_bytes())
    with pytest.raises(mrff_geo.MrffGeoError, match="yolo export"):
        mrff_geo.info(tmp_path / "other.onnx")
