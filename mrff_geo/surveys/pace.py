"""How quickly this machine searches, for estimates."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from ..blocks import search_block
from ..cores import usable_cores
from ..engines.base import Engine
from ..scenes.reader import Pixels
from ..tiling import Block

_TRIAL_PIXELS = 6_000_000  # for each core


def seconds_a_pixel(block: Block, engine: Engine) -> float:
    """For a pixel of a window, with every core busy on blocks like this one, all grey."""
    x0, y0, x1, y1 = block.read_rect
    grey = Pixels(np.full((y1 - y0, x1 - x0, len(block.scene.bands)), 128, np.uint8), None)
    pixels, cores = len(block.windows) * block.tiling.x.size * block.tiling.y.size, usable_cores()
    count = min(16 * cores, math.ceil(_TRIAL_PIXELS * cores / pixels))
    blocks = [replace(block, number=i) for i in range(count)]  # or they would share their work
    with ThreadPoolExecutor(cores) as pool:
        for _ in ("warming up", "timed"):
            started = time.monotonic()
            list(pool.map(lambda own: search_block(own, grey, engine), blocks))
    return (time.monotonic() - started) / count / pixels
