"""Carries on the training of a model, on a user's own samples."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from streamer.learn.export import export, load_weights
from streamer.learn.model import bundled_model
from streamer.learn.samples import Feeding, Maker, fit_to_samples
from streamer.learn.training import Schedule

HELD_OUT_SHARE = 0.2
MOST_BYTES = 10**9
"""Of a recording. The rest is not read."""
_LEARNING_RATE = 5e-5
_CHECKS = 24


class Tuned(NamedTuple):
    model: bytes
    """The contents of an ONNX file."""
    gain_db: float
    """Over the model that it started from, on held-out samples."""


class Task(NamedTuple):
    kind: str
    network: nn.Module
    planes: int
    loss_of: Callable[[nn.Module, Tensor], Tensor]
    squared_error: Callable[[nn.Module, Tensor], Tensor]
    """Each sample's, as (N,)."""


def fine_tune(
    task: Task, start: Path | None, makers: tuple[Maker, Maker], schedule: Schedule
) -> Tuned:
    """`makers` give square samples to train on, and then held-out ones."""
    network, random = task.network, np.random.default_rng(schedule.seed)
    load_weights(network, start or bundled_model(task.kind), task.kind)
    checks = [torch.from_numpy(makers[1](random)) for _ in range(_CHECKS)]

    def error() -> float:
        network.eval()
        with torch.no_grad():
            return sum(float(task.squared_error(network, each).mean()) for each in checks) + 1e-30

    before = error()
    side = min(checks[0].shape[-1], 6 * network.stride)
    feeding = Feeding(batch=6, side=side, capacity=600, made_per_step=0.5)
    network.train()
    steps = fit_to_samples(network, task.loss_of, makers[0], feeding, schedule, _LEARNING_RATE)
    gain_db = 10 * math.log10(before / error())
    header = {"kind": task.kind, "stride": network.stride, "steps": steps}
    return Tuned(export(network, {"planes": task.planes}, header), gain_db)


def random_square(
    random: np.random.Generator,
    shape: tuple[int, ...],
    stride: int,
    around: np.ndarray | None = None,
) -> tuple[slice, slice]:
    """Up to 160 pixels each way, and a multiple of `stride`."""
    side = min(160, min(shape) // stride * stride)
    centre = random.integers(shape) if around is None else around + random.integers(-40, 41, 2)
    y, x = np.clip(centre - side // 2, 0, np.subtract(shape, side)).tolist()
    return slice(y, y + side), slice(x, x + side)
