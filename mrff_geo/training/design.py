"""Chooses the network, and what it starts from."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from mrff_geo_models.anchors import fit_anchors
from mrff_geo_models.architecture import ANCHORS_PER_SCALE, SIZES, Architecture
from mrff_geo_models.card import Card
from mrff_geo_models.ground import Ground
from mrff_geo_models.masks import MASK_HEADS
from mrff_geo_models.network import Network
from mrff_geo_models.spread import spread_scores
from mrff_geo_models.weights import inherit, load_network

from ..errors import OptionError
from ..model import Model
from ..names import find_class

DEFAULT_MASK_HEAD = "condinst"  # unless the parent has a trained one
_SWITCHES = {"res2": (False,) * 4, "dense": (False,) * 4, "fourth_scale": False}


def choose_architecture(
    size: str | None, backbone: str | None, without: Sequence[str], paper: bool
) -> Architecture:
    """The network that these options ask for, with no mask head yet."""
    without = [part.replace("-", "_") for part in without]
    for option, values, allowed in (
        ("size", [size or "nano"], SIZES),
        ("backbone", [backbone or "mrff"], ("mrff", "vovnet")),
        ("without", without, _SWITCHES),
    ):
        if unknown := set(values) - set(allowed):
            raise OptionError(
                f"--{option} {unknown.pop()} is unknown; use one of {', '.join(allowed)}."
            )
    changes = {part: _SWITCHES[part] for part in without} | {"backbone": backbone or "mrff"}
    return replace(SIZES[size or "nano"], paper_head=paper, **changes)  # type: ignore[arg-type]


def with_mask_head(design: Architecture, asked: str | None, outlined: bool) -> Architecture:
    if asked not in (None, "none", *MASK_HEADS):
        raise OptionError(f"--mask-head {asked} is unknown; use {', '.join(MASK_HEADS)} or none.")
    if asked in MASK_HEADS and not outlined:
        raise OptionError(
            "A mask head needs outlines, and these labels are boxes or points; leave out "
            "--mask-head."
        )
    head = asked or design.mask_head or DEFAULT_MASK_HEAD
    return replace(design, mask_head=head if outlined and asked != "none" else None)  # type: ignore[arg-type]


def start_network(
    card: Card, parent: Model | None, grounds: Sequence[Ground], seed: int
) -> Network:
    assert card.architecture is not None
    torch.manual_seed(seed)
    network = Network(card.architecture, len(card.inputs.bands), len(card.classes))
    if parent is not None and parent.path is not None:
        known = [find_class(name, parent.card) for name in card.classes]
        numbers = [parent.card.classes.index(name) if name else None for name in known]
        given = load_network(parent.path, parent.card)
        spread_scores(given, 1 / parent.card.training.get("score_spread", 1))  # as the loss left it
        inherit(network, given, numbers)
        if all(known):  # its boxes are already right, and are measured from its own anchors
            return network
    count = ANCHORS_PER_SCALE * len(network.scales)
    network.set_anchors(torch.from_numpy(fit_anchors(grounds, count, seed)))
    return network
