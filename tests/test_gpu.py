"""What only a GPU can show. The same engine and loop run on the CPU in the other files."""

import numpy as np
import pytest
import torch
from helpers import f1

import mrff_geo
from mrff_geo.errors import TrainingError

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

MANY_BATCHES = {"tile_size": 256, "stride": 24}  # enough for CUDA graphs to take over


@pytest.fixture
def scarce_memory():
    def leave(megabytes):
        torch.cuda.empty_cache()
        allowed = torch.cuda.memory_reserved() + megabytes * 1e6
        torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])

    yield leave
    torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize("options", [{}, {"single_pass": True}, {"tile_size": 500, "stride": 500}])
def test_the_gpu_finds_what_float32_finds(data, options):
    scene = data / "airbus-oil/val/306e5537.jpg"
    exact, found = (mrff_geo.detect(scene, device=d, **options) for d in ("torch-cpu", "cuda"))
    assert len(exact) > 40
    assert f1(exact, found) >= 0.99


def test_graphs_change_nothing(farm, monkeypatch):
    def search():
        found = mrff_geo.detect(farm[0], device="cuda", **MANY_BATCHES)
        return np.c_[found.bounds, found.confidence, found.views]

    replayed = search()
    monkeypatch.setattr("mrff_geo_models.graphs._GRAPHS_KEPT", 0)
    assert len(replayed) >= 46
    assert replayed == pytest.approx(search(), abs=1e-4, rel=0)


def test_a_search_goes_on_when_memory_runs_out(farm, scarce_memory, caplog):
    expected = mrff_geo.detect(farm[0], device="cuda", stride=60)
    scarce_memory(300)
    with caplog.at_level("INFO", "mrff_geo"):
        found = mrff_geo.detect(farm[0], device="cuda", stride=60)
    assert "ran out of memory" in caplog.text
    assert f1(expected, found) == 1


def test_training_names_a_batch_that_does_not_fit(farm, tmp_path, scarce_memory):
    scarce_memory(300)
    with pytest.raises(TrainingError, match="lower --batch"):
        mrff_geo.train(*farm, output=tmp_path / "model", steps=5, batch=256, device="cuda")


def test_a_model_trained_on_the_gpu_works_on_the_cpu(farm, tmp_path):
    mrff_geo.train(*farm, output=tmp_path / "model", from_scratch=True, steps=300, device="cuda")
    assert mrff_geo.evaluate(*farm, model=tmp_path / "model", device="cpu")["map50"] > 0.9
