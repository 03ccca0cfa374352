"""A network's weights: saved, loaded, and handed on to a model that is fine-tuned from it."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save

from .architecture import ANCHORS_PER_SCALE
from .card import WEIGHTS, Card, damaged, read_file
from .network import Network

_NEW_CLASS_LOGIT = -5.5
_FIRST_KERNEL = "backbone.stem.0.0.weight"


def save_network(network: Network, folder: Path) -> None:
    tensors = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    (folder / WEIGHTS).write_bytes(save(tensors))  # save_file would make it private to its owner


def load_network(folder: Path, card: Card) -> Network:
    assert card.architecture is not None
    network = Network(card.architecture, len(card.inputs.bands), len(card.classes))
    try:
        network.load_state_dict(load(read_file(folder / WEIGHTS)))
    except (SafetensorError, RuntimeError) as error:
        raise damaged(folder / WEIGHTS, error) from error
    return network.eval()


@torch.no_grad()
def inherit(child: Network, parent: Network, classes: Sequence[int | None]) -> None:
    """Start `child` from `parent`. `classes` gives, for each of its classes, the parent's."""
    own, given = child.state_dict(), parent.state_dict()
    for name, value in own.items():
        if name not in given:
            continue
        if ".score." in name:
            new, old = (v.unflatten(0, (ANCHORS_PER_SCALE, -1)) for v in (value, given[name]))
            for mine, theirs in enumerate(classes):
                if theirs is not None:
                    new[:, mine] = old[:, theirs]
                elif name.endswith("bias"):
                    new[:, mine] = _NEW_CLASS_LOGIT
        elif value.shape == given[name].shape:
            value.copy_(given[name])
    if child.bands != parent.bands:
        kernel, shared = own[_FIRST_KERNEL], min(child.bands, parent.bands)
        kernel.zero_()  # new bands start with no say, so the parent's features carry over
        kernel[:, :shared] = given[_FIRST_KERNEL][:, :shared]
        kernel[:, :shared] += given[_FIRST_KERNEL][:, shared:].sum(1, keepdim=True) / shared
