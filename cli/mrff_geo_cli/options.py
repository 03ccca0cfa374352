"""Options that several commands share. Each has the name of the library's argument."""

from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Any], Any]


def together(*options: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def _names(context: click.Context, option: click.Parameter, text: str | None) -> list[str] | None:
    return text.split(",") if text else None


def _numbers(context: click.Context, option: click.Parameter, text: str | None) -> list[int] | None:
    try:
        return [int(part) for part in text.split(",")] if text else None
    except ValueError:
        raise click.BadParameter("give band numbers with commas between, such as 3,2,1.") from None


def _pairs(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, str]:
    if not all("=" in text for text in texts):
        raise click.BadParameter("write it as OLD=NEW.")
    return dict(text.rsplit("=", 1) for text in texts)


as_json = click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace our own earlier output.")
model = click.option(
    "--model",
    metavar="PATH",
    help="A model folder, or an Ultralytics .onnx file.  [default: the bundled model]",
)
device = click.option(
    "--device",
    default="auto",
    metavar="NAME",
    help="auto, cpu, cuda, cuda:N or torch-cpu.  [default: auto]",
)
classes = click.option("--classes", callback=_names, metavar="A,B", help="Only these classes.")

reading = together(
    click.option(
        "--bands", callback=_numbers, metavar="R,G,B", help="Band numbers, in the model's order."
    ),
    click.option(
        "--resolution",
        type=float,
        metavar="METRES",
        help="The scene's pixel size, over what the file says.",
    ),
)
searching = together(
    model,
    click.option(
        "--tile-size",
        default=600,
        metavar="PIXELS",
        show_default=True,
        help="The side of a window.",
    ),
    click.option(
        "--stride",
        type=int,
        metavar="PIXELS",
        help="The step between windows.  [default: half a window, 300]",
    ),
    click.option(
        "--single-pass", is_flag=True, help="Large windows that barely overlap: much quicker."
    ),
    click.option(
        "--confidence",
        type=float,
        help="One threshold, from 0.01 to 1.  [default: the model's, by class]",
    ),
    classes,
    click.option(
        "--merge",
        type=click.Choice(["union", "best", "dissolve"]),
        help="How overlapping detections become one.  [default: the model's]",
    ),
    reading,
    device,
)
mapping = together(
    searching,
    click.option(
        "--geometry",
        type=click.Choice(["box", "outline", "rotated", "point"]),
        help="The shape of each feature.  [default: the model's]",
    ),
    click.option("--min-size", type=float, metavar="METRES", help="Drop shorter objects."),
    click.option("--max-size", type=float, metavar="METRES", help="Drop longer objects."),
    click.option(
        "--aoi", metavar="AREA", help="Search only here: a vector file, or W,S,E,N[,CRS]."
    ),
    click.option(
        "--exclude", metavar="AREA", help="Do not search here: a vector file or a raster mask."
    ),
    click.option(
        "--height",
        type=float,
        metavar="METRES",
        help="The ground's height, for a scene placed by RPCs.",
    ),
    click.option("--dem", metavar="PATH", help="An elevation model, for a scene placed by RPCs."),
    click.option(
        "--layer", default="detections", show_default=True, help="The name of the output layer."
    ),
    overwrite,
    as_json,
)
labelling = together(
    click.option(
        "--aoi",
        metavar="AREA",
        help="Where the labelling is complete: a vector file, or W,S,E,N[,CRS].",
    ),
    click.option("--complete", is_flag=True, help="Every object in every scene is labelled."),
    click.option("--class-field", metavar="NAME", help="The field that holds each label's class."),
    click.option(
        "--rename",
        multiple=True,
        callback=_pairs,
        metavar="OLD=NEW",
        help="Rename a class; may be repeated.",
    ),
    click.option(
        "--point-size",
        type=float,
        metavar="METRES",
        help="The width of an object that is labelled with a point.",
    ),
)
