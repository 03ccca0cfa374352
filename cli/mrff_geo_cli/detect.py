"""`mrff-geo detect`"""

from typing import Any

import click

import mrff_geo

from . import options, printing


@click.command("detect")
@click.argument("scene")
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="PATH",
    help="A .gpkg, .geojson, .fgb, .shp or .csv file.",
)
@options.mapping
def command(as_json: bool, **arguments: Any) -> None:
    """Find the objects in one scene.

    SCENE is any raster that GDAL opens, or its URL.
    """
    printing.show(mrff_geo.detect(**arguments, progress=True).attrs, as_json, printing.found)
