"""The default loss, the paper's loss, and the mask loss that either may add."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as bce

from .architecture import ANCHORS_PER_SCALE
from .assign import Candidates, aligned_quality, candidates, flat_logits, taught_at
from .batch import Batch
from .network import Maps, Network
from .ops import giou, iou

_BOX_WEIGHT = 3.0
_MASK_WEIGHT = 1.0
_MASKS_PER_OBJECT = 2
_MASKS_PER_BATCH = 128
_SETTLED = -8.0  # nearly all logits are under this, where they have nothing left to learn
_COORD_WEIGHT, _NO_OBJECT_WEIGHT = 5.0, 0.5


class Loss(NamedTuple):
    parts: dict[str, Tensor]
    false_scores: Tensor
    """By prediction: the highest logit that it gave where it was taught that there is nothing."""
    false_classes: Tensor
    """By prediction: the class of that logit."""
    true_scores: Tensor
    """By object: the highest logit of its class among the predictions that could answer."""


def detection_loss(network: Network, maps: Maps, batch: Batch) -> Loss:
    every = flat_logits(maps, network.classes + network.design.paper_head)
    found = candidates(network, maps, batch)
    live = (every.detach().amax(1) > _SETTLED) | network.design.paper_head
    live[found.slot] = True
    rows = live.nonzero()[:, 0]
    logits, taught = every.index_select(0, rows).float(), taught_at(network, batch, rows)
    found = found._replace(slot=torch.searchsorted(rows, found.slot))
    terms = _paper_terms if network.design.paper_head else _aligned_terms
    parts, quality = terms(network, logits, taught, found, batch)
    if network.masks is not None and len(batch.masks):
        parts["mask"] = _MASK_WEIGHT * _mask_term(network, maps, found, quality, batch)
    with torch.no_grad():
        taught[found.slot, batch.classes[:, None]] = False
        false_scores, false_classes = (
            logits.new_full(live.shape, _SETTLED),
            rows.new_zeros(live.shape),
        )
        wrong = torch.where(taught, logits[:, : network.classes], _SETTLED)
        false_scores[rows], false_classes[rows] = wrong.max(1)
        true_scores = logits[found.slot, batch.classes[:, None]].amax(1)
    return Loss(parts, false_scores, false_classes, true_scores)


def _aligned_terms(
    network: Network, logits: Tensor, taught: Tensor, found: Candidates, batch: Batch
) -> tuple[dict[str, Tensor], Tensor]:
    """Class scores learn the quality of their box, and boxes learn GIoU."""
    quality = aligned_quality(found, logits, batch)
    owner, answer = quality.nonzero(as_tuple=True)
    slot, kind = found.slot[owner, answer], batch.classes[owner]
    target, weight = torch.zeros_like(logits), taught.float()
    # Small boxes overlap less well, and should not score much lower for that.
    target[slot, kind] = (quality / quality.amax(1, keepdim=True).sqrt())[owner, answer]
    weight[slot] = batch.weights[owner, None]  # an object of one class is not of any other
    share = quality[owner, answer] * batch.weights[owner]
    total = share.sum().clamp(min=len(batch.pixels))
    misplaced = 1 - giou(found.boxes[owner, answer], batch.boxes[owner])
    return {
        "score": bce(logits, target, weight, reduction="sum") / total,
        "box": _BOX_WEIGHT * (misplaced * share).sum() / total,
    }, quality


def _paper_terms(
    network: Network, logits: Tensor, taught: Tensor, found: Candidates, batch: Batch
) -> tuple[dict[str, Tensor], Tensor]:
    """Equation 4: squared errors, with one anchor of the centre cell answering for an object.

    Centres are compared in cells and sizes as logarithms, the units of Equation 10.
    """
    sizes = batch.boxes[:, 2:] - batch.boxes[:, :2]
    shared = torch.minimum(sizes[:, None], found.anchors).prod(2)
    answer = (shared / (sizes.prod(1)[:, None] + found.anchors.prod(1) - shared)).argmax(1)
    owner = torch.arange(len(answer), device=answer.device)
    boxes, slot = found.boxes[owner, answer], found.slot[owner, answer]
    stride = boxes.new_tensor(network.design.strides)[answer // ANCHORS_PER_SCALE, None]
    shift = (boxes - batch.boxes).view(-1, 2, 2).mean(1) / stride
    growth = ((boxes[:, 2:] - boxes[:, :2]) / sizes).log()

    scores = logits.sigmoid()
    empty = taught.all(1)
    empty[slot] = False
    kinds = torch.nn.functional.one_hot(batch.classes, network.classes)
    confidence = (scores[slot, -1] - iou(boxes.detach(), batch.boxes)).square().sum()
    parts = {
        "box": _COORD_WEIGHT * (shift.square().sum() + growth.square().sum()),
        "score": confidence + _NO_OBJECT_WEIGHT * (scores[:, -1].square() * empty).sum(),
        "class": (scores[slot, :-1] - kinds).square().sum(),
    }
    quality = torch.nn.functional.one_hot(answer, found.slot.shape[1]).float()
    return {name: part / len(batch.pixels) for name, part in parts.items()}, quality


def _mask_term(
    network: Network, maps: Maps, found: Candidates, quality: Tensor, batch: Batch
) -> Tensor:
    """Cross-entropy and Dice, for the best answers of each outlined object."""
    assert network.masks is not None and maps.shared is not None
    best, answers = (quality * (batch.mask_of >= 0)[:, None]).topk(_MASKS_PER_OBJECT, 1)
    owner, rank = best.nonzero(as_tuple=True)
    taken = rank.argsort(stable=True)[:_MASKS_PER_BATCH]
    owner, cell = owner[taken], answers[owner, rank][taken] // ANCHORS_PER_SCALE
    heads = zip(network.scales, found.features, strict=True)
    codes = torch.cat([head.code(f[owner]) for head, f in heads if head.code is not None], 1)
    row = batch.mask_of[owner]
    logits = network.masks(
        maps.shared, batch.image[owner], batch.mask_boxes[row], codes[torch.arange(len(row)), cell]
    ).flatten(1)
    truth, guess = batch.masks[row].flatten(1), logits.sigmoid()
    dice = 1 - 2 * (guess * truth).sum(1) / (guess.square().sum(1) + truth.square().sum(1) + 1e-6)
    errors = 2 * bce(logits, truth, reduction="none").mean(1) + dice
    return (errors * batch.weights[owner]).sum() / batch.weights[owner].sum().clamp(min=4)
