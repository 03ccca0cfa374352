"""Which of a file's bands the model sees, and in what order."""

import re
from collections.abc import Sequence

from mrff_geo_models.card import RGB, Inputs

from ..errors import OptionError
from .raster import Dataset

_COLOUR = re.compile(r"(?:^|[^a-z])(red|green|blue)(?![a-z]|.?edge)|^([rgb])$")
_INITIALS = {colour[0]: colour for colour in RGB}
_USUAL = (
    "3,2,1 for blue-green-red-infrared products, 1,2,3 for red-green-blue-infrared, "
    "5,3,2 for 8-band WorldView, 6,4,2 for 8-band PlanetScope"
)


def band_roles(dataset: Dataset) -> list[str]:
    """By band: red, green, blue, alpha, palette or "-"."""
    tags = [tag.name for tag in dataset.colorinterp]
    tags = [tag if tag in (*RGB, "alpha", "palette") else "-" for tag in tags]
    matches = [_COLOUR.search((text or "").lower().strip()) for text in dataset.descriptions]
    described = [match[1] or _INITIALS[match[2]] if match else "-" for match in matches]
    # GDAL tags any three bytes as RGB, so what someone took the trouble to write comes first.
    if set(RGB) <= set(described):
        return [
            tag if (tag, role) == ("alpha", "-") else role
            for tag, role in zip(tags, described, strict=True)
        ]
    return tags


def natural_order(roles: Sequence[str], dtype: str) -> list[int] | None:
    """Every band of imagery, colour first. None if the order is anyone's guess."""
    data = [i for i, role in enumerate(roles, 1) if role != "alpha"]
    if set(RGB) <= set(roles):
        colours = [roles.index(colour) + 1 for colour in RGB]
        return colours + [i for i in data if i not in colours]
    return data if len(data) <= 3 or (len(data) == 4 and dtype == "uint8") else None


def choose_bands(
    name: str, roles: Sequence[str], dtype: str, inputs: Inputs, asked: Sequence[int] | None
) -> tuple[int, ...]:
    """One band number for each of the model's bands."""
    count = len(inputs.bands)
    chosen = asked or inputs.chosen_bands.get(",".join(roles))
    if chosen:
        if not all(1 <= band <= len(roles) for band in chosen):
            raise OptionError(
                f"{name} has {len(roles)} bands; give --bands from 1 to {len(roles)}."
            )
        if len(chosen) not in (1, count):
            raise OptionError(
                f"The model takes {count} bands ({', '.join(inputs.bands)}); give --bands as many."
            )
        return tuple(chosen) * (count // len(chosen))
    order = natural_order(roles, dtype)
    if order is None:
        raise OptionError(
            f"{name} has {len(roles)} bands and does not say which is which; give --bands in the "
            f"order {', '.join(inputs.bands)} (usually {_USUAL})."
        )
    if len(order) < 3 and count == 3:
        return (order[0],) * 3
    if len(order) < count:
        raise OptionError(
            f"{name} has {len(order)} bands of imagery and the model takes {count} "
            f"({', '.join(inputs.bands)}); use another scene, or a model trained with "
            "fewer --bands."
        )
    return tuple(order[:count])
