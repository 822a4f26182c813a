"""Makes training samples of a user's own photon counts."""

import itertools
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np

from streamer.core.errors import UsageError
from streamer.learn.training import Schedule
from streamer.learn.tuning import HELD_OUT_SHARE, MOST_BYTES, Task, Tuned, fine_tune, random_square
from streamer.photon.messages import Counts
from streamer.photon.video import network
from streamer.photon.video.aligning import Aligner
from streamer.photon.video.planes import KIND, PLANES, REPAIRED, UNREPAIRED

_LONG_EXPOSURE_BLOCKS = 260
_LEAST_SIDE = 32


def tune(
    blocks: Iterable[Counts], window: int, targets: str, start: Path | None, schedule: Schedule
) -> Tuned:
    window |= 1  # So that there is a middle block.
    span = window + _LONG_EXPOSURE_BLOCKS * (targets == "long")
    kept: list[Counts] = []
    for each in blocks:
        kept.append(each)
        if len(kept) * each.counts.nbytes > MOST_BYTES:
            break
    gaps = list(itertools.accumulate(each.gap for each in kept))
    starts = np.array([n for n in range(len(kept) - span + 1) if gaps[n] == gaps[n + span - 1]])
    cut = len(kept) - max(span, round(HELD_OUT_SHARE * len(kept)))
    parts = starts[starts + span <= cut], starts[starts >= cut]
    if not all(map(len, parts)) or min(kept[0].counts.shape) < _LEAST_SIDE:
        raise UsageError(
            f"Training takes at least {2 * span} blocks with no gap, of {_LEAST_SIDE} pixels or "
            f"more each way. The input has {len(kept)} of {kept[0].counts.shape}."
        )
    task = Task(KIND, network.VideoNetwork(), PLANES, network.loss_of, network.squared_error)
    first, second = (partial(_sample, Aligner(), kept, each, window, span) for each in parts)
    return fine_tune(task, start, (first, second), schedule)


def _sample(
    align: Aligner,
    blocks: list[Counts],
    starts: np.ndarray,
    window: int,
    span: int,
    random: np.random.Generator,
) -> np.ndarray:
    """The target's photons are never the input's, so its noise teaches nothing."""
    square, block = random_square(random, blocks[0].counts.shape, 16), blocks[0].block
    counts = np.array([each.counts[square] for each in blocks[random.choice(starts) :][:span]])
    counts = np.rot90(counts, int(random.integers(4)), (1, 2))[:: random.choice([-1, 1])]
    inside = counts[(span - window) // 2 :][:window].copy()
    if span > window:
        target = (counts.sum(axis=0) - inside.sum(axis=0)) / (span - window)
    else:
        target = counts[window // 2]
        inside[window // 2] = inside[window // 2 + random.choice([-1, 1])]
    planes = align(inside, block)
    target = np.where(planes[REPAIRED], planes[UNREPAIRED], target / block)
    return np.array([[*planes, target, 1 - planes[REPAIRED]]], np.float32)
