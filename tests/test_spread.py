"""Low scores are spread out, and fine-tuning starts from the scores as they were trained."""

from dataclasses import replace

import pytest
import torch

from mrff_geo.model import load_model
from mrff_geo.settings import LOWEST_CONFIDENCE
from mrff_geo.training.design import start_network
from mrff_geo_models.spread import spread_needed, spread_scores
from mrff_geo_models.weights import load_network, save_network


@pytest.fixture
def model():
    return load_model()


@pytest.mark.parametrize(("threshold", "becomes"), [(0.05, 0.4), (0.2, 0.4), (0.6, 0.6)])
def test_the_same_cells_pass_a_threshold_once_it_is_lifted(model, threshold, becomes):
    network = load_network(model.path, model.card)

    def scores():
        torch.manual_seed(0)
        logits = [
            head.logits(3 * torch.randn(300, head.score.in_channels)) for head in network.scales
        ]
        return torch.cat(logits).flatten().sigmoid()

    before = scores()
    spread_scores(network, spread_needed(threshold))
    after = scores()
    assert (before > threshold).sum() > 100
    assert torch.equal(after > becomes, before > threshold)
    assert torch.equal(after > LOWEST_CONFIDENCE, before > LOWEST_CONFIDENCE)


def test_fine_tuning_undoes_the_spread(model, tmp_path):
    trained, spread = (load_network(model.path, model.card) for _ in range(2))
    spread_scores(spread, 2.5)
    save_network(spread, tmp_path)
    card = replace(model.card, training={"score_spread": 2.5})
    child = start_network(model.card, replace(model, card=card, path=tmp_path), [], seed=0)
    torch.testing.assert_close(child.state_dict(), trained.state_dict())
