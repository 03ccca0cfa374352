"""Figures go to stdout, as text for people or as JSON for programs."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click

from mrff_geo.messages import counted

Figures = dict[str, Any]


def show(figures: Figures, as_json: bool, as_text: Callable[[Figures], Iterable[str]]) -> None:
    click.echo(json.dumps(figures, indent=1) if as_json else "\n".join(as_text(figures)))


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    """The first column is set to the left, and the rest to the right."""
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    layout = "  ".join(f"{{:{'>' if i else '<'}{width}}}" for i, width in enumerate(widths))
    return [layout.format(*row) for row in cells]


def found(figures: Figures) -> Iterable[str]:
    """The result of `detect` or `survey`."""
    area = "" if figures["searched_km2"] is None else f"{figures['searched_km2']:,.2f} km² in "
    sizes = figures["resolutions_m"]
    scale = (
        " at " + " to ".join(f"{x:g}" for x in sorted({sizes[0], sizes[-1]})) + " m"
        if sizes
        else " at an unknown pixel size"
    )
    searched = f"{area}{counted(figures['windows'], 'window')}{scale}"
    if figures["objects"]:
        yield from table([row for row in figures["counts"].items() if row[1]])
        objects = counted(figures["objects"], "object")
        yield f"{objects}; searched {searched}, in {figures['seconds']:.1f} s."
    elif figures["windows"]:
        yield f"Nothing found. Searched {searched} for {', '.join(figures['counts'])}."
        yield "Check --resolution and --bands, or lower --confidence."
    else:
        yield "Nothing was searched: there is no valid pixel in the scene or the area asked for."
    if figures["resumed_windows"]:
        yield f"{counted(figures['resumed_windows'], 'window')} came from an earlier run."
    yield f"Wrote {figures['output']}"


def accuracy(figures: Figures) -> list[str]:
    """A table by class, from `evaluate` or `train`."""
    rows: list[Sequence[object]] = [
        ("class", "labels", "AP50", "threshold", "precision", "recall", "F1", "false alarms")
    ]
    for name, own in [
        *figures["classes"].items(),
        ("all", figures | {"ap50": figures["map50"], "threshold": None}),
    ]:
        level = f"{own['threshold']:.2f}" if own["threshold"] else "-"
        shares = (percent(own[key]) for key in ("precision", "recall", "f1"))
        rows.append(
            (name, own["labels"], percent(own["ap50"]), level, *shares, own["false_alarms"])
        )
    return table(rows)
