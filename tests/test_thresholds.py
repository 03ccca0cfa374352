"""How a class's default threshold follows from validation."""

from types import SimpleNamespace

import numpy as np
import pytest
from helpers import save

from mrff_geo.detections import Detections
from mrff_geo.evaluation.predict import open_labelled
from mrff_geo.evaluation.trial import Trial
from mrff_geo.labels.dataset import Labelling, read_dataset
from mrff_geo.training.recipe import RecipeSource
from mrff_geo.training.thresholds import choose_thresholds
from mrff_geo_models.card import Inputs


def boxes(count, top):
    corners = np.c_[np.arange(count) % 20 * 30, top + np.arange(count) // 20 * 30]
    return np.hstack([corners, corners + 20]).astype(float)


def validate(folder, false_alarms, unsure=(), alarm_score=0.8):
    """The thresholds and the trial, where so many confident tracks are not among the labels."""
    save(folder / "a.tif", np.full((900, 600, 3), 90, np.uint8))
    tanks, tracks = boxes(200, 0), boxes(12, 400)
    rows = [
        f"a.tif,{','.join(map(str, box))},{name}"
        for name, own in (("tank", tanks), ("track", tracks))
        for box in own
    ]
    (folder / "a.csv").write_text("\n".join(["image,xmin,ymin,xmax,ymax,class", *rows]))
    (labelled,) = read_dataset([folder], Labelling()).scenes
    source = RecipeSource("set", ["tank", "track"], unsure={"a.tif": unsure})
    labelled = source.completed(labelled, "val")
    scene, _ = open_labelled(labelled, Inputs(), None)
    parts = [tanks, boxes(40, 500), tracks, boxes(false_alarms, 700)]
    counts = [len(part) for part in parts]
    kinds = np.repeat([0, 0, 1, 1], counts)
    found = Detections(
        np.vstack(parts), np.repeat([0.6, 0.3, 0.9, alarm_score], counts), kinds, kinds * 0
    )
    card = SimpleNamespace(classes=["tank", "track"], merge="union")
    trial = Trial.of([scene], card.classes, [found])
    return choose_thresholds(SimpleNamespace(card=card, trial=lambda _: trial)), trial


@pytest.mark.parametrize(("false_alarms", "raised"), [(1, False), (6, True)])
def test_one_false_alarm_does_not_set_a_rare_threshold(tmp_path, false_alarms, raised):
    thresholds, _ = validate(tmp_path, false_alarms)
    assert thresholds["tank"] == pytest.approx(0.37, abs=0.02)  # under midway, false to true
    assert thresholds["track"] >= 0.8 if raised else thresholds["track"] == thresholds["tank"]


def test_no_threshold_is_wedged_between_alarms_and_hits_that_score_alike(tmp_path):
    thresholds, _ = validate(tmp_path, 6, alarm_score=0.88)
    assert thresholds["track"] == thresholds["tank"]


def test_an_alarm_on_an_unsure_place_raises_no_threshold_but_is_scored(tmp_path):
    thresholds, trial = validate(tmp_path, 6, unsure=[[0, 690, 200, 730]])
    assert thresholds["track"] == thresholds["tank"]
    assert trial.match().false[trial.found.classes == 1].sum() == 6
