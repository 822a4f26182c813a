"""Trains on samples that are slow to make, by drawing batches from a pool that keeps changing."""

import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from streamer.learn.training import Schedule, fit

Maker = Callable[[np.random.Generator], np.ndarray]
"""Makes a few samples, (count, planes, H, W), always of one shape."""


@dataclass(frozen=True)
class Feeding:
    batch: int
    side: int
    """Of the crops in a batch."""
    capacity: int
    """How many samples the pool holds."""
    made_per_step: float
    """How often the maker is called."""
    workers: int = 0
    """Processes that call it. With none, the training process does."""
    device: str = "cpu"


def fit_to_samples(
    network: nn.Module,
    loss_of: Callable[[nn.Module, Tensor], Tensor],
    make: Maker,
    feeding: Feeding,
    schedule: Schedule,
    learning_rate: float,
) -> int:
    network.to(feeding.device, memory_format=torch.channels_last)
    pool = _Pool(make, feeding)
    return fit(
        network, lambda random: loss_of(network, pool.batch(random)), schedule, learning_rate
    )


class _Made(Dataset[Tensor]):
    def __init__(self, make: Maker, seed: int) -> None:
        self._make, self._seed = make, seed

    def __getitem__(self, index: int) -> Tensor:
        return torch.from_numpy(self._make(np.random.default_rng([self._seed, index]))).half()


def _alone(worker: int) -> None:
    """One core each, from the last, or every worker's kernels would start threads for all."""
    cv2.setNumThreads(1)
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[-1 - worker % len(cores)]})


class _Pool:
    """Its contents follow from the seed and the step at which it was first used."""

    def __init__(self, make: Maker, feeding: Feeding) -> None:
        self._make, self._feeding = make, feeding
        self._made: Iterator[Tensor] | None = None
        self._added, self._owed = 0, 0.0

    def _add(self, samples: Tensor) -> None:
        if not self._added:
            shape = (self._feeding.capacity // len(samples) * len(samples), *samples.shape[1:])
            self._samples = samples.new_empty(shape, device=self._feeding.device)
        at = self._added % len(self._samples)
        self._samples[at : at + len(samples)].copy_(samples, non_blocking=True)
        self._added += len(samples)

    def batch(self, random: np.random.Generator) -> Tensor:
        feeding = self._feeding
        if self._made is None:
            made = _Made(self._make, int(random.integers(2**62)))
            self._made = iter(
                DataLoader(
                    made, None, sampler=itertools.count(), num_workers=feeding.workers,
                    worker_init_fn=_alone, pin_memory=feeding.device == "cuda",
                    prefetch_factor=4 if feeding.workers else None,
                    multiprocessing_context="spawn" if feeding.workers else None,
                )
            )  # fmt: skip
        self._owed += feeding.made_per_step
        while self._owed >= 1 or self._added < min(2 * feeding.batch, feeding.capacity // 2):
            self._add(next(self._made))
            self._owed = max(0, self._owed - 1)
        chosen = random.integers(min(self._added, len(self._samples)), size=feeding.batch)
        y, x = (random.integers(side - feeding.side + 1) for side in self._samples.shape[2:])
        crops = self._samples[:, :, y : y + feeding.side, x : x + feeding.side]
        return crops[torch.from_numpy(chosen)].float()
