"""Each class's default threshold, chosen on validation ground."""

import numpy as np

from ..evaluation.predict import Predictions
from ..evaluation.trial import Trial
from ..geometry import Floats
from ..settings import LOWEST_CONFIDENCE

_UNKNOWN = 0.4
_BACKGROUND_WEIGHT = 3
"""Real scenes mostly hold none of the class, so a false alarm there counts this often."""
_AS_GOOD = 0.99
_NEW_GROUND = 0.05
"""Objects score about this much lower on new ground than on ground like the training's."""


def _merits(trial: Trial, levels: Floats, drop: float = 0.0) -> Floats:
    """(level, class): F1 with the weight on background. A last column is of all classes.

    Hits are taken to score `drop` lower, so that no level is set just under a class's faintest.
    """
    outcome, found, count = trial.match(), trial.found, len(trial.classes)
    cost = (outcome.false & ~trial.perhaps_real()) * np.where(
        trial.holds_none()[found.view, found.classes], _BACKGROUND_WEIGHT, 1
    )
    labels, merits = np.bincount(trial.truth.classes, minlength=count), []
    scores = found.scores - drop * outcome.hit
    for level in levels:
        hits, false = (
            np.bincount(found.classes, x * (scores >= level), count) for x in (outcome.hit, cost)
        )
        hits, total = (np.r_[x, x.sum()] for x in (hits, hits + false + labels))
        merits.append(2 * hits / np.maximum(total, 1))
    return np.array(merits)


def choose_thresholds(predictions: Predictions) -> dict[str, float]:
    """Of the levels that do about as well as a class's best, the nearest to the common level.

    That is a little under the middle of the same range for all classes together. It is steadier
    than the best, most of all for a class with a dozen labels, where one alarm is within chance.
    """
    quantile, lean = 0.5, _NEW_GROUND
    if predictions.card.merge == "dissolve":
        quantile, lean = 0.2, 0  # the inside of a large area scores low, and costs no count if lost
        levels = np.arange(0.1, 0.85, 0.1)
        trials = [predictions.trial(level) for level in levels]
        merits = np.concatenate([_merits(trial, np.zeros(1)) for trial in trials])
    else:
        levels = np.arange(0.05, 0.9, 0.01)
        trials = [predictions.trial(max(LOWEST_CONFIDENCE, levels[0]))]
        merits = _merits(trials[0], levels, _NEW_GROUND)
    labels = np.bincount(trials[0].truth.classes, minlength=len(predictions.card.classes))
    with_one_more = 2 * labels / (2 * labels + _BACKGROUND_WEIGHT + 1e-6)
    least = np.r_[with_one_more.clip(max=_AS_GOOD), _AS_GOOD] * merits.max(0)
    *ranges, together = (levels[good] for good in (merits >= least).T)
    common = np.quantile(together, quantile) - lean
    return {
        name: round(float(common.clip(good.min(), good.max())), 2) if best else _UNKNOWN
        for name, good, best in zip(predictions.card.classes, ranges, merits.max(0), strict=False)
    }
