"""Which predictions answer for which object."""

from typing import NamedTuple

import torch
from torch import Tensor

from .architecture import ANCHORS_PER_SCALE
from .batch import Batch
from .crops import CELL
from .head import place_boxes
from .network import Maps, Network
from .ops import iou

_BEST = 10
_SIZE_RATIO = 2.5


class Candidates(NamedTuple):
    """Each object's possible answers, as (object, scale × cell × anchor, ...)."""

    slot: Tensor
    """Row of the prediction in `flat_logits`."""
    on_map: Tensor
    boxes: Tensor
    anchors: Tensor
    """(scale × cell × anchor, [width, height])"""
    features: list[Tensor]
    """By scale: (object, cell, channel)"""


def flat_logits(maps: Maps, scores: int) -> Tensor:
    """(prediction, score) over all scales, images, rows, columns and anchors, in that order."""
    return torch.cat([logits.reshape(-1, scores) for logits in maps.logits])


def taught_at(network: Network, batch: Batch, rows: Tensor) -> Tensor:
    """(row, class): whether that score is taught, for these rows of `flat_logits`."""
    steps = (head.stride // CELL for head in network.scales)
    cells = [batch.taught[:, n // 2 :: n, n // 2 :: n].flatten(0, 2) for n in steps]
    return torch.cat(cells)[rows // ANCHORS_PER_SCALE]


def candidates(network: Network, maps: Maps, batch: Batch) -> Candidates:
    """The predictions of every cell whose decode can reach the object's centre."""
    centres, count = (batch.boxes[:, :2] + batch.boxes[:, 2:]) / 2, len(batch.boxes)
    around = (
        [[0.0, 0.0]]
        if network.design.paper_head
        else [[x, y] for x in (-0.5, 0.5) for y in (-0.5, 0.5)]
    )
    steps, each = centres.new_tensor(around), len(around) * ANCHORS_PER_SCALE
    anchor = torch.arange(ANCHORS_PER_SCALE, device=centres.device)
    slots, on_map, boxes, anchors, features, start = [], [], [], [], [], 0
    for head, cells in zip(network.scales, maps.features, strict=True):
        images, side, _, width = cells.shape  # crops are square
        wanted = (centres[:, None] / head.stride + steps).floor().long()
        xy = wanted.clamp(0, side - 1)
        cell = (batch.image[:, None] * side + xy[..., 1]) * side + xy[..., 0]
        found = cells.reshape(-1, width).index_select(0, cell.flatten()).float()
        slots.append((start + cell[..., None] * ANCHORS_PER_SCALE + anchor).flatten(1))
        on_map.append((wanted == xy).all(2).repeat_interleave(ANCHORS_PER_SCALE, 1))
        placed = place_boxes(
            head.box(found), xy.flatten(0, 1), head.stride, head.anchors, network.design
        )
        boxes.append(placed.view(count, each, 4))
        anchors.append(head.anchors.repeat(len(around), 1))
        features.append(found.view(count, len(around), width))
        start += images * side * side * ANCHORS_PER_SCALE
    return Candidates(
        torch.cat(slots, 1), torch.cat(on_map, 1), torch.cat(boxes, 1), torch.cat(anchors), features
    )


@torch.no_grad()
def aligned_quality(found: Candidates, logits: Tensor, batch: Batch) -> Tensor:
    """(object, candidate): the score that each should learn, zero if it does not answer.

    An object takes its best candidates by score^0.5 × IoU^4 among the anchors near its size.
    """
    ratio = (batch.boxes[:, None, 2:] - batch.boxes[:, None, :2]) / found.anchors
    misfit = torch.maximum(ratio, 1 / ratio).amax(2)
    suits = found.on_map & (misfit <= (1.15 * misfit.amin(1, keepdim=True)).clamp(min=_SIZE_RATIO))
    overlap = iou(found.boxes, batch.boxes[:, None]).clamp(min=0.02) * suits
    merit = logits[found.slot, batch.classes[:, None]].sigmoid().sqrt() * overlap**4
    chosen = suits & (merit >= merit.topk(_BEST, 1).values[:, -1:])
    # A prediction that two objects want goes to the one that it overlaps most.
    claim = torch.zeros_like(logits[:, 0]).scatter_reduce(
        0, found.slot.flatten(), (overlap * chosen).flatten(), "amax"
    )
    chosen &= overlap >= claim[found.slot]
    merit, overlap = merit * chosen, overlap * chosen
    return merit / merit.amax(1, keepdim=True).clamp(min=1e-30) * overlap.amax(1, keepdim=True)
