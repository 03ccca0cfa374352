"""`mrff-geo info`"""

from collections.abc import Iterable
from typing import Any

import click

import mrff_geo

from . import options, printing


@click.command("info")
@click.argument("paths", nargs=-1)
@options.model
@options.reading
@options.labelling
@options.as_json
def command(paths: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Say what we make of a scene, labels or a model.

    With no PATHS, describes the bundled model.
    """
    printing.show(mrff_geo.info(*paths, **arguments), as_json, _as_text)


def _as_text(figures: printing.Figures, indent: str = "") -> Iterable[str]:
    for key, value in figures.items():
        if isinstance(value, list | tuple) and value and isinstance(value[0], dict):
            value = dict(enumerate(value, 1))
        if isinstance(value, dict) and value:
            yield f"{indent}{key}:"
            yield from _as_text(value, indent + "  ")
        elif isinstance(value, list | tuple) and value:
            yield f"{indent}{key}: {', '.join(map(str, value[:12]))}" + (
                f" … ({len(value):,} in all)" if len(value) > 12 else ""
            )
        elif value or isinstance(value, int | float):
            yield f"{indent}{key}: {f'{value:.4g}' if isinstance(value, float) else value}"
