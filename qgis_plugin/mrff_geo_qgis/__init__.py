"""The QGIS plugin: a Processing provider that runs the installed `mrff-geo` command."""

from typing import Any


def classFactory(iface: Any) -> Any:
    from .provider import Plugin

    return Plugin()
