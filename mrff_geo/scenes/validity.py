"""Which pixels hold imagery."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.enums import MaskFlags

from .raster import Dataset


@dataclass(frozen=True)
class Validity:
    """The ways in which a file declares that a pixel is empty."""

    alpha: int | None
    has_mask: bool
    nodata: float | None

    def read(self, dataset: Dataset, planes: NDArray, window: Any) -> NDArray[np.bool_] | None:
        """By pixel of the (band, row, column) planes of that window; None if all are valid."""
        shape, tests = planes.shape[1:], []
        if self.alpha:
            tests.append(dataset.read(self.alpha, window=window, out_shape=shape) > 0)
        if self.has_mask:
            tests.append(dataset.read_masks(1, window=window, out_shape=shape) > 0)
        if planes.dtype.kind == "f":
            with np.errstate(over="ignore"):
                nodata = planes.dtype.type(np.nan if self.nodata is None else self.nodata)
            tests.append((np.isfinite(planes) & (planes != nodata)).any(0))
        elif self.nodata is not None:
            tests.append(
                (planes != (int(self.nodata) if self.nodata.is_integer() else self.nodata)).any(0)
            )
        valid = np.logical_and.reduce(tests) if tests else None
        return None if valid is None or valid.all() else valid


def is_transparency(samples: NDArray) -> bool:
    """Whether a band that is tagged alpha is one. Imagery is not mostly at its own maximum."""
    shown = samples[samples > 0]
    return not shown.size or bool((shown == shown.max()).mean() > 0.5)


def read_validity(dataset: Dataset, roles: list[str]) -> Validity:
    flags = dataset.mask_flag_enums[0]
    alpha = roles.index("alpha") + 1 if "alpha" in roles else None
    # A palette's nodata is an index, which only GDAL's mask still knows once it is colours.
    if "palette" in roles:
        return Validity(alpha, MaskFlags.all_valid not in flags and alpha is None, None)
    return Validity(alpha, flags == [MaskFlags.per_dataset], dataset.nodata)
