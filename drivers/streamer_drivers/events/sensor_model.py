"""Pixels that fire when their log brightness has changed by a threshold."""

import numpy as np

from streamer.compute.jit import inline, kernel
from streamer.compute.lanes import LANES, load, mask_bits, trailing_zeros
from streamer_drivers.events.evt3_encoder import key_of
from streamer_drivers.events.rig_scenes import View

_LARGEST_CHANGE = 2.0
"""No pixel's log brightness changes by more than this, which bounds the events of a step."""


class Pixels:
    def __init__(self, view: View, threshold: float, resolution_us: int) -> None:
        self._view = view
        self._threshold = threshold
        self._resolution_us = resolution_us
        self._before, self._now = np.zeros((2, *view.size[::-1]), np.float32)
        view.render(0.0, self._now)
        per_pixel = int(_LARGEST_CHANGE / threshold) + 1
        self._keys = np.empty(self._now.size * per_pixel, np.int64)
        # Pixels start at random places between their thresholds, as those of a running camera do.
        offsets = np.random.default_rng(0).uniform(-threshold, threshold, self._now.shape)
        self._fired_at = (self._now + 0.9 * offsets).astype(np.float32)

    def step(self, start_us: int) -> np.ndarray:
        """The keys of the events in the view's `step_us` from `start_us`, unsorted."""
        self._before, self._now = self._now, self._before
        self._view.render((start_us + self._view.step_us) / 1e6, self._now)
        levels = (self._before, self._now, self._fired_at)
        timing = (start_us, self._view.step_us, self._resolution_us)
        return self._keys[: _expose(levels, self._threshold, timing, self._keys)].copy()


@kernel
def _expose(
    levels: tuple[np.ndarray, ...], threshold: float, timing: tuple[int, ...], keys: np.ndarray
) -> int:
    """`levels` holds log brightness before the step, after it, and at each pixel's last event."""
    _, now, fired_at = levels
    height, width = now.shape
    n = 0
    for y in range(height):
        for x in range(0, width, LANES):
            firing = mask_bits(abs(load(now, (y, x)) - load(fired_at, (y, x))) >= threshold)
            while firing:
                n = _fire(levels, y, x + trailing_zeros(firing), threshold, timing, keys, n)
                firing &= firing - 1
    return n


@inline
def _fire(
    levels: tuple[np.ndarray, ...],
    y: int,
    x: int,
    threshold: float,
    timing: tuple[int, ...],
    keys: np.ndarray,
    n: int,
) -> int:
    """Write an event for each threshold crossed, at the time when a straight line crosses it."""
    before, now, fired_at = levels
    start_us, step_us, resolution_us = timing
    was, level = before[y, x], now[y, x]
    while abs(level - fired_at[y, x]) >= threshold and n < len(keys):
        brighter = level > fired_at[y, x]
        fired_at[y, x] += threshold if brighter else -threshold
        fraction = (fired_at[y, x] - was) / (level - was)
        after_us = int(min(fraction, 0.9999) * step_us) if fraction > 0 else 0
        after_us -= after_us % resolution_us
        keys[n] = key_of(start_us + after_us, x, y, np.int64(brighter))
        n += 1
    return n
