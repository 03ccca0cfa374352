"""Box operations in plain torch. Three of them export as the ONNX operator of the same meaning."""

import torch
from torch import Tensor

_NMS_CHUNK = 1024


def _area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def _overlap(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    sides = torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])
    sides = sides.clamp(min=0)
    shared = sides[..., 0] * sides[..., 1]
    return shared, _area(a) + _area(b) - shared + 1e-9


def iou(a: Tensor, b: Tensor) -> Tensor:
    """Intersection over union of (..., [x0, y0, x1, y1]) boxes, broadcast."""
    shared, union = _overlap(a, b)
    return shared / union


def giou(a: Tensor, b: Tensor) -> Tensor:
    """IoU less the empty share of the two boxes' common bounding box."""
    shared, union = _overlap(a, b)
    sides = torch.maximum(a[..., 2:], b[..., 2:]) - torch.minimum(a[..., :2], b[..., :2])
    hull = sides[..., 0] * sides[..., 1] + 1e-9
    return shared / union - (hull - union) / hull


def _unknown_size(like: Tensor) -> int:
    """A size that the exporter must leave to the data. The graph drops the work of getting it."""
    return like.nonzero().shape[0]


def nms(boxes: Tensor, scores: Tensor, image: Tensor, threshold: float, floor: Tensor) -> Tensor:
    """Indices over `floor` that greedy suppression keeps in each image, best first, with no cap.

    The exported form is for one image at a time.
    """
    if torch.onnx.is_in_onnx_export():
        limits = torch.tensor([2**31]), torch.tensor([threshold]), floor
        inputs = (boxes[None], scores[None, None], *limits)
        return torch.onnx.ops.symbolic(
            "NonMaxSuppression", inputs, dtype=torch.int64, shape=(_unknown_size(scores), 3)
        )[:, 2]
    order = scores.argsort(descending=True, stable=True)
    order = order[scores[order] > floor]
    kept = order[:0]

    def clashes(a: Tensor, b: Tensor) -> Tensor:
        return (iou(boxes[a, None], boxes[b]) > threshold) & (image[a, None] == image[b])

    for chunk in order.split(_NMS_CHUNK):
        chunk = chunk[~clashes(kept, chunk).any(0)]
        beats = clashes(chunk, chunk).triu(1)
        alive = torch.ones_like(chunk, dtype=torch.bool)
        # Repeating the parallel step until nothing changes gives the greedy result exactly.
        while not torch.equal(alive, survivors := ~(beats & alive[:, None]).any(0)):
            alive = survivors
        kept = torch.cat([kept, chunk[alive]])
    return kept


def take_cells(maps: Tensor, cells: Tensor) -> Tensor:
    """(cell, channel) from (image, row, column, channel) maps, at each [image, row, column]."""
    if torch.onnx.is_in_onnx_export():
        shape = cells.shape[0], maps.shape[3]
        return torch.onnx.ops.symbolic("GatherND", (maps, cells), dtype=maps.dtype, shape=shape)
    return maps[cells.unbind(1)]


def crop_and_resize(maps: Tensor, image: Tensor, regions: Tensor, side: int) -> Tensor:
    """Bilinear (region, channel, side, side) samples of (image, channel, row, column) maps."""
    count, channels, rows, columns = maps.shape
    if torch.onnx.is_in_onnx_export():
        return torch.onnx.ops.symbolic(
            "RoiAlign",
            (maps, regions, image),
            {"output_height": side, "output_width": side, "sampling_ratio": 1},
            dtype=maps.dtype,
            shape=(regions.shape[0], channels, side, side),
        )
    steps = (torch.arange(side, device=maps.device) + 0.5) / side
    x0, y0, x1, y1 = regions[:, :, None].unbind(1)
    x = (x0 + steps * (x1 - x0)).clamp(0.5, columns - 0.5) / columns
    y = ((y0 + steps * (y1 - y0)).clamp(0.5, rows - 0.5) / rows + image[:, None]) / count
    grid = torch.stack(torch.broadcast_tensors(x[:, None, :], y[:, :, None]), -1) * 2 - 1
    # The images are stacked into one tall map, so that one call serves them all.
    tall = maps.transpose(0, 1).reshape(1, channels, count * rows, columns).float()
    samples = torch.nn.functional.grid_sample(tall, grid.view(1, -1, side, 2), align_corners=False)
    return samples.view(channels, -1, side, side).transpose(0, 1)
