"""From pixels to kept detections: the one module that both engines run."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .architecture import ANCHORS_PER_SCALE
from .network import Maps, Network
from .ops import nms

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
        scales = [self._select(maps, scale, floor) for scale in range(len(maps.logits))]
        image, boxes, scores, classes, codes = (torch.cat(c) for c in zip(*scales, strict=True))
        # One place holds one object, so classes suppress each other too.
        kept = nms(boxes, scores, image, self.network.design.nms_iou, floor)
        image, boxes, scores, classes, codes = (
            column.index_select(0, kept) for column in (image, boxes, scores, classes, codes)
        )
        if self.network.masks is None or maps.shared is None:
            return Kept(image, boxes, scores, classes, boxes[:, :0, None])
        masks = self.network.masks(maps.shared, image, boxes, codes)
        return Kept(image, boxes, scores, classes, masks)

    def _select(self, maps: Maps, scale: int, floor: Tensor) -> tuple[Tensor, ...]:
        """Threshold the logits first, and decode the best anchor of the cells that are left."""
        head, classes = self.network.scales[scale], self.network.classes
        _, rows, columns, width = maps.features[scale].shape
        logits = maps.logits[scale].reshape(-1, maps.logits[scale].shape[3])
        if self.network.design.paper_head:
            logits = logits[:, classes :: classes + 1]
        cell = (logits.amax(1) > (floor / (1 - floor)).log() - _SLACK).nonzero()[:, 0]
        torch._check(cell.shape[0] < 2**31)  # the exporter adds up bounds, and overflows with none
        features = maps.features[scale].reshape(-1, width).index_select(0, cell).float()
        scores = head.logits(features).sigmoid()
        if self.network.design.paper_head:
            scores = scores.unflatten(1, (ANCHORS_PER_SCALE, classes + 1))
            scores = (scores[..., :-1] * scores[..., -1:]).flatten(1)
        best = scores.argmax(1)
        anchor = best // classes
        line = cell // columns
        image = line // rows
        boxes = head.boxes(features, torch.stack([cell - line * columns, line - image * rows], 1))
        boxes = boxes.gather(1, anchor[:, None, None].expand(-1, 1, 4))[:, 0]
        codes = features[:, :1] if head.code is None else head.code(features)
        return image, boxes, scores.amax(1), best - anchor * classes, codes
