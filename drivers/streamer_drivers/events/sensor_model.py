"""Pixels that fire when their log brightness has changed by a threshold, watching moving discs."""

import numpy as np

from streamer.compute.jit import inline, kernel
from streamer.compute.lanes import (
    LANES,
    Lanes,
    lane_numbers,
    lane_value,
    load,
    mask_bits,
    spread,
    store,
    to_float,
    trailing_zeros,
)
from streamer.compute.maths import clamp, magnitude
from streamer_drivers.events.evt3_encoder import key_of

STEP_US = 1024
_DISCS = 6
_EDGE_PIXELS = 2.0
_WALL_CONTRAST = 0.35
_LARGEST_CHANGE = 2.0
"""No pixel's log brightness changes by more than this, which bounds the events of a step."""


class MovingDiscs:
    """Discs on looping paths, before a patterned wall that sways."""

    def __init__(self, width: int, height: int, pixels_per_s: float, seed: int) -> None:
        random = np.random.default_rng(seed)
        self._size = np.array([width, height])
        self._pixels_per_s = pixels_per_s
        self._radii = random.uniform(0.05, 0.14, _DISCS) * min(width, height)
        self._levels = random.uniform(0.5, 0.9, _DISCS) * (-1) ** np.arange(_DISCS)
        self._rates = random.uniform(0.4, 1.0, (_DISCS, 2)) * pixels_per_s / (0.4 * self._size)
        self._phases = random.uniform(0, 2 * np.pi, (_DISCS, 2))

    def at(self, t_s: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The wall's profile across and down, and rows of (x, y, radius, log brightness)."""
        centres = self._size * (0.5 + 0.4 * np.sin(self._rates * t_s + self._phases))
        sway = 0.1 * self._pixels_per_s * np.sin(t_s)
        across = _WALL_CONTRAST * np.tanh(6 * np.sin((np.arange(self._size[0]) + sway) / 25))
        down = np.tanh(6 * np.sin(np.arange(self._size[1]) / 25))
        discs = np.column_stack([centres, self._radii, self._levels])
        return across.astype("f4"), down.astype("f4"), discs.astype("f4")


class Pixels:
    def __init__(self, scene: MovingDiscs, threshold: float, resolution_us: int) -> None:
        self._scene = scene
        self._threshold = threshold
        self._resolution_us = resolution_us
        across, down, _ = view = scene.at(0.0)
        self._levels = np.zeros((2, len(down), len(across)), np.float32)
        per_pixel = int(_LARGEST_CHANGE / threshold) + 1
        self._keys = np.empty(self._levels[0].size * per_pixel, np.int64)
        _expose(*view, self._levels, np.inf, 0, 1, self._keys)
        # Pixels start at random places between their thresholds, as those of a running camera do.
        offsets = np.random.default_rng(0).uniform(-threshold, threshold, self._levels[0].shape)
        self._levels[1] = self._levels[0] + 0.9 * offsets

    def step(self, start_us: int) -> np.ndarray:
        """The keys of the events in the STEP_US from `start_us`, unsorted."""
        view = self._scene.at((start_us + STEP_US) / 1e6)
        timing = (start_us, self._resolution_us)
        return self._keys[
            : _expose(*view, self._levels, self._threshold, *timing, self._keys)
        ].copy()


@inline
def _brightness(across: np.ndarray, down: np.ndarray, discs: np.ndarray, y: int, x: int) -> Lanes:
    level = load(across, (x,)) * down[y]
    for disc in range(len(discs)):
        dx, dy, reach = x - discs[disc, 0], y - discs[disc, 1], discs[disc, 2] + _EDGE_PIXELS
        if abs(dy) < reach and -reach - LANES < dx < reach:
            distance = magnitude(to_float(lane_numbers()) + dx, spread(dy))
            cover = clamp((reach - distance) * (1 / _EDGE_PIXELS), 0.0, 1.0)
            level += cover * (discs[disc, 3] - level)
    return level


@kernel
def _expose(
    across: np.ndarray,
    down: np.ndarray,
    discs: np.ndarray,
    levels: np.ndarray,
    threshold: float,
    start_us: int,
    resolution_us: int,
    keys: np.ndarray,
) -> int:
    """`levels` holds each pixel's log brightness, and what that was at its last event."""
    n = 0
    for y in range(len(down)):
        for x in range(0, len(across), LANES):
            before = load(levels, (0, y, x))
            level = _brightness(across, down, discs, y, x)
            firing = mask_bits(abs(level - load(levels, (1, y, x))) >= threshold)
            store(levels, (0, y, x), level)
            firing &= (1 << min(LANES, len(across) - x)) - 1
            if firing:
                n = _fire(levels, before, firing, y, x, threshold, start_us, resolution_us, keys, n)
    return n


@inline
def _fire(
    levels: np.ndarray,
    before: Lanes,
    firing: int,
    y: int,
    x: int,
    threshold: float,
    start_us: int,
    resolution_us: int,
    keys: np.ndarray,
    n: int,
) -> int:
    """Write an event for each threshold crossed, at the time when a straight line crosses it."""
    while firing:
        lane = trailing_zeros(firing)
        firing &= firing - 1
        column, was = x + lane, lane_value(before, lane)
        level = levels[0, y, column]
        while abs(level - levels[1, y, column]) >= threshold and n < len(keys):
            brighter = level > levels[1, y, column]
            levels[1, y, column] += threshold if brighter else -threshold
            fraction = (levels[1, y, column] - was) / (level - was)
            after_us = int(min(fraction, 0.9999) * STEP_US) if fraction > 0 else 0
            after_us -= after_us % resolution_us
            keys[n] = key_of(start_us + after_us, column, y, np.int64(brighter))
            n += 1
    return n
