"""Distillation: a wider network shows the one in training what it makes of each crop."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as bce

from .architecture import ANCHORS_PER_SCALE
from .network import Maps, Network

_SCORE_WEIGHT, _FEATURE_WEIGHT = 1.0, 1.0
_RIDGE = 1e-3


def _by_cell(logits: Tensor) -> Tensor:
    """(cell, class), by the best anchor, since two networks need not have the same ones."""
    return logits.unflatten(3, (ANCHORS_PER_SCALE, -1)).amax(3).flatten(0, 2).float()


def _unexplained(features: Tensor, wanted: Tensor, weights: Tensor) -> Tensor:
    """The share of `wanted`'s variance that the best linear map from `features` leaves.

    Both are (cell, channel), and the (cell, 1) weights sum to one.
    """
    x, y = ((v - (v * weights).sum(0)) * weights.sqrt() for v in (features.float(), wanted.float()))
    with torch.no_grad():  # at the best map, the error has no gradient through the map
        gram = x.T @ x
        gram.diagonal().add_(_RIDGE * gram.diagonal().mean() + 1e-12)
        best = torch.linalg.solve_ex(gram, x.T @ y).result
    return (x @ best - y).square().sum() / y.square().sum().clamp(min=1e-12)


class Teacher:
    def __init__(self, network: Network, classes: Sequence[int]) -> None:
        """`classes` gives its number for each of the learner's classes."""
        self.network = network.folded()
        self._classes = list(classes)

    def terms(self, shown: Maps, learnt: Maps) -> dict[str, Tensor]:
        """The loss for the learner's maps, given this network's maps of the same pixels."""
        wanted = [_by_cell(logits)[:, self._classes].sigmoid() for logits in shown.logits]
        scores, features = [], []
        for scale, target in enumerate(wanted):
            scores.append(bce(_by_cell(learnt.logits[scale]), target, reduction="sum"))
            # The few cells on objects count as much as all the ground.
            interest = target.amax(1, keepdim=True) + 1e-9
            weights = (interest / interest.sum() + 1 / len(interest)) / 2
            own, other = (maps.features[scale].flatten(0, 2) for maps in (learnt, shown))
            features.append(_unexplained(own, other, weights))
        total = torch.stack([x.sum() for x in wanted]).sum().clamp(min=len(shown.logits[0]))
        return {
            "teacher's score": _SCORE_WEIGHT * torch.stack(scores).sum() / total,
            "teacher's features": _FEATURE_WEIGHT * torch.stack(features).mean(),
        }
