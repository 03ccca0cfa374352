"""From pixels to kept detections: the one module that both engines run."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .architecture import ANCHORS_PER_SCALE
from .head import place_boxes
from .network import Maps, Network
from .ops import nms, take_cells

_SLACK = 0.2  # the maps' logits may be rounded to int8, so they only shortlist


class Kept(NamedTuple):
    """The detections of a batch, best first."""

    image: Tensor
    boxes: Tensor
    """[x0, y0, x1, y1] in the window's pixels"""
    scores: Tensor
    classes: Tensor
    masks: Tensor
    """(detection, MASK_SIDE, MASK_SIDE) logits, or no samples without a mask head"""


class Detector(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor, floor: Tensor) -> Kept:
        """Detections that score over `floor` in (image, row, column, band) uint8 pixels."""
        return self.decode(self.network(pixels), floor)

    def decode(self, maps: Maps, floor: Tensor) -> Kept:
        # All that follows the shortlist is done once for the scales together: an exported node
        # costs more to start than to run on so few cells.
        network, least = self.network, (floor / (1 - floor)).log() - _SLACK
        scales = [self._shortlist(maps, scale, least) for scale in range(len(maps.logits))]
        cells, scale, logits, offsets, codes = (torch.cat(c) for c in zip(*scales, strict=True))
        scores = logits.sigmoid().unflatten(1, (ANCHORS_PER_SCALE, -1))
        if network.design.paper_head:
            scores = scores[..., :-1] * scores[..., -1:]
        scores, anchor = scores.amax(1), scores.amax(2).argmax(1)
        scores, classes, image = scores.amax(1), scores.argmax(1), cells[:, 0]
        anchors = torch.stack([head.anchors for head in network.scales]).index_select(0, scale)
        strides = logits.new_tensor(network.design.strides)[:, None, None].index_select(0, scale)
        boxes = place_boxes(offsets, cells[:, [2, 1]], strides, anchors, network.design)
        boxes = boxes.gather(1, anchor[:, None, None].expand(-1, 1, 4))[:, 0]
        # One place holds one object, so classes suppress each other too.
        kept = nms(boxes, scores, image, network.design.nms_iou, floor)
        image, boxes, scores, classes, codes = (
            column.index_select(0, kept) for column in (image, boxes, scores, classes, codes)
        )
        if network.masks is None or maps.shared is None:
            return Kept(image, boxes, scores, classes, boxes[:, :0, None])
        return Kept(image, boxes, scores, classes, network.masks(maps.shared, image, boxes, codes))

    def _shortlist(self, maps: Maps, scale: int, least: Tensor) -> tuple[Tensor, ...]:
        """Each [image, row, column] that has a logit over `least`, and what its head says."""
        head, classes, logits = self.network.scales[scale], self.network.classes, maps.logits[scale]
        if self.network.design.paper_head:
            logits = logits[..., classes :: classes + 1]
        cells = (logits.amax(3) > least).nonzero()
        torch._check(cells.shape[0] < 2**31)  # the exporter adds up bounds, and overflows with none
        features = take_cells(maps.features[scale], cells).float()
        codes = features[:, :1] if head.code is None else head.code(features)
        number = torch.full_like(cells[:, 0], scale)
        return cells, number, head.logits(features), head.box(features), codes
