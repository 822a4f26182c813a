"""Makes training samples of a user's own recording, by skipping frames."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np

from streamer.core.errors import UsageError
from streamer.events.columns import checked
from streamer.events.frames import Synced
from streamer.events.interpolation import network
from streamer.events.interpolation.colour import grey_of, white_of
from streamer.events.interpolation.flows import Matcher
from streamer.events.interpolation.keys import KeyPair
from streamer.events.interpolation.pairs import events_over, picture_of
from streamer.events.interpolation.planes import KIND, PLANES
from streamer.learn.training import Schedule
from streamer.learn.tuning import HELD_OUT_SHARE, MOST_BYTES, Task, Tuned, fine_tune, random_square

_LEAST_SIDE = 32
_FEWEST_FRAMES = 8


def tune(
    frames: Iterable[Synced], most_skipped: int, start: Path | None, schedule: Schedule
) -> Tuned:
    if most_skipped < 1:
        raise UsageError(f"At least one frame must be skipped, and not {most_skipped}.")
    kept, size = [], 0
    for each in frames:
        grey = grey_of(np.atleast_3d(picture_of(each)).astype(np.float32))
        kept.append(each.replace(image=grey))
        if (size := size + grey.nbytes + 13 * len(each.t)) > MOST_BYTES:
            break
    cut = len(kept) - max(3, round(HELD_OUT_SHARE * len(kept)))
    parts = _runs(kept[:cut], most_skipped), _runs(kept[cut:], most_skipped)
    if len(kept) < _FEWEST_FRAMES or not all(parts) or min(kept[0].image.shape) < _LEAST_SIDE:
        raise UsageError(
            f"Training takes at least {_FEWEST_FRAMES} frames with events and no gap, of "
            f"{_LEAST_SIDE} pixels or more each way. The input has {len(kept)}."
        )
    built = network.InterpolationNetwork()
    task = Task(KIND, built, PLANES, network.loss_of, network.squared_error)
    first, second = (partial(_sample, (Matcher(), Matcher()), each) for each in parts)
    return fine_tune(task, start, (first, second), schedule)


def _runs(frames: list[Synced], most_skipped: int) -> list[list[Synced]]:
    runs = (
        frames[first : first + length]
        for length in range(3, min(most_skipped + 2, len(frames)) + 1)
        for first in range(len(frames) - length + 1)
    )
    return [run for run in runs if len(run[1].t) and not any(each.gap for each in run[1:])]


def _sample(
    matchers: tuple[Matcher, Matcher], runs: list[list[Synced]], random: np.random.Generator
) -> np.ndarray:
    """Around one of its events, as most of a picture may stand still."""
    run = runs[random.integers(len(runs))]
    t, x, y, p = events_over(run)
    chosen = random.integers(len(t))
    around = np.array([y[chosen], x[chosen]], int)
    rows, columns = square = random_square(random, run[0].image.shape, 16, around)
    x, y = x.astype(int) - columns.start, y.astype(int) - rows.start
    pictures = np.array([each.image[square] for each in run])
    pictures /= np.float32(white_of(np.array([run[0].image, run[-1].image])))
    last = pictures.shape[-1] - 1
    if random.random() < 0.5:
        pictures, x = pictures[:, :, ::-1], last - x
    if random.random() < 0.5:
        pictures, y = pictures[:, ::-1], last - y
    exposures_us = tuple(run[0].exposure_us.tolist()), tuple(run[-1].exposure_us.tolist())
    pair = KeyPair(pictures[[0, -1]].copy(), exposures_us, checked(t, x, y, p), matchers)
    index = int(random.integers(1, len(run) - 1))
    phase = (run[index].t_ns - run[0].t_ns) / (run[-1].t_ns - run[0].t_ns)
    return np.array([[*pair.planes(phase), pictures[index]]], np.float32)
