"""What a run says while it works. Programs get it from the `mrff_geo` logger."""

import logging
import sys
from functools import cache
from typing import Any

log = logging.getLogger("mrff_geo")
log.addHandler(logging.NullHandler())


@cache
def _bar_type() -> Any:
    from tqdm.std import TqdmDefaultWriteLock, tqdm

    # The other half of tqdm's lock starts a helper process, which cries leak if a run is killed.
    return type("Bar", (tqdm,), {"_lock": TqdmDefaultWriteLock.th_lock})


def write_above_bar(line: str) -> None:
    _bar_type().write(line, file=sys.stderr)


def progress_bar(total: float, unit: str, show: bool, done: int = 0) -> Any:
    """A bar with the time left, on stderr. Into a file or a pipe it writes less often."""
    return _bar_type()(
        total=total,
        initial=done,
        unit=f" {unit}",
        bar_format="{l_bar}{bar}| [{elapsed}<{remaining}{postfix}]" if unit == "%" else None,
        disable=not show,
        mininterval=0.2 if sys.stderr and sys.stderr.isatty() else 2.0,
        smoothing=0.05,
        leave=False,
    )


def some(names: list[str], most: int = 5) -> str:
    """A list for a message, cut short if it is long."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
