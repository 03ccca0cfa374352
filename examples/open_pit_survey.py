"""The survey paper's case study, on a drawn district: train on one, map the pits of another.

    python examples/open_pit_survey.py FOLDER [--minutes 5]

The imagery is drawn. This shows the method, and says nothing about accuracy on real mines.
"""

import argparse
import logging
from pathlib import Path

import cv2
import numpy as np
import shapely
from drawing import noise, save_labels, save_scene, texture

import mrff_geo

METRES = 2.0


def blob(rng: np.random.Generator, centre: np.ndarray, radius: float) -> shapely.Polygon:
    angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    wobble = sum(
        rng.normal(0, 0.3 / k) * np.cos(k * angles + rng.uniform(0, 7)) for k in range(2, 8)
    )
    return shapely.Polygon(
        centre + radius * np.exp(wobble)[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    )


def paint(image: np.ndarray, shape: shapely.Polygon, kind: str, rng: np.random.Generator) -> None:
    x0, y0, x1, y1 = np.array(shape.bounds).astype(int)
    part = image[y0 : y1 + 1, x0 : x1 + 1]
    mask = cv2.fillPoly(
        np.zeros(part.shape[:2], np.uint8), [np.int32(shapely.get_coordinates(shape) - (x0, y0))], 1
    )
    rock = np.array([172, 158, 138]) + rng.normal(0, 12) + rng.normal(0, 4, 3)
    depth = cv2.distanceTransform(np.pad(mask, 1), cv2.DIST_L2, 5)[1:-1, 1:-1]
    pixels = texture(rng, part.shape, rock, 7)
    water = texture(rng, part.shape, (52, 92, 98), 2)
    if kind == "pit":  # benches step down to the floor, which may be flooded
        pixels += (
            34
            * ((depth + 3 * noise(rng, part.shape, 25)) / rng.uniform(11, 20) % 1 - 0.5)[..., None]
        )
        flooded = depth > depth.max() * rng.uniform(0.6, 1.4)
        pixels[flooded] = water[flooded]
    elif kind == "pond":  # the same water, inside a shore of the same colour
        pixels[depth > 5] = water[depth > 5]
    else:  # a bare field of the same colour, with straight furrows
        rows, columns = np.indices(mask.shape)
        angle = rng.uniform(0, np.pi)
        pixels += 9 * np.sin((columns * np.cos(angle) + rows * np.sin(angle)) / 1.5)[..., None]
    part[mask > 0] = pixels[mask > 0]


def draw_district(folder: Path, name: str, seed: int, side: int) -> tuple[Path, Path]:
    rng = np.random.default_rng(seed)
    image, taken, pits = texture(rng, (side, side), (78, 104, 62), 9), [], []
    count = side**2 // 600_000
    wanted = [("pit", radius) for radius in (side / 9, side / 12, *rng.uniform(30, 130, count))]
    wanted += [
        (kind, radius) for kind in ("pond", "field") for radius in rng.uniform(25, 150, count)
    ]
    for kind, radius in wanted:
        for _ in range(50):
            shape = blob(rng, rng.uniform(0, side, 2), radius)
            shape = shape.oriented_envelope if kind == "field" and rng.random() < 0.6 else shape
            if (
                shape.within(shapely.box(1, 1, side - 2, side - 2))
                and not shapely.dwithin(shape, taken, 50).any()
            ):
                paint(image, shape, kind, rng)
                taken.append(shape)
                pits += [shape] * (kind == "pit")
                break
    scene, labels = folder / f"{name}.tif", folder / f"{name}_pits.gpkg"
    save_scene(scene, image, METRES)
    save_labels(labels, pits, "pit", METRES)
    return scene, labels


def main(folder: Path, minutes: float, side: int) -> None:
    folder.mkdir(parents=True)
    known, new = draw_district(folder, "known", 1, side), draw_district(folder, "new", 2, side)
    mrff_geo.train(*known, output=folder / "model", minutes=minutes, progress=True)
    for name, options in (("defaults", {}), ("paper", {"merge": "dissolve", "confidence": 0.1})):
        found = mrff_geo.detect(new[0], folder / f"{name}.gpkg", model=folder / "model", **options)
        figures = mrff_geo.evaluate(*new, detections=folder / f"{name}.gpkg", complete=True)
        print(f"Drawn district, {name}: {len(found)} features for {figures['labels']} pits")
        for measure, shares in figures["survey"].items():
            print(
                f"  {measure}: "
                + ", ".join(f"{key} {100 * (x or 0):.1f}%" for key, x in shares.items())
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "folder", type=Path, help="a new folder for the imagery, the model and the results"
    )
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--side", type=int, default=6000, help="of a district, in pixels")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("mrff_geo").setLevel(logging.INFO)
    main(**vars(parser.parse_args()))
