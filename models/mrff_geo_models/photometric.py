"""Changes of light, colour and sharpness that other sensors and other days would bring."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)[:, None]
_GREY = np.tile([0.299, 0.587, 0.114], (3, 1))
_NOISE = np.random.default_rng(0).standard_normal(1 << 20, dtype=np.float32)


def _repaint(pixels: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    """Give all that is white some colour. Roofs get it too, so that it marks out no object."""
    whiteness = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    plain, white = np.percentile(whiteness[::3, ::3], [75, 98]).tolist()
    cover = ((whiteness - np.float32(plain)) / max(white - plain, 30) * 1.5).clip(0, 1)
    absorbed = rng.permutation([0, rng.uniform(0, 0.7), rng.uniform(0.4, 0.9)]).astype(np.float32)
    return (pixels * (1 - cover[..., None] * absorbed)).astype(np.uint8)


def vary(pixels: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    """A randomly changed copy of (row, column, band) pixels."""
    bands = pixels.shape[2]
    image: Any = pixels
    if bands == 3:
        saturation = 0.0 if rng.random() < 0.1 else rng.uniform(0.6, 1.4)
        colour = np.eye(3) - _GREY
        if rng.random() < 0.08:  # hulls and courts are painted any colour
            colour = colour[:, rng.permutation(3)]
        image = cv2.transform(image, _GREY + saturation * colour)
        if rng.random() < 0.05:
            image = _repaint(image, rng)

    dice = rng.random()
    if dice < 0.12:
        image = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.5, 1.1))
    elif dice < 0.27:
        amount = rng.uniform(0.4, 1.2)
        image = cv2.addWeighted(image, 1 + amount, cv2.GaussianBlur(image, (3, 3), 0), -amount, 0)

    curve = _LEVELS ** np.exp(rng.normal(0, 0.18)) * np.exp(rng.normal(0, 0.035, bands))
    curve = (curve - 0.45) * rng.uniform(0.75, 1.3) + 0.45 + rng.normal(0, 0.05)
    if rng.random() < 0.14:
        haze = rng.uniform(0.15, 0.55)
        curve = curve * (1 - haze) + haze * rng.uniform(0.6, 0.95)
    table = (curve * 255).round().clip(0, 255).astype(np.uint8)
    image = cv2.LUT(image, table[None]).reshape(pixels.shape)

    if rng.random() < 0.1:
        noise = np.resize(_NOISE[rng.integers(len(_NOISE) // 2) :][: pixels.size], pixels.shape)
        image = (image + noise * np.float32(rng.uniform(2, 7))).clip(0, 255).astype(np.uint8)
    return image
