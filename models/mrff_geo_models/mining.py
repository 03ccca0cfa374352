"""The places in a batch that the network got wrong, so that it is shown them again."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from .architecture import ANCHORS_PER_SCALE
from .crops import Layout
from .ground import Ground
from .losses import Loss
from .sampler import Focus

# As logits.
_FALSE_ALARM = -1.2
_CONFIDENT_FALSE_ALARM = -0.4
_MISS = -1.2

_BESIDE = 128  # pixels


def find_mistakes(
    loss: Loss,
    crops: Sequence[Layout],
    grounds: Sequence[Ground],
    side: int,
    strides: Sequence[int],
) -> list[Focus]:
    """Each crop's worst false alarm and worst miss, where it has them."""
    alarms = [
        focus
        for logit, kind, focus in _false_alarms(loss, crops, side, strides)
        if not _beside_its_class(grounds[focus.ground], kind, focus)
        # A confident one is queued twice, so that it stays in the queue until it is mended.
        for _ in range(1 + (logit > _CONFIDENT_FALSE_ALARM))
    ]
    return [*alarms, *_misses(loss, crops, side)]


def _beside_its_class(ground: Ground, kind: int, alarm: Focus) -> bool:
    """Such an alarm is often a real object with no label. The objects' crops show it anyway."""
    boxes, place = ground.boxes[ground.classes == kind], (alarm.x, alarm.y)
    return bool(((boxes[:, :2] - _BESIDE < place) & (boxes[:, 2:] + _BESIDE > place)).all(1).any())


def _false_alarms(
    loss: Loss, crops: Sequence[Layout], side: int, strides: Sequence[int]
) -> Iterable[tuple[float, int, Focus]]:
    """The logit, class and place of each crop's worst."""
    sizes = [len(crops) * (side // stride) ** 2 * ANCHORS_PER_SCALE for stride in strides]
    scales = zip(
        strides, loss.false_scores.split(sizes), loss.false_classes.split(sizes), strict=True
    )
    worst: dict[int, tuple[float, int, Focus]] = {}
    for stride, scores, classes in scales:
        logits, slots = scores.view(len(crops), -1).max(1)
        kinds = classes.view(len(crops), -1).gather(1, slots[:, None])[:, 0].tolist()
        for i, (logit, slot) in enumerate(zip(logits.tolist(), slots.tolist(), strict=True)):
            if logit <= worst.get(i, (_FALSE_ALARM,))[0]:
                continue
            row, column = divmod(slot // ANCHORS_PER_SCALE, side // stride)
            x, y = (column + 0.5) * stride, (row + 0.5) * stride
            if not any(x0 < x < x1 and y0 < y < y1 for x0, y0, x1, y1 in crops[i].boxes.tolist()):
                worst[i] = logit, kinds[i], crops[i].focus_at(x, y, 4.0 * stride)
    return worst.values()


def _misses(loss: Loss, crops: Sequence[Layout], side: int) -> Iterator[Focus]:
    ends = np.cumsum([len(crop.boxes) for crop in crops])
    by_crop = np.split(loss.true_scores.cpu().numpy(), ends[:-1])
    for crop, logits in zip(crops, by_crop, strict=True):
        if len(logits) and logits.min() < _MISS:
            box = crop.boxes[int(logits.argmin())]
            if box.min() > 0 and box.max() < side:  # one that the crop cuts is no fair test
                x, y = (box[:2] + box[2:]) / 2
                yield crop.focus_at(x, y, float(np.max(box[2:] - box[:2])))
