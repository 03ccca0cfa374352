"""The working grid: the scene as a model sees it, north roughly up, in square ground pixels."""

from dataclasses import dataclass

import numpy as np
from affine import Affine

from mrff_geo_models.card import Inputs

from ..errors import OptionError
from ..geometry import Floats

_TOLERANCE = 1.25  # training rescales by more than this, so such a scene is left as it is
_MOST_ENLARGED = 4.0
_NEARLY_SQUARE = 1.05


@dataclass(frozen=True)
class Grid:
    rows: int
    columns: int
    to_file: Affine
    """From working pixels to the file's: a scaling, with flips and perhaps a swap of axes."""
    resolution: float | None
    """Metres per working pixel, where known."""

    @property
    def swapped(self) -> bool:
        return self.to_file.a == 0

    @property
    def steps(self) -> tuple[float, float]:
        """File pixels to one working pixel along the file's x and y. Negative where flipped."""
        return self.to_file.a + self.to_file.b, self.to_file.d + self.to_file.e

    @property
    def file_pixels(self) -> float:
        """The area of one working pixel, in the file's."""
        return abs(self.to_file.determinant)


def working_resolution(name: str, resolution: float, inputs: Inputs) -> float:
    if inputs.resolution is None:
        return resolution / inputs.zoom
    finest, coarsest = inputs.resolution
    if resolution > coarsest * _MOST_ENLARGED:
        trained = f"{finest:.3g}" + (f" to {coarsest:.3g}" if coarsest > finest else "")
        raise OptionError(
            f"{name} has {resolution:.4g} m pixels, too coarse for a model trained at "
            f"{trained} m; use "
            "finer imagery or another model, or give --resolution if the file is wrong."
        )
    if finest / _TOLERANCE <= resolution <= coarsest * _TOLERANCE:
        return resolution
    return min(max(resolution, finest), coarsest)


def choose_grid(
    name: str, shape: tuple[int, int], pixel: Floats, resolution: float | None, inputs: Inputs
) -> Grid:
    """`pixel` is the (2, 2) matrix from a step in the file to a step east and north."""
    sides = np.linalg.norm(pixel, axis=0)
    aspect = (
        sides / np.sqrt(sides.prod()) if sides.max() > _NEARLY_SQUARE * sides.min() else np.ones(2)
    )
    working = resolution and working_resolution(name, resolution, inputs)
    shrink = working / resolution if working and resolution else 1 / inputs.zoom
    file_size = np.array(shape[::-1])
    size = np.maximum(1, np.round(file_size * aspect / shrink))

    east, north = pixel / sides
    swapped = abs(east[1]) + abs(north[0]) > abs(east[0]) + abs(north[1])
    forward = np.array([north[0] < 0, east[1] > 0] if swapped else [east[0] > 0, north[1] < 0])
    x_step, y_step = (file_size / size * np.where(forward, 1, -1)).tolist()
    x0, y0 = np.where(forward, 0, file_size).tolist()
    if swapped:
        return Grid(int(size[0]), int(size[1]), Affine(0, x_step, x0, y_step, 0, y0), working)
    return Grid(int(size[1]), int(size[0]), Affine(x_step, 0, x0, 0, y_step, y0), working)
