"""The command group, and the one place where errors become messages."""

import atexit
import gc
import logging
import os
import signal
import sys
from typing import Any

import click

import mrff_geo
from mrff_geo.messages import log, write_above_bar

from . import detect, evaluate, info, report, survey, train


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        write_above_bar(record.getMessage())


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        handler = _Messages()
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        try:
            return super().invoke(ctx)
        except mrff_geo.MrffGeoError as error:
            raise click.ClickException(str(error)) from None
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(130)
        finally:
            log.removeHandler(handler)


@click.group(
    cls=_Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(mrff_geo.__version__, prog_name="mrff-geo")
def cli() -> None:
    """Find objects in large satellite and aerial scenes."""


for module in (detect, survey, train, evaluate, info, report):
    cli.add_command(module.command)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # a part of torch, which would print its objects as leaks
        gc.freeze()


def main() -> None:
    # We keep every core busy ourselves, and NumPy's idle threads would spin on them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The libraries' objects are many and last to the end, so collecting them is time lost.
    gc.set_threshold(50_000)
    atexit.register(_skip_last_collection)
    # A batch queue, or the QGIS plugin, stops a run as Ctrl-C does: with its work kept.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    cli(prog_name="mrff-geo", windows_expand_args=False)
