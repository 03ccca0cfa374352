"""The examples and the manual's quick commands, run as written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import geopandas
import pytest
from open_pit_survey import draw_district

ROOT = Path(__file__).parents[1]
PLAIN = os.environ.get("MRFF_GEO_TEST_PLAIN_BIN")
"""A venv with the wheel and no torch, if there is one."""


def shell(script, folder, check=True):
    path = os.pathsep.join([PLAIN or str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {
        "PATH": path
    }
    result = subprocess.run(
        ["sh", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert not check or result.returncode == 0, script + result.stderr
    return result


def blocks(page, language):
    """Commands that need nothing of the reader's are fenced as `sh` or `python`."""
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.M | re.S
    )


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    return tmp_path


def test_the_first_run_and_the_python_page(folder):
    for script in blocks("first-run.md", "sh"):
        shell(script, folder)
    assert len(geopandas.read_file(folder / "sample.gpkg", layer="detections")) == pytest.approx(
        46, abs=2
    )
    assert (folder / "sample.html").exists()
    (folder / "page.py").write_text("\n".join(blocks("python.md", "python")), "utf-8")
    assert "storage_tank" in shell("python page.py", folder).stdout


@pytest.mark.parametrize(
    "command", ["sh examples/region_survey.sh", "python examples/region_survey.py"]
)
def test_the_region_surveys(folder, command):
    shell(f"{command} region", folder)
    zones = geopandas.read_file(folder / "region/region.gpkg", layer="detections_zones")
    assert zones["count"].sum() == pytest.approx(46, abs=2)


@pytest.mark.skipif(not PLAIN, reason="MRFF_GEO_TEST_PLAIN_BIN is not set")
@pytest.mark.parametrize("command", ["train a b -o m", "detect {} -o a.gpkg --device cuda"])
def test_without_torch_it_says_how_to_get_it(folder, farm, command):
    result = shell("mrff-geo " + command.format(farm[0]), folder, check=False)
    assert result.returncode == 1
    assert 'pip install ".[torch]"' in result.stderr


def test_the_drawn_district_has_pits_larger_than_a_window(tmp_path):
    pits = geopandas.read_file(draw_district(tmp_path, "known", 1, 3000)[1])
    assert (pits.bounds.maxx - pits.bounds.minx).max() > 600 * 2
