"""The QGIS style that a result opens with."""

import colorsys
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

STYLE_NAME = "mrff-geo"
_BRIGHT = (
    "#ffe119",
    "#00e5ff",
    "#ff3df2",
    "#ff8c1a",
    "#5cff5c",
    "#ff4040",
    "#b98cff",
    "#ffffff",
    "#4d8dff",
)


def class_colour(number: int) -> str:
    """Colours that stand out on imagery."""
    if number < len(_BRIGHT):
        return _BRIGHT[number]
    return "#" + "".join(
        f"{round(255 * x):02x}" for x in colorsys.hsv_to_rgb(number * 0.618 % 1, 0.75, 1)
    )


def _options(parent: Element, values: dict[str, str]) -> None:
    options = SubElement(parent, "Option", type="Map")
    for name, value in values.items():
        SubElement(options, "Option", type="QString", name=name, value=value)


def qml(classes: Sequence[str], points: bool) -> str:
    """Unfilled shapes coloured by class, and a drop-down for `status`."""
    root = Element("qgis", version="3.22.0", styleCategories="Symbology|Fields|Forms")
    renderer = SubElement(root, "renderer-v2", type="categorizedSymbol", attr="class")
    categories, symbols = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
    # The empty value catches all others, so that a feature which the analyst draws shows at once.
    for number, name in enumerate([*classes, ""]):
        SubElement(
            categories,
            "category",
            value=name,
            label=name or "other",
            symbol=str(number),
            render="true",
        )
        symbol = SubElement(
            symbols, "symbol", name=str(number), type="marker" if points else "fill"
        )
        layer = SubElement(symbol, "layer", {"class": "SimpleMarker" if points else "SimpleFill"})
        look = {
            "color": "0,0,0,0",
            "outline_color": class_colour(number) if name else "#bbbbbb",
            "outline_width": "0.5",
        }
        _options(layer, look | ({"name": "circle", "size": "3"} if points else {"style": "no"}))

    field = SubElement(SubElement(root, "fieldConfiguration"), "field", name="status")
    config = SubElement(
        SubElement(SubElement(field, "editWidget", type="ValueMap"), "config"), "Option", type="Map"
    )
    choices = SubElement(config, "Option", type="List", name="map")
    null = "{2839923C-8B7D-419E-B84B-CA2FE9B80EC7}"  # QGIS's own token for it
    for label, value in (
        ("not reviewed", null),
        ("confirmed", "confirmed"),
        ("rejected", "rejected"),
    ):
        _options(choices, {label: value})
    return tostring(root, "unicode")


def style_row(layer: str, classes: Sequence[str], points: bool) -> dict[str, object]:
    """A row of QGIS's `layer_styles` table."""
    return {
        "f_table_catalog": "",
        "f_table_schema": "",
        "f_table_name": layer,
        "f_geometry_column": "geom",
        "styleName": STYLE_NAME,
        "styleQML": qml(classes, points),
        "styleSLD": "",
        "useAsDefault": True,
        "description": "Coloured by class",
        "owner": "",
        "ui": "",
        "update_time": "",
    }
