"""The plugin and the stored style, in a real headless QGIS."""

import json
import os
import subprocess
import sys
from pathlib import Path

import cv2
import pytest

import mrff_geo

HERE = Path(__file__).parent


@pytest.mark.skipif(
    "MRFF_GEO_TEST_QGIS_PYTHON" not in os.environ, reason="MRFF_GEO_TEST_QGIS_PYTHON is not set"
)
def test_the_plugin(farm, tmp_path):
    subprocess.run([sys.executable, HERE.parent / "qgis_plugin/build.py", tmp_path], check=True)
    environment = os.environ | {
        "QT_QPA_PLATFORM": "offscreen",
        "PATH": os.pathsep.join(["/usr/bin", str(Path(sys.executable).parent)]),
    }
    driver = [
        os.environ["MRFF_GEO_TEST_QGIS_PYTHON"],
        HERE / "qgis_driver.py",
        tmp_path / "mrff_geo_qgis.zip",
    ]
    subprocess.run([*driver, *farm, tmp_path], env=environment, check=True, timeout=120)

    seen, expected = json.loads((tmp_path / "seen.json").read_text()), mrff_geo.detect(farm[0])
    west = int((expected.centroid.x < 600_390).sum())
    assert (seen["detect"], seen["progress"], seen["extent"], seen["survey"]) == (
        len(expected),
        100,
        west,
        [west, 1],
    )
    assert seen["categories"][:3] == ["aircraft", "ship", "storage_tank"]
    assert all(seen["unfilled"])
    assert seen["status"] == ["ValueMap", ["not reviewed", "confirmed", "rejected"]]
    assert "no class 'whale'" in seen["error"]
    assert any("storage_tank" in line for line in seen["training"])
    assert seen["cancelled"] == {}
    assert "Interrupted." in seen["training"]
    tank_colour = (cv2.imread(str(tmp_path / "map.png")) == (0xF2, 0x3D, 0xFF)).all(2)
    assert 0.001 < tank_colour.mean() < 0.03
