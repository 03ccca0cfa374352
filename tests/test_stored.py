"""What earlier releases stored still opens. Each zip in stored/ holds what its release wrote.

That is a tiny model of the drawn farm, its boxes there, and the state of a survey of that farm.
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import save

import mrff_geo
from mrff_geo.state import State

SURVEYED = {"0.1.0": 46, "0.2.1": 47}
"""By release: the objects that its survey found."""


@pytest.fixture(params=SURVEYED)
def release(request):
    return request.param


@pytest.fixture
def stored(tmp_path, release):
    shutil.unpack_archive(Path(__file__).parent / f"stored/{release}.zip", tmp_path)
    return tmp_path


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
def test_a_model_finds_what_it_did(stored, farm, device):
    found = mrff_geo.detect(farm[0], model=stored / "model", device=device)
    before = np.array(json.loads((stored / "boxes.json").read_text()))
    apart = np.abs(found.bounds.values[:, None] - before).max(2)
    assert len(found) == len(before) == 46
    assert np.median(apart.min(0)) < (0.1 if device == "cpu" else 0.6)
    assert apart.min(0).max() < 5


def survey_anywhere(folder, pixels, patch):
    """A survey whose state does not depend on where its scene lies, or when that was saved."""
    key = State._key

    def placeless(state, scene):
        return key(state, replace(scene, header=replace(scene.header, path="", version="")))

    patch(State, "_key", placeless)
    return mrff_geo.survey(
        save(folder / "farm.tif", pixels),
        output=folder / "survey.gpkg",
        model=folder / "model",
        tile_size=112,
        stride=44,
        device="cpu",
    )


def test_a_survey_goes_on_from_its_state(stored, release, monkeypatch):
    found = survey_anywhere(stored, np.full((900, 1300, 3), 90, np.uint8), monkeypatch.setattr)
    assert found.attrs["resumed_windows"] == found.attrs["windows"] > 64
    assert len(found) == SURVEYED[release]
