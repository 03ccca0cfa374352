"""Surveys a drawn region from Python: `python examples/region_survey.py NEW_FOLDER`."""

import sys
from pathlib import Path

import geopandas
from draw_region import draw_region

import mrff_geo

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    drawn = draw_region(folder)
    output = folder / "region.gpkg"
    tanks = mrff_geo.survey(
        folder / "imagery", output=output, classes=["storage_tank"], zones=folder / "districts.gpkg"
    )
    print(
        f"Found {len(tanks)} of {drawn} drawn tanks; the widest is {tanks['length_m'].max():.0f} m"
    )
    print(geopandas.read_file(output, layer="detections_zones")[["zone", "count", "per_km2"]])
