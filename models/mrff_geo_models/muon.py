"""Muon: momentum, orthogonalised. It reaches in minutes what AdamW needs an hour for.

torch's own takes only matrices and always works in bfloat16, which many CPUs only emulate.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor


def _orthogonalised(x: Tensor) -> Tensor:
    """Five Newton-Schulz steps on a stack of matrices."""
    if x.shape[1] > x.shape[2]:
        return _orthogonalised(x.mT).mT
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Muon(torch.optim.Optimizer):
    """For convolution kernels. Updates are scaled to AdamW's size, so the two share a rate."""

    def __init__(
        self, kernels: Iterable[Tensor], lr: float, weight_decay: float, bfloat16: bool
    ) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.9})
        self.precision = torch.bfloat16 if bfloat16 else torch.float32

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        kernels = group["params"]
        for kernel in kernels:
            if not self.state[kernel]:
                self.state[kernel]["velocity"] = torch.zeros_like(kernel)
        velocities, grads = [self.state[k]["velocity"] for k in kernels], [k.grad for k in kernels]
        torch._foreach_lerp_(velocities, grads, 1 - group["momentum"])
        torch._foreach_mul_(kernels, 1 - group["lr"] * group["weight_decay"])
        alike: dict[torch.Size, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        for kernel, push in zip(
            kernels, torch._foreach_lerp(grads, velocities, group["momentum"]), strict=True
        ):
            alike[kernel.shape].append((kernel, push))
        for shape, members in alike.items():
            pushes = torch.stack([push.flatten(1) for _, push in members])
            updates = _orthogonalised(pushes.to(self.precision))
            rate = group["lr"] * 0.2 * max(updates.shape[1:]) ** 0.5
            for (kernel, _), update in zip(members, updates, strict=True):
                kernel.sub_(update.reshape(shape), alpha=rate)
