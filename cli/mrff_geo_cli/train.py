"""`mrff-geo train`"""

from collections.abc import Iterable
from typing import Any

import click

import mrff_geo

from . import options, printing


@click.command("train")
@click.argument("data", nargs=-1, required=True)
@click.option("-o", "--output", required=True, metavar="FOLDER", help="Where the model goes.")
@click.option("--minutes", type=float, help="The time budget.  [default: 10]")
@click.option("--steps", type=int, help="A fixed number of steps instead, which is reproducible.")
@click.option("--seed", default=0, type=click.IntRange(0, 2**32), show_default=True)
@click.option(
    "--val", multiple=True, metavar="PATH", help="Validation scenes and labels; may be repeated."
)
@options.labelling
@options.classes
@options.reading
@click.option(
    "--train-resolution",
    type=float,
    metavar="METRES",
    help="The pixel size to work at.  [default: from the labels]",
)
@click.option(
    "--model", metavar="FOLDER", help="The model to fine-tune.  [default: the bundled model]"
)
@click.option(
    "--from-scratch", is_flag=True, help="Start from random weights, and inherit no terms."
)
@click.option("--size", type=click.Choice(["nano", "small", "paper"]), help="[default: nano]")
@click.option("--backbone", type=click.Choice(["mrff", "vovnet"]), help="[default: mrff]")
@click.option(
    "--mask-head",
    type=click.Choice(["condinst", "blendmask", "none"]),
    help="[default: one if the labels are outlines]",
)
@click.option(
    "--without",
    multiple=True,
    type=click.Choice(["res2", "dense", "fourth-scale"]),
    help="Leave out a part of MRFF-YOLO.",
)
@click.option(
    "--recipe",
    default="fast",
    metavar="NAME",
    show_default=True,
    help="fast, paper, or a TOML file.",
)
@click.option("--batch", type=int, help="Crops in a step.  [default: 16]")
@click.option("--learning-rate", type=float)
@options.device
@click.option("--resume", is_flag=True, help="Go on with a run that was stopped.")
@options.overwrite
@options.as_json
def command(data: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Train a model on your own labels.

    DATA are scenes and labels, or folders of them: GeoPackage, Shapefile, GeoJSON, Pascal VOC,
    COCO, YOLO, DOTA or CSV. Ctrl-C keeps the best model so far.
    """
    printing.show(mrff_geo.train(*data, **arguments, progress=True), as_json, _as_text)


def _as_text(figures: printing.Figures) -> Iterable[str]:
    yield f"Validation after {figures['steps']:,} steps in {figures['minutes']:.1f} minutes:"
    yield from printing.accuracy(figures["validation"])
    yield f"Wrote {figures['model']}"
