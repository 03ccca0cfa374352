"""`mrff-geo report`"""

from typing import Any

import click

import mrff_geo

from . import options, printing


@click.command("report")
@click.argument("result")
@click.option("-o", "--output", required=True, metavar="HTML", help="The page to write.")
@click.option(
    "--layer", help="The layer to report on.  [default: detections, or else the only one]"
)
@click.option("--imagery", metavar="FOLDER", help="Where the scenes are now, if they have moved.")
@options.overwrite
@options.as_json
def command(as_json: bool, **arguments: Any) -> None:
    """Make one offline page of a result's pictures and counts.

    RESULT is a GeoPackage from `detect` or `survey`.
    """
    printing.show(
        mrff_geo.report(**arguments), as_json, lambda figures: [f"Wrote {figures['output']}"]
    )
