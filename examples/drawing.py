"""What the drawn examples share: ground that looks like ground, and saving it on the map."""

from pathlib import Path

import cv2
import geopandas
import numpy as np
import rasterio
import shapely
from rasterio.transform import from_origin

CRS = "EPSG:32631"
ORIGIN = (600_000, 5_750_000)


def noise(rng: np.random.Generator, shape: tuple[int, ...], grain: float) -> np.ndarray:
    """Smooth noise of about unit strength, with features `grain` pixels wide."""
    coarse = rng.standard_normal([int(side / grain) + 2 for side in shape[:2]], dtype=np.float32)
    return cv2.resize(coarse, shape[1::-1], interpolation=cv2.INTER_CUBIC)


def texture(
    rng: np.random.Generator, shape: tuple[int, ...], colour: tuple[int, ...], rough: float
) -> np.ndarray:
    shade = sum(
        noise(rng, shape, grain) * weight for grain, weight in ((60, 1), (12, 0.7), (2.5, 0.6))
    )
    return np.float32(colour) + rough * shade[..., None]


def save_scene(
    path: Path, image: np.ndarray, metres: float, origin: tuple[float, float] = ORIGIN
) -> None:
    rows, columns, bands = image.shape
    place = {"crs": CRS, "transform": from_origin(*origin, metres, metres)}
    with rasterio.open(
        path,
        "w",
        "GTiff",
        columns,
        rows,
        bands,
        dtype="uint8",
        tiled=True,
        compress="deflate",
        **place,
    ) as file:
        file.write(image.clip(1, 255).astype(np.uint8).transpose(2, 0, 1))


def save_labels(path: Path, shapes: list, name: str, metres: float) -> None:
    """`shapes` are in the scene's pixels."""
    on_map = shapely.transform(shapes, lambda xy: xy * (metres, -metres) + ORIGIN)
    geopandas.GeoDataFrame({"class": [name] * len(shapes)}, geometry=on_map, crs=CRS).to_file(path)
