"""Draws a small tank farm to try `detect` on. It is a drawing, at an invented place.

python examples/draw_sample.py sample.tif [--labels tanks.gpkg] [--seed N]
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import shapely
from drawing import noise, save_labels, save_scene, texture

METRES = 0.6
SHAPE = (900, 1300)


def draw_tank(image: np.ndarray, x: int, y: int, radius: int, rng: np.random.Generator) -> None:
    shadow = np.zeros(image.shape[:2], np.float32)
    cv2.line(shadow, (x, y), (x - radius // 4, y - radius // 3), 1.0, 2 * radius)
    image *= 1 - 0.62 * shadow[..., None]
    rows, columns = np.ogrid[: image.shape[0], : image.shape[1]]
    roof = np.hypot(columns - x, rows - y) <= radius
    light = (
        rng.uniform(205, 238)
        + 9 * (columns - x + rows - y) / radius
        + 2 * noise(rng, image.shape, 5)
    )
    image[roof] = light[roof][:, None] * (1, 0.99, 0.96)
    cv2.circle(image, (x, y), radius, (150, 148, 142), 1)
    cv2.circle(image, (x, y), 1, (130, 130, 130), -1)


def draw_farm(seed: int) -> tuple[np.ndarray, list]:
    """The pixels, and each tank's outline in them."""
    rng = np.random.default_rng(seed)
    image, tanks = texture(rng, SHAPE, (84, 100, 66), 6), []
    image[70:830, 70:1230] = texture(rng, (760, 1160), (148, 138, 120), 5)
    for x in range(90, 1230, 280):
        cv2.line(image, (x, 0), (x, 830), (98, 98, 100), 11)
    for y in (90, 450, 810):
        cv2.line(image, (70, y), (1300, y), (98, 98, 100), 11)
    for left, top in ((x, y) for x in range(110, 1000, 280) for y in (110, 470)):
        across = rng.integers(2, 4)
        cell, radius = 240 // across, int(240 / across * rng.uniform(0.27, 0.33))
        for column, row in np.ndindex(across, 320 // cell):
            x0, y0 = left + column * cell, top + row * cell
            cv2.rectangle(image, (x0, y0), (x0 + cell, y0 + cell), (176, 168, 150), 2)
            if rng.random() < 0.85:
                draw_tank(image[y0 : y0 + cell, x0 : x0 + cell], cell // 2, cell // 2, radius, rng)
                tanks.append(
                    shapely.Point(x0 + cell // 2 + 0.5, y0 + cell // 2 + 0.5).buffer(radius + 0.5)
                )
    return cv2.GaussianBlur(image, (0, 0), 0.7) + rng.normal(0, 2, (*SHAPE, 1)), tanks


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scene", type=Path)
    parser.add_argument("--labels", type=Path, help="also write each tank's outline here")
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    if taken := [path for path in (asked.scene, asked.labels) if path and path.exists()]:
        parser.exit(1, f"{taken[0]} is there already; choose another name.\n")
    pixels, outlines = draw_farm(asked.seed)
    save_scene(asked.scene, pixels, METRES)
    if asked.labels:
        save_labels(asked.labels, outlines, "storage_tank", METRES)
    print(f"Drew {len(outlines)} tanks in {asked.scene}")
