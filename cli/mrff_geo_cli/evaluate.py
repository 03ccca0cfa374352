"""`mrff-geo evaluate`"""

from collections.abc import Iterable
from typing import Any

import click

import mrff_geo
from mrff_geo.messages import counted

from . import options, printing
from .printing import percent


@click.command("evaluate")
@click.argument("data", nargs=-1, required=True)
@click.option("--detections", metavar="PATH", help="Score this finished result instead of a model.")
@options.searching
@options.labelling
@click.option(
    "--match-distance",
    type=float,
    metavar="METRES",
    help="How near a point a hit must be.  [default: the point size]",
)
@click.option("--beta", default=1.0, show_default=True, help="The weight of recall in F-beta.")
@click.option("--plot", metavar="PNG", help="Draw the precision-recall curves here.")
@click.option(
    "-o", "--output", metavar="GPKG", help="Write the hits, misses and false alarms here."
)
@options.overwrite
@options.as_json
def command(data: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Score a model or a result against labels.

    DATA are scenes and labels, as for `train`.
    """
    printing.show(mrff_geo.evaluate(*data, **arguments, progress=True), as_json, _as_text)


def _line(title: str, figures: printing.Figures) -> str:
    shares = (
        f"{name.replace('_', ' ')} {percent(x)}"
        for name, x in figures.items()
        if not isinstance(x, dict)
    )
    return f"{title}: {', '.join(shares)}"


def _as_text(figures: printing.Figures) -> Iterable[str]:
    yield from printing.accuracy(figures)
    yield f"Miss rate {percent(figures['miss_rate'])}, F-beta {percent(figures['f_beta'])}"
    for key, title in (
        ("ap50_by_size", "AP50 by size"),
        ("coco", "COCO boxes"),
        ("mask", "COCO masks"),
    ):
        if key in figures:
            yield _line(title, figures[key])
    yield _line("At confidence 0.1, by any overlap", figures["survey"]["any_overlap"])
    yield _line("At confidence 0.1, by area", figures["survey"]["by_area"])
    if "windows" in figures:
        windows = counted(figures["windows"], "window")
        yield f"{windows}, {figures['windows_per_second']:.0f} a second"
