"""What an evaluation can be looked at as: curves, and a layer of hits, misses and false alarms."""

from pathlib import Path

import geopandas
import numpy as np
import shapely

from .. import crs as systems
from .measures import curve
from .trial import Trial


def draw_curves(trial: Trial, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6, 5), layout="constrained")
    axes = figure.add_subplot(xlabel="recall", ylabel="precision", xlim=(0, 1.01), ylim=(0, 1.01))
    outcome, labels = trial.match(), np.bincount(trial.truth.classes).tolist()
    for kind in np.flatnonzero(labels).tolist():
        name = trial.classes[kind].replace("$", r"\$")
        axes.plot(*curve(trial, outcome, kind, labels[kind]), label=f"{name} ({labels[kind]:,})")
    axes.legend(loc="lower left")
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=120)


def outcome_layer(trial: Trial) -> geopandas.GeoDataFrame:
    """In the first scene's CRS."""
    outcome, found, truth = trial.match(), trial.found, trial.truth
    shown = outcome.hit | outcome.false
    missed = ~np.isin(np.arange(len(truth)), outcome.label)
    shapes = np.r_[found.shapes[shown], truth.shapes[missed]]
    scene = np.r_[found.view[shown], truth.view[missed]]
    crs = trial.scenes[0].header.placement.crs
    for number in np.unique(scene):
        placement = trial.scenes[number].header.placement
        on_map = shapely.transform(shapes[scene == number], placement.to_map)
        shapes[scene == number] = shapely.transform(on_map, systems.converter(placement.crs, crs))
    columns = {
        "outcome": np.r_[
            np.where(outcome.hit[shown], "hit", "false_alarm"), ["miss"] * missed.sum()
        ],
        "class": np.array(trial.classes)[np.r_[found.classes[shown], truth.classes[missed]]],
        "confidence": np.r_[found.scores[shown], np.full(missed.sum(), np.nan)],
        "scene": np.array([labelled.header.name for labelled in trial.scenes])[scene],
    }
    return geopandas.GeoDataFrame(columns, geometry=shapes, crs=crs)
