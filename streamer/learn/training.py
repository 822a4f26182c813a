"""The training loop: seeded, resumable, and bounded in time or in steps."""

import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn
from torch import Tensor, nn

from streamer.core.errors import RunError

_WARM_UP_SHARE = 0.03
_CHECKPOINT_EVERY_S = 30.0
_LINES_INTO_A_PIPE = 10
# A batch's gradient is cut to this multiple of the usual one's size.
_LARGEST_GRADIENT = 2.0


@dataclass(frozen=True)
class Schedule:
    """Training ends with whichever limit comes first. With `steps` alone, a seed repeats it."""

    minutes: float = math.inf
    steps: float = math.inf
    seed: int = 0
    checkpoint: Path | None = None
    """Written every half minute, and carried on from if it exists."""


_Progress = tuple[int, float, float | None]
"""The steps and seconds so far, and the usual size of a gradient."""

Loss = Callable[[np.random.Generator], Tensor]
"""Draws a batch with the generator that it is given, and runs the network on it."""


def fit(network: nn.Module, loss_of: Loss, schedule: Schedule, learning_rate: float) -> int:
    """Train with Adam and a cosine decay, and return how many steps that took."""
    optimiser = torch.optim.Adam(network.parameters(), learning_rate, (0.9, 0.99), fused=True)
    step, spent_s, usual_size = _resume(schedule.checkpoint, network, optimiser)
    began_s, saved_s = time.monotonic() - spent_s, spent_s
    smooth_loss = None
    with _Bar() as bar:
        while (done := max(step / schedule.steps, spent_s / (60 * schedule.minutes))) < 1:
            share = min(1, (done + 1e-3) / _WARM_UP_SHARE) * (1 + math.cos(math.pi * done)) / 2
            optimiser.param_groups[0]["lr"] = learning_rate * share
            loss = loss_of(np.random.default_rng([schedule.seed, step]))
            optimiser.zero_grad()
            loss.backward()
            limit = math.inf if usual_size is None else _LARGEST_GRADIENT * usual_size
            size = float(nn.utils.clip_grad_norm_(network.parameters(), limit))
            if not math.isfinite(size):
                raise RunError(f"Training diverged at step {step}.")
            optimiser.step()
            usual_size = _smoothed(usual_size, min(size, limit)) or None
            smooth_loss = _smoothed(smooth_loss, loss.item())
            step, spent_s = step + 1, time.monotonic() - began_s
            bar.show(done, f"step {step}, loss {smooth_loss:.4g}")
            if schedule.checkpoint and spent_s - saved_s > _CHECKPOINT_EVERY_S:
                _save(
                    schedule.checkpoint, network, optimiser, (step, saved_s := spent_s, usual_size)
                )
    if schedule.checkpoint:
        _save(schedule.checkpoint, network, optimiser, (step, spent_s, usual_size))
    return step


def _smoothed(before: float | None, value: float) -> float:
    return value if before is None else 0.98 * before + 0.02 * value


def _resume(path: Path | None, network: nn.Module, optimiser: torch.optim.Optimizer) -> _Progress:
    if path is None or not path.exists():
        return 0, 0.0, None
    state = torch.load(path, map_location="cpu", weights_only=True)
    network.load_state_dict(state["network"])
    optimiser.load_state_dict(state["optimiser"])
    return state["progress"]


def _save(
    path: Path, network: nn.Module, optimiser: torch.optim.Optimizer, progress: _Progress
) -> None:
    state = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
    partial = path.with_name(path.name + ".partial")
    torch.save(state | {"progress": progress}, partial)
    partial.replace(path)


class _Bar(Progress):
    """A bar on a terminal, and a few lines anywhere else."""

    def __init__(self) -> None:
        columns = ("Training", BarColumn(), TimeRemainingColumn(), TextColumn("{task.description}"))
        console = Console(stderr=True)
        super().__init__(*columns, console=console, transient=True, disable=not sys.stderr.isatty())
        self._task, self._lines = self.add_task("", total=1), 0

    def show(self, done: float, text: str) -> None:
        if not self.disable:
            self.update(self._task, completed=done, description=text)
        elif done * _LINES_INTO_A_PIPE >= self._lines:
            self._lines = int(done * _LINES_INTO_A_PIPE) + 1
            print(f"Training: {done:.0%}, {text}", file=sys.stderr, flush=True)
