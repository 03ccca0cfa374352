"""Draws a vendor's delivery of four overlapping scenes, and two districts to count by.

python examples/draw_region.py FOLDER
"""

import sys
from pathlib import Path

import geopandas
import shapely
from draw_sample import METRES, SHAPE, draw_farm
from drawing import CRS, ORIGIN, save_scene


def draw_region(folder: Path) -> int:
    """Returns the number of tanks."""
    (folder / "imagery").mkdir(parents=True)
    image, tanks = draw_farm(seed=0)
    west, north = ORIGIN
    for x, y in ((0, 0), (550, 0), (0, 350), (550, 350)):
        corner = west + x * METRES, north - y * METRES
        save_scene(
            folder / f"imagery/drawn_{x}_{y}.tif", image[y : y + 550, x : x + 750], METRES, corner
        )
    save_scene(folder / "imagery/drawn_browse.tif", image[::8, ::8], 8 * METRES)
    half, south = SHAPE[1] * METRES / 2, north - SHAPE[0] * METRES
    districts = [shapely.box(x, south, x + half, north) for x in (west, west + half)]
    geopandas.GeoDataFrame({"name": ["West", "East"]}, geometry=districts, crs=CRS).to_file(
        folder / "districts.gpkg"
    )
    return len(tanks)


if __name__ == "__main__":
    print(f"Drew {draw_region(Path(sys.argv[1]))} tanks")
