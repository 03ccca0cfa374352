"""Spreads out the scores of a network that gives even its best objects little.

Points, above all, leave many cells unsure which of them should answer, and each then scores about
0.1. People read a confidence as a chance, and merging takes such scores for faint ones.
"""

import math

import torch

from .network import Network

_KEPT = 0.01  # the score that does not move, so that no plain ground is raised into view
_USUAL_THRESHOLD = 0.4


def _logit(score: float) -> float:
    return math.log(score / (1 - score))


def spread_needed(threshold: float) -> float:
    """The factor that lifts a low threshold to the usual one, and 1 for any other."""
    return max(
        1.0, (_logit(_USUAL_THRESHOLD) - _logit(_KEPT)) / (_logit(threshold) - _logit(_KEPT))
    )


@torch.no_grad()
def spread_scores(network: Network, factor: float) -> None:
    """No two scores change their order, and `1 / factor` undoes it."""
    for head in network.scales:
        assert head.score.bias is not None
        head.score.weight.mul_(factor)
        head.score.bias.mul_(factor).add_((1 - factor) * _logit(_KEPT))
