"""Class names are matched with their case and spaces folded."""

import re
import unicodedata

from mrff_geo_models.card import Card


def fold(name: object) -> str:
    """`Storage tank `, `storage-tank` and `storage_tank` are one name."""
    text = unicodedata.normalize("NFKC", str(name)).strip().rstrip(".")
    return re.sub(r"[\s_-]+", "_", text.casefold())


def find_class(name: str, card: Card) -> str | None:
    """The model's class of that name or alias."""
    known = {fold(k): v for k, v in card.aliases.items()} | {fold(own): own for own in card.classes}
    return known.get(fold(name))
