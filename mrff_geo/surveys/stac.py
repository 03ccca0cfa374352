"""Scenes from STAC items and item collections."""

from collections.abc import Iterator

import pystac

from mrff_geo_models.card import RGB

from ..errors import OptionError
from ..paths import is_remote, redact
from .entry import Entry


def read_stac(source: str, asset: str | None) -> Iterator[Entry]:
    location = source if is_remote(source) else pystac.utils.make_absolute_href(source)
    try:
        content = pystac.StacIO.default().read_json(location)
        features = content["features"] if content["type"] == "FeatureCollection" else [content]
        items = [pystac.Item.from_dict(feature, migrate=True) for feature in features]
    except Exception as error:  # pystac raises plain Exceptions for a failed request
        raise OptionError(
            redact(
                f"Cannot read {source} as a STAC item or item collection ({str(error)[:120]} "
                "); check it."
            )
        ) from None
    for item in items:
        base = (item.get_self_href() if len(items) > 1 else None) or location
        hrefs = {
            key: own.href
            if is_remote(own.href)
            else pystac.utils.make_absolute_href(own.href, base)
            for key, own in item.assets.items()
        }
        keys = _choose_assets(item, asset)
        when = item.datetime or item.common_metadata.start_datetime
        colours = (
            {colour: hrefs[key] for colour, key in zip(RGB, keys, strict=True)}
            if len(keys) == 3
            else None
        )
        yield Entry(
            hrefs[keys[0]],
            name=item.id,
            acquired=when.date().isoformat() if when else None,
            colours=colours,
        )


def _choose_assets(item: pystac.Item, asked: str | None) -> list[str]:
    """One asset with all the colours, or one for each."""
    if asked:
        keys = asked.split(",")
    elif visual := [
        key for key, own in item.assets.items() if key == "visual" or own.has_role("visual")
    ]:
        keys = ["visual" if "visual" in visual else visual[0]]
    else:
        by_colour = {}
        for key, own in item.assets.items():
            bands = own.extra_fields.get("eo:bands") or own.extra_fields.get("bands") or []
            if len(bands) == 1:
                by_colour[bands[0].get("common_name") or bands[0].get("eo:common_name")] = key
        keys = [
            colour if colour in item.assets else by_colour.get(colour, colour) for colour in RGB
        ]
    if len(keys) not in (1, 3) or not set(keys) <= set(item.assets):
        raise OptionError(
            f"The STAC item {item.id} has no asset "
            f"{asked or 'visual, nor red, green and blue'}; give "
            f"--asset with one of {', '.join(item.assets)}."
        )
    return keys
