"""What the model will see: its bands, its working resolution and its crop size."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mrff_geo_models.card import RGB, Inputs

from ..errors import OptionError
from ..geometry import Floats
from ..labels.table import WINDOW, LabelledScene
from ..scenes.bands import natural_order
from ..scenes.grid import choose_grid
from ..scenes.scene import settle_alpha

_COMFORTABLE = 170  # pixels; larger objects cost training time and teach no more
_LEGIBLE = 24
_SMALLEST_TYPICAL = 15


def choose_bands(
    scenes: Sequence[LabelledScene], asked: Sequence[int] | None, parent: Inputs | None
) -> Inputs:
    """Colour, with the fourth band too if every scene has one; or else what was asked for."""
    layouts = {(s.header.roles, s.header.dtype): s.header for s in scenes}
    headers = [settle_alpha(header) for header in layouts.values()]
    if asked:
        names = RGB if len(asked) == 3 else tuple(f"band {band}" for band in asked)
        return Inputs(
            names, chosen_bands={",".join(header.roles): list(asked) for header in headers}
        )
    if parent and (parent.bands != RGB or parent.chosen_bands):
        return Inputs(parent.bands, chosen_bands=parent.chosen_bands)
    four = all(len(natural_order(header.roles, header.dtype) or ()) == 4 for header in headers)
    return Inputs((*RGB, "band 4") if four else RGB)


def _shrink(sizes: Floats) -> float:
    """By how much to shrink objects of these sizes in pixels, so that they suit a window."""
    small, typical, large = np.percentile(sizes, [10, 50, 90])
    shrink = max(large / (WINDOW / 2), min(large / _COMFORTABLE, small / _LEGIBLE))
    if shrink > 1.2 or large > WINDOW / 2:
        return shrink
    # The finest scale has 4 px cells, and crowds of tiny objects need more than that.
    return (
        max(shrink, typical / _SMALLEST_TYPICAL, 0.5) if typical < 0.8 * _SMALLEST_TYPICAL else 1.0
    )


def suits(scenes: Sequence[LabelledScene], inputs: Inputs) -> bool:
    """Whether a model can keep its scale: it takes these scenes, and their objects fit a window."""
    try:
        grids = [
            choose_grid("", s.header.shape, s.header.pixel, s.pixel_size, inputs) for s in scenes
        ]
    except OptionError:
        return False
    sizes = [s.sizes / np.sqrt(grid.file_pixels) for s, grid in zip(scenes, grids, strict=True)]
    return bool(np.percentile(np.concatenate(sizes), 90) <= WINDOW / 2)


def choose_scale(scenes: Sequence[LabelledScene], inputs: Inputs, asked: float | None) -> Inputs:
    known = [scene for scene in scenes if scene.pixel_size and scene.objects.any()]
    unknown = [scene.sizes for scene in scenes if not scene.pixel_size and scene.objects.any()]
    if unknown:
        inputs = replace(inputs, zoom=round(1 / _shrink(np.concatenate(unknown)), 3))
    if asked is not None:
        if not known or not 0 < asked < 1e6:
            raise OptionError(
                "--train-resolution needs metres above 0, and scenes of known pixel size; give "
                "--resolution."
            )
        return replace(inputs, resolution=(asked, asked))
    if not known:
        return inputs
    native = np.array([scene.pixel_size for scene in known], float)
    metres = np.concatenate([scene.sizes * size for scene, size in zip(known, native, strict=True)])
    if _shrink(metres / native.min()) == 1 and native.max() < 2.5 * native.min():
        return replace(
            inputs, resolution=(float(f"{native.min():.3g}"), float(f"{native.max():.3g}"))
        )
    working = np.median(native) * _shrink(metres / np.median(native))
    # Resampling skips a change of under a quarter, which might leave the largest objects too large.
    if np.percentile(metres, 90) / native.min() > WINDOW / 2:
        working = max(working, 1.26 * native.min())
    working = float(f"{working * 1.005:.3g}")
    return replace(inputs, resolution=(working, working))


def crop_side(object_pixels: float) -> int:
    """A crop holds a large object with ground around it."""
    return int(np.clip(np.ceil(1.35 * object_pixels / 32) * 32, 192, 416))
