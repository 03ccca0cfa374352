"""The local runner, with as many readers as a large machine has."""

from collections import defaultdict

import numpy as np
import pytest
from helpers import BOXES, assert_same, exact, on_map, painted, save

import mrff_geo
from mrff_geo.blocks import BlockReader
from mrff_geo.surveys.run import PartialSurveyWarning


@pytest.fixture
def reads(monkeypatch):
    """By reader: the top row of each block that it read. A block is one row of windows."""
    tops, read = defaultdict(list), BlockReader.read

    def noted(reader, block):
        tops[reader].append(block.rect.y0)
        return read(reader, block)

    monkeypatch.setattr(BlockReader, "read", noted)
    monkeypatch.setattr("mrff_geo.blocks.usable_cores", lambda: 6)
    monkeypatch.setattr("mrff_geo.tiling._BLOCK_WINDOWS", 1)
    return tops


@pytest.mark.parametrize(("driver", "runs"), [("GTiff", [6, 6, 4]), ("PNG", [16])])
def test_each_reader_takes_neighbouring_blocks(tmp_path, reads, driver, runs):
    scene = save(tmp_path / f"a.{driver}", painted(BOXES, (5100, 1400)), driver=driver)
    assert_same(mrff_geo.detect(scene, model=exact()).geometry, on_map(BOXES), 0.005)
    assert sorted(map(len, reads.values()), reverse=True) == runs
    assert all((np.diff(tops) == 300).all() for tops in reads.values())


def test_the_rest_of_a_broken_scene_is_not_read(tmp_path, reads):
    scene = save(tmp_path / "a.png", painted(BOXES, (18_000, 600)), driver="PNG")
    scene.write_bytes(scene.read_bytes()[:3000])
    survey = [scene, save(tmp_path / "b.tif", painted(BOXES))]
    with pytest.warns(PartialSurveyWarning):
        found = mrff_geo.survey(survey, model=exact(), device="cpu")
    assert list(found.attrs["failed"]) == [str(scene)]
    assert 3 < sum(map(len, reads.values())) < 30  # of 3 good blocks and 59 bad
