"""The training loop. It sees arrays and two callbacks, and knows nothing of files or maps."""

import copy
import itertools
import json
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from .batch import Batch, gather
from .crops import Layout, draw_crop
from .errors import TrainingError
from .graphs import with_gradients
from .ground import Ground
from .losses import detection_loss
from .mining import find_mistakes
from .muon import Muon
from .network import Maps, Network
from .patrol import Patrol
from .sampler import CropPlan, Focus, Sampler
from .schedule import Schedule

_VALIDATE_AT = (0.25, 0.5, 0.75, 1.0)
# A spawned worker takes seconds to start, and runs the top of the user's script again.
_WORKER_START = "fork" if sys.platform == "linux" else "spawn"
_SAVE_EVERY = 60.0
_AS_GOOD = 0.9  # validation is a small sample, and a later network is usually the better one


@dataclass
class History:
    """Where a run stands. It is saved with the checkpoint."""

    step: int = 0
    seconds: float = 0.0
    loading_seconds: float = 0.0
    crops: int = 0
    patrolled: int = 0
    """Tiles searched for false alarms."""
    best_step: int = 0
    progress: float = 0.0
    losses: list[dict[str, float]] = field(default_factory=list)
    scores: list[tuple[int, float]] = field(default_factory=list)
    """(step, validation score)"""


class _Batches(torch.utils.data.Dataset):
    def __init__(self, grounds: Sequence[Ground], with_masks: bool, markings: bool) -> None:
        self.grounds, self.with_masks, self.markings = grounds, with_masks, markings

    def __getitem__(self, plans: list[CropPlan]) -> tuple[Batch, list[Layout]]:
        crops = [draw_crop(self.grounds, plan, self.with_masks, self.markings) for plan in plans]
        batch = gather(crops)
        return batch, [crop.layout() for crop in crops]


def _as_it_is(value: object) -> object:
    return value


def _optimisers(
    network: Network, schedule: Schedule, bfloat16: bool
) -> list[torch.optim.Optimizer]:
    if schedule.paper:
        return [torch.optim.SGD(network.parameters(), schedule.rate, momentum=0.9)]
    body = [*network.backbone.parameters(), *network.neck.parameters()]
    hidden = [p for p in body[1:] if p.ndim == 4]
    rest = [p for p in network.parameters() if not any(p is kernel for kernel in hidden)]
    return [
        Muon(hidden, schedule.rate, weight_decay=0.05, bfloat16=bfloat16),
        torch.optim.AdamW(rest, schedule.rate, betas=(0.9, 0.99), weight_decay=0.0, fused=True),
    ]


class Trainer:
    """Trains `network` in place, and keeps a running average of it, which is what is used."""

    def __init__(
        self,
        network: Network,
        grounds: Sequence[Ground],
        schedule: Schedule,
        checkpoint: Path,
        device: torch.device,
        workers: int = 0,
    ) -> None:
        self.network = network.to(device).train()
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)
        self.best = copy.deepcopy(self.average)
        self.grounds, self.schedule, self.checkpoint = grounds, schedule, checkpoint
        self.device, self.workers = device, workers
        self._forward: Callable[[Tensor], Maps] = self.network
        self._followed = [
            [x for x in own.state_dict().values() if x.is_floating_point()]
            for own in (self.average, self.network)
        ]
        self.history = History()
        self._best_score: float | None = None
        self.sampler = Sampler(grounds, np.random.default_rng(schedule.seed))
        self._patrol = Patrol(grounds, schedule.seed)
        on_gpu = device.type == "cuda"
        native = (
            torch.cuda.is_bf16_supported(False) if on_gpu else torch.cpu._is_avx512_bf16_supported()
        )
        self.optimisers = _optimisers(network, schedule, native)
        self.precision = torch.bfloat16 if native else torch.float16 if on_gpu else None
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.precision == torch.float16)

    def run(self, validate: Callable[[Network], float], report: Callable[[History], None]) -> None:
        """Train to the end of the schedule. `validate` scores a network, higher being better."""
        history = self.history
        if self.device.type == "cuda":
            with torch.cuda.device(self.device), self._autocast():
                self._forward = with_gradients(self.network, self._examples())
        loader = torch.utils.data.DataLoader(
            _Batches(self.grounds, self.network.masks is not None, self.schedule.markings),
            batch_size=None,
            sampler=self._plans(),
            num_workers=self.workers,
            collate_fn=_as_it_is,
            pin_memory=self.device.type == "cuda",
            multiprocessing_context=_WORKER_START if self.workers else None,
        )
        batches = iter(loader)
        saved = clock = time.monotonic()
        while history.progress < 1:
            asked = time.monotonic()
            batch, crops = next(batches)
            history.loading_seconds += time.monotonic() - asked
            history.losses.append(self._step(batch.to(self.device), crops))
            history.step += 1
            history.crops += len(crops)
            self._look_for_alarms()
            history.seconds -= clock - (clock := time.monotonic())
            before = history.progress
            history.progress = self.schedule.progress(history.step, history.seconds)
            if any(before < mark <= history.progress for mark in _VALIDATE_AT):
                self.judge(validate)
            if clock - saved > _SAVE_EVERY or history.progress == 1:
                self.save()
                saved = clock
            report(history)

    def judge(self, validate: Callable[[Network], float]) -> None:
        """Score the running average, and keep it unless an earlier one was clearly better."""
        score = validate(self.average)
        if self._best_score is None:  # a resumed run may be judged on other ground than before
            self._best_score = validate(self.best) if self.history.scores else 0.0
        if score >= _AS_GOOD * self._best_score:
            self.best.load_state_dict(self.average.state_dict())
            self.history.best_step = self.history.step
            self._best_score = max(score, self._best_score)
        self.history.scores.append((self.history.step, score))

    def _plans(self) -> Iterator[list[CropPlan]]:
        sampler, least = self.sampler, self.schedule.crop / 2
        for step in itertools.count(self.history.step):
            side, count, mosaics = self.schedule.crops_at(self.history.progress)
            large = []
            if (wide := self.schedule.wide_crops_at(step)) and (sampler.sizes > least).any():
                side, count = wide
                large = [sampler.plan_large(side, least) for _ in range(count // 2)]
            yield large + [sampler.plan(side, mosaics) for _ in range(count - len(large))]

    def _examples(self) -> Iterator[Tensor]:
        for side, count in self.schedule.batch_shapes():
            shape = count, side, side, self.network.bands
            yield torch.randint(256, shape, dtype=torch.uint8, device=self.device)

    def _autocast(self) -> torch.autocast:
        enabled = self.precision is not None
        return torch.autocast(self.device.type, self.precision, enabled, cache_enabled=False)

    def _step(self, batch: Batch, crops: list[Layout]) -> dict[str, float]:
        with self._autocast():
            maps = self._forward(batch.pixels)
        loss = detection_loss(self.network, maps, batch)
        parts = {name: part.item() for name, part in loss.parts.items()}
        if broken := [name for name, value in parts.items() if not math.isfinite(value)]:
            raise TrainingError(
                f"The {broken[0]} loss became NaN at step {self.history.step + 1}: the weights "
                "diverged or the starting model is damaged; lower --learning-rate, or train "
                "--from-scratch."
            )
        self.network.zero_grad()
        self.scaler.scale(torch.stack(list(loss.parts.values())).sum()).backward()
        for optimiser in self.optimisers:
            self.scaler.unscale_(optimiser)
        nn.utils.clip_grad_norm_(self.network.parameters(), 100.0 if self.schedule.paper else 10.0)
        factor = self.schedule.rate_factor(self.history.step, self.history.progress)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = optimiser.defaults["lr"] * factor
            self.scaler.step(optimiser)
        self.scaler.update()
        self._follow()
        if self.schedule.mines_at(self.history.progress):
            side, strides = batch.pixels.shape[1], self.network.design.strides
            self.sampler.remember(find_mistakes(loss, crops, self.grounds, side, strides))
        return parts

    def _look_for_alarms(self) -> None:
        history, schedule = self.history, self.schedule
        if not schedule.mines_at(history.progress):
            return
        if history.patrolled < self._patrol.due(history.progress, history.crops * schedule.crop**2):
            self.sampler.watch(self._patrol.search(self.average, history.patrolled, self.device))
            history.patrolled += 1

    @torch.no_grad()
    def _follow(self) -> None:
        share = max(0.004, 1 / (1 + 0.05 * self.history.step))
        means, now = self._followed
        torch._foreach_lerp_(means, now, share)

    def _networks(self) -> dict[str, Network]:
        return {"network": self.network, "average": self.average, "best": self.best}

    def save(self) -> None:
        tensors = {
            f"{role}/{name}": value
            for role, network in self._networks().items()
            for name, value in network.state_dict().items()
        }
        for i, optimiser in enumerate(self.optimisers):
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"{i}/{index}/{name}": value for name, value in state.items()}
        notes = {
            "history": asdict(self.history),
            "random": self.sampler.rng.bit_generator.state,
            "mistakes": self.sampler.mistakes,
            "alarms": self.sampler.alarms,
        }
        staged = self.checkpoint.with_suffix(".part")
        save_file(
            {k: v.contiguous() for k, v in tensors.items()}, staged, {"run": json.dumps(notes)}
        )
        staged.replace(self.checkpoint)

    def restore(self) -> None:
        tensors = load_file(self.checkpoint)

        def under(prefix: str) -> dict[str, Tensor]:
            return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}

        for role, network in self._networks().items():
            network.load_state_dict(under(f"{role}/"))
        for i, optimiser in enumerate(self.optimisers):
            saved = optimiser.state_dict()
            for index, weight in enumerate(optimiser.param_groups[0]["params"]):
                # Fused AdamW needs its state laid out in memory as the weight is.
                if state := under(f"{i}/{index}/"):
                    saved["state"][index] = {
                        name: torch.empty_like(weight).copy_(value) if value.ndim else value
                        for name, value in state.items()
                    }
            optimiser.load_state_dict(saved)
        with safe_open(self.checkpoint, "pt") as file:
            notes = json.loads(file.metadata()["run"])
        self.history = History(**notes["history"])
        self.sampler.rng.bit_generator.state = notes["random"]
        self.sampler.mistakes = [Focus(*focus) for focus in notes["mistakes"]]
        self.sampler.alarms = [Focus(*focus) for focus in notes.get("alarms", [])]
