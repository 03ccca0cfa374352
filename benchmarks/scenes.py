"""Benchmark scenes made of real pixels: test images laid side by side."""

import itertools
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.transform import from_origin
from rasterio.windows import Window

WORK = Path(__file__).parent / "work"
PART = 2560
TILED = {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "deflate", "zlevel": 1}


def parts(data: Path, kind: str) -> list[np.ndarray]:
    """Airports and oil terminals in turn; `dense` terminals alone; or `suburbs`, with neither.

    None was trained on.
    """
    oil, air, streets = (
        [
            rasterio.open(path).read([1, 2, 3])
            for path in sorted((data / name).glob("test/*.[jt]?[gf]"))
        ]
        for name in ("airbus-oil", "airbus-aircraft", "naip-trees")
    )
    if kind == "suburbs":
        across, crops = PART // streets[0].shape[1], itertools.cycle(streets)
        return [np.block([[next(crops) for _ in range(across)] for _ in range(across)])]
    return oil if kind == "dense" else [x for pair in zip(air, oil, strict=True) for x in pair]


def mosaic(data: Path, side: int, kind: str = "scene") -> Path:
    path = WORK / f"{kind}_{side}.tif"
    if not path.exists():
        WORK.mkdir(exist_ok=True)
        place = {"crs": "EPSG:32633", "transform": from_origin(400_000, 5_000_000, 0.7, 0.7)}
        images = itertools.cycle(parts(data, kind))
        with rasterio.open(
            path.with_suffix(".part"),
            "w",
            "GTiff",
            side,
            side,
            3,
            dtype="uint8",
            bigtiff="if_safer",
            num_threads="all_cpus",
            **TILED,
            **place,
        ) as file:
            for y, x in itertools.product(range(0, side, PART), repeat=2):
                pixels = next(images)[:, : side - y, : side - x]
                file.write(pixels, window=Window(x, y, *pixels.shape[:0:-1]))
        path.with_suffix(".part").rename(path)
    return path


def stored_as(scene: Path, name: str, **options: object) -> Path:
    path = scene.with_name(f"{scene.stem}_{name}")
    if not path.exists():
        rasterio.shutil.copy(scene, path, **options)
    return path


def small_scenes(scene: Path, count: int, side: int = 900) -> Path:
    """A folder of scenes that do not touch, cut from a large one."""
    folder = WORK / f"small_{count}"
    if not folder.exists():
        folder.mkdir()
        with rasterio.open(scene) as source:
            corners = itertools.cycle(
                np.mgrid[0 : source.width - side : side, 0 : source.height - side : side]
                .reshape(2, -1)
                .T
            )
            for number in range(count):
                pixels = source.read(window=Window(*next(corners), side, side))
                place = from_origin(
                    400_000 + number % 40 * side, 5_000_000 - number // 40 * side, 0.7, 0.7
                )
                with rasterio.open(
                    folder / f"{number}.tif",
                    "w",
                    "GTiff",
                    side,
                    side,
                    3,
                    source.crs,
                    place,
                    "uint8",
                    **TILED,
                ) as file:
                    file.write(pixels)
    return folder
