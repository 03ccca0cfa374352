"""Checks that training does what the manual says, on real imagery.

python benchmarks/learning.py DATA review    one round of review, scored on another scene
python benchmarks/learning.py DATA gaps      what it costs to leave objects unlabelled
python benchmarks/learning.py DATA paper     the paper's network and recipe fit a few images
"""

import sys
import tempfile
from pathlib import Path

import geopandas
import numpy as np
import pandas
import torch

import mrff_geo
from mrff_geo.engines.cuda import TorchEngine
from mrff_geo.evaluation.measures import average_precisions
from mrff_geo.evaluation.predict import Predictions, open_labelled
from mrff_geo.labels.dataset import Labelling, read_dataset
from mrff_geo.settings import Cutting
from mrff_geo.training.design import choose_architecture, start_network
from mrff_geo.training.prepare import prepare
from mrff_geo_models.card import Card, Inputs
from mrff_geo_models.loop import Trainer
from mrff_geo_models.schedule import Schedule

_REPORTED = ("labels", "hits", "false_alarms", "map50")


def review(data: Path, work: Path) -> None:
    """The published labels stand in for the analyst."""
    folder, options = data / "airbus-aircraft/val", {"classes": ["aircraft"], "confidence": 0.2}
    other, scene = sorted(folder.glob("*.jpg"))
    labels = folder / "labels.gpkg"
    mrff_geo.evaluate(scene, labels, complete=True, output=work / "outcomes.gpkg", **options)
    outcomes = geopandas.read_file(work / "outcomes.gpkg")
    print(outcomes["outcome"].value_counts().to_dict())
    status = outcomes.pop("outcome").map({"hit": "confirmed", "false_alarm": "rejected"})
    outcomes.assign(status=status).to_file(work / "reviewed.gpkg")
    mrff_geo.train(scene, work / "reviewed.gpkg", output=work / "model", steps=120)
    for title, model in (("before", None), ("after", work / "model")):
        figures = mrff_geo.evaluate(other, labels, model=model, complete=True, **options)
        print(title, {key: figures[key] for key in _REPORTED})


def gaps(data: Path, work: Path) -> None:
    """Every third scene is held out, and scored against all its labels."""
    labels = data / "airbus-oil/train/labels.gpkg"
    scenes, every = sorted(labels.parent.glob("*.jpg")), geopandas.read_file(labels)
    held = scenes[::3]
    for share in (1, 0.6):
        given, model = work / f"{share}.gpkg", work / f"model_{share}"
        every[np.random.default_rng(0).random(len(every)) < share].to_file(given)
        taught = [scene for scene in scenes if scene not in held]
        mrff_geo.train(
            *taught, given, output=model, from_scratch=True, complete=True, steps=340, seed=1
        )
        figures = mrff_geo.evaluate(*held, labels, model=model, complete=True, single_pass=True)
        print(share, {key: figures[key] for key in _REPORTED})


def paper(data: Path, work: Path) -> None:
    """Four images at a quarter of their size, in crops far under 416 px, which a CPU can manage."""
    scenes = read_dataset([data / "rsod/train"], Labelling()).scenes
    design, inputs = choose_architecture("paper", None, (), paper=True), Inputs(zoom=0.25)
    card = Card(("oiltank",), {}, {}, inputs, design)
    pairs = [open_labelled(scene.only(card.classes), inputs, None) for scene in scenes[-4:]]
    grounds = prepare(pairs, card.classes, work)
    schedule = Schedule(steps=240, seconds=0, crop=96, batch=4, rate=1e-3, paper=True)
    trainer = Trainer(
        start_network(card, None, grounds, 0),
        grounds,
        schedule,
        work / "state",
        torch.device("cpu"),
    )

    def validate(network: torch.nn.Module) -> float:
        seen = Predictions(pairs, card, TorchEngine(network, trainer.device), Cutting())
        return average_precisions(seen.trial(0.01))[0]

    trainer.run(validate, lambda history: None)
    losses = pandas.DataFrame(trainer.history.losses).sum(axis=1)
    print(f"{sum(p.numel() for p in trainer.network.parameters()):,} parameters")
    print(
        f"loss {losses[:20].mean():.1f} to {losses[-20:].mean():.1f}; AP50 by step "
        f"{np.round(trainer.history.scores, 2).tolist()}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        check = {"review": review, "gaps": gaps, "paper": paper}[sys.argv[2]]
        check(Path(sys.argv[1]), Path(scratch))
