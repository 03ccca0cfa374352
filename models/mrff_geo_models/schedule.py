"""How long to train, and what changes as training goes on."""

from dataclasses import dataclass

_WARM_UP = 40
_FINISH = 0.88
_WIDE_EVERY = 4


@dataclass(frozen=True)
class Schedule:
    """Ends after `steps`, or else after `seconds`. Progress runs from 0 to 1 either way."""

    steps: int | None
    seconds: float
    crop: int = 256
    batch: int = 16
    rate: float = 4e-3
    seed: int = 0
    paper: bool = False
    """SGD with the paper's stepped rate, plain crops and no mined mistakes."""
    markings: bool = False
    """Paint road and runway markings on the background."""

    def progress(self, step: int, seconds: float) -> float:
        return min(1.0, step / self.steps if self.steps else seconds / self.seconds)

    def rate_factor(self, step: int, progress: float) -> float:
        if self.paper:
            factor = 1.0 if progress < 0.6 else 0.1 if progress < 0.8 else 0.01
        else:
            factor = min(1.0, 0.02 + (1 - progress) / 0.65)
        return factor * min(1.0, (step + 1) / _WARM_UP)

    def mines_at(self, progress: float) -> bool:
        """Whether mistakes are gathered. An untrained network's would be anywhere."""
        return not self.paper and progress > 0.05

    def crops_at(self, progress: float) -> tuple[int, int, float]:
        """Crop side, crops in a batch, and the share that may be mosaics.

        The last steps see large plain crops, which are more like the windows of `detect`.
        """
        if self.paper:
            return self.crop, self.batch, 0.0
        if progress < _FINISH:
            return self.crop, self.batch, 0.7
        return self.crop * 3 // 64 * 32, max(2, self.batch // 2), 0.3

    def batch_shapes(self) -> set[tuple[int, int]]:
        """Each crop side that occurs, with the crops in its batch."""
        wide = self.wide_crops_at(_WIDE_EVERY - 1)
        return {self.crops_at(0)[:2], self.crops_at(1)[:2], *([wide] if wide else [])}

    def wide_crops_at(self, step: int) -> tuple[int, int] | None:
        """Crop side and crops in a batch, if this step is one that shows large objects whole.

        A network that only sees them cut by a crop learns to answer for each part of one.
        """
        if self.paper or (step + 1) % _WIDE_EVERY:
            return None
        return self.crop * 7 // 128 * 32, max(2, self.batch // 3)
