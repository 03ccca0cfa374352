"""`mrff-geo survey`"""

import inspect
import warnings
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

import click

import mrff_geo
from mrff_geo.messages import counted

from . import options, printing

_PARTIAL = 3


@click.command("survey")
@click.argument("inputs", nargs=-1, required=True)
@click.option("-o", "--output", metavar="PATH", help="A .gpkg, .geojson, .fgb, .shp or .csv file.")
@options.mapping
@click.option(
    "--asset",
    metavar="KEY",
    help="The STAC asset to read, or three with commas for red, green, blue.",
)
@click.option(
    "--crs", help="The output's CRS.  [default: the scenes', or one that suits the region]"
)
@click.option(
    "--max-shift",
    default=15.0,
    metavar="METRES",
    show_default=True,
    help="How far apart overlapping scenes may lie.",
)
@click.option("--per-scene", is_flag=True, help="Keep scenes apart, as for different dates.")
@click.option("--zones", metavar="PATH", help="Polygons to give counts and density for.")
@click.option("--scheduler", metavar="ADDRESS", help="Send the work to this Dask scheduler.")
@click.option("--workers", type=int, help="Start this many local workers, one for each GPU.")
@click.option("--dry-run", is_flag=True, help="Only count the work, and estimate its time.")
def command(inputs: tuple[str, ...], dry_run: bool, as_json: bool, **arguments: Any) -> None:
    """Find the objects in many scenes, each once.

    INPUTS are scenes, folders, globs, text files of paths or URLs, and STAC items. The same
    command goes on where a stopped run left off. Exit status 3 means that some scenes failed.
    """
    if dry_run:
        wanted = inspect.signature(mrff_geo.estimate_survey).parameters
        figures = mrff_geo.estimate_survey(
            *inputs, **{k: v for k, v in arguments.items() if k in wanted}
        )
        printing.show(figures, as_json, _estimate)
    elif arguments["output"] is None:
        raise click.UsageError("Missing option '-o' / '--output'.")
    else:
        warnings.filterwarnings("ignore", "Not searched")  # they are listed below
        figures = mrff_geo.survey(*inputs, **arguments, progress=True).attrs
        cloud = (
            []
            if arguments["exclude"]
            else ["Cloud counts as searched; give cloud masks with --exclude."]
        )
        printing.show(figures, as_json, lambda figures: [*printing.found(figures), *cloud])
    if figures["failed"]:
        click.echo(
            f"The result is partial: {counted(len(figures['failed']), 'scene')} failed. Run again "
            "to retry.",
            err=True,
        )
        for path, cause in figures["failed"].items():
            click.echo(f"  {path}: {cause}", err=True)
        raise SystemExit(_PARTIAL)


def _estimate(figures: printing.Figures) -> Iterable[str]:
    area = "unknown area" if figures["area_km2"] is None else f"{figures['area_km2']:,.1f} km²"
    scenes, windows = counted(figures["scenes"], "scene"), counted(figures["windows"], "window")
    yield f"{scenes}, {area} in all, {windows}."
    yield f"About {timedelta(seconds=max(1, round(figures['seconds'])))} on {figures['device']}."
