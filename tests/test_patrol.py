from dataclasses import replace

import numpy as np
import pytest
import shapely
import torch

from mrff_geo.evaluation.predict import open_labelled
from mrff_geo.geometry import box_shapes
from mrff_geo.labels.dataset import Labelling, read_dataset
from mrff_geo.training.prepare import prepare
from mrff_geo_models.card import BUNDLED, load_card
from mrff_geo_models.loop import Trainer
from mrff_geo_models.patrol import Patrol
from mrff_geo_models.sampler import Focus, Sampler
from mrff_geo_models.schedule import Schedule
from mrff_geo_models.weights import load_network

CARD, CPU = load_card(BUNDLED), torch.device("cpu")
TANK, SHIP = CARD.classes.index("storage_tank"), CARD.classes.index("ship")


@pytest.fixture
def tanks(farm, tmp_path):
    (scene,) = read_dataset(farm, Labelling(complete=True)).scenes
    (ground,) = prepare([open_labelled(scene, CARD.inputs, None)], CARD.classes, tmp_path)
    return ground


@pytest.fixture
def decoys(tanks):
    """The tanks are called ships, so that each one that is found as a tank is a false alarm."""
    kinds = np.full_like(tanks.classes, SHIP)
    return replace(tanks, classes=kinds, taught=np.isin(np.arange(9), [TANK, SHIP]))


def one_round(ground):
    patrol, network = Patrol([ground], 0), load_network(BUNDLED, CARD)
    return [x for turn in range(patrol.due(0, 1e12)) for x in patrol.search(network, turn, CPU)]


def test_alarms_lie_where_the_network_is_wrong(decoys):
    alarms, (x0, y0, x1, y1) = one_round(decoys), decoys.boxes.T
    on = [((x0 < x) & (x < x1) & (y0 < y) & (y < y1)).any() for _, x, y, _ in set(alarms)]
    assert len(on) >= 8
    assert np.mean(on) > 0.9


def test_what_may_be_an_object_is_no_alarm(tanks, decoys):
    one_label = replace(tanks, boxes=tanks.boxes[:1], classes=tanks.classes[:1])
    unsure = replace(decoys, ignored=np.array([[0, 0, *decoys.shape[::-1]]]))
    unlabelled = replace(decoys, labelled=np.zeros(decoys.shape, np.uint8))
    other_class = replace(decoys, taught=np.arange(9) == SHIP)
    for ground in (one_label, unsure, unlabelled, other_class):
        assert not one_round(ground)


def test_many_alarms_are_shown_often_and_a_few_seldom(tanks):
    def share(count):
        sampler, alarm = Sampler([tanks], np.random.default_rng(0)), Focus(0, 5, 5, 20)
        sampler.watch([alarm] * count)
        return np.mean([sampler.plan(256, 0).foci == (alarm,) for _ in range(2000)])

    assert 0.09 < share(2000) < 0.15
    assert share(10) < 0.01


def test_an_unlabelled_object_beside_its_class_is_not_mined(tanks, decoys, tmp_path):
    def mined(ground):
        """How many of the tanks that lost their labels are queued to be shown as background."""
        half = {x: getattr(ground, x)[::2] for x in ("boxes", "classes", "outlines")}
        ground, network = replace(ground, **half), load_network(BUNDLED, CARD)
        trainer = Trainer(network, [ground], Schedule(3, 0, batch=8), tmp_path / "run", CPU)
        trainer.run(lambda network: 0, lambda history: None)
        places = shapely.MultiPoint([x[1:3] for x in trainer.sampler.mistakes])
        lost = box_shapes(tanks.boxes[1::2])
        lost = lost[shapely.dwithin(lost, shapely.union_all(box_shapes(ground.boxes)), 60)]
        return shapely.intersects(lost, places).sum()

    assert mined(decoys) >= 2
    assert mined(tanks) == 0


def test_a_resumed_run_keeps_its_alarms(decoys, tmp_path):
    def trainer():
        schedule = Schedule(2, 0, batch=2)
        return Trainer(load_network(BUNDLED, CARD), [decoys], schedule, tmp_path / "run", CPU)

    first, second = trainer(), trainer()
    first.history.crops = 1000  # enough to have earned a patrol
    first.run(lambda network: 0, lambda history: None)
    second.restore()
    assert second.history.patrolled == first.history.patrolled > 0
    assert second.sampler.alarms == first.sampler.alarms != []
