"""Masks of pixels that do not follow the light, and the repair of those pixels."""

import math
from itertools import product
from typing import Any

import numpy as np

from streamer.compute import separable
from streamer.compute.jit import given, inline, kernel
from streamer.compute.lanes import Lanes, load, spread, sqrt, store, where
from streamer.compute.pixels import each_column, each_item, each_layer, each_row
from streamer.compute.processors import (
    CPU,
    Array,
    Processor,
    processor_of,
)
from streamer.core.errors import UsageError
from streamer.photon.layouts import LIVE_AREA

_NEIGHBOURS = 4
_REACH = 3
_SIGMAS = 4.5
_CONTRAST = 0.15
_STEPS = tuple(
    sorted(product(range(-_REACH, _REACH + 1), repeat=2), key=lambda step: math.hypot(*step))
)
"""To the pixels that can be donors, nearest first."""


def fitted(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The mask for images of `shape`. Either may cover only a SwissSPAD2's live area."""
    if (mask.shape, shape) == ((254, 496), (256, 512)):
        whole = np.zeros(shape, bool)
        whole[LIVE_AREA] = mask
        return whole
    if (mask.shape, shape) == ((256, 512), (254, 496)):
        return mask[LIVE_AREA]
    if mask.shape != shape:
        raise UsageError(
            f"The bad-pixel mask is {mask.shape[0]}×{mask.shape[1]}, and the frames are "
            f"{shape[0]}×{shape[1]}."
        )
    return mask


class Repair:
    """Replaces each bad pixel from its four nearest good ones, on the device of `processor`."""

    def __init__(self, mask: np.ndarray, processor: Processor = CPU) -> None:
        self.shape = mask.shape
        self._processor = processor
        bad = given(np.flatnonzero(mask), np.int32)
        donors = np.empty((len(bad), _NEIGHBOURS), np.int32)
        steps = CPU.constant(_STEPS, np.int64)
        _find_donors(given(mask, np.bool_), bad, steps, donors)
        self._tables = [self._processor.given(each, np.int32) for each in (bad, donors)]

    def apply(self, images: Array, turn: int = 0) -> None:
        """Repair `images` (..., H, W) in place, with the neighbours' mean.

        Integers are rounded up or down by `turn`, such as a block's number. Over four turns that
        is unbiased, where plain rounding would darken a dim pixel.
        """
        flat = images.reshape(-1, self.shape[0] * self.shape[1])
        nudge = turn % _NEIGHBOURS if images.dtype.kind in "iu" else 0
        extent = (len(flat), 1, len(self._tables[0]))
        self._processor.launch(_repair, extent, flat, *self._tables, nudge)


def repair_once(images: Array, mask: Array) -> None:
    """`Repair(mask).apply(images)` for floats, which a GPU does with no list of the bad pixels.

    There, a pixel with no good one within three is left as it is.
    """
    processor = processor_of(mask)
    if not processor.is_gpu:
        return Repair(mask).apply(images)
    steps = processor.constant(_STEPS, np.int64)
    flat = images.reshape(-1, mask.size)
    return processor.launch(_repair_by_mask, (mask.size,), flat, mask, steps)


def outliers(total: Array) -> Array:
    """Where an image of photon counts has lone pixels far above or below their neighbours.

    A pixel is held against the fourth brightest and fourth darkest of its eight neighbours. That
    spares edges, and lines more than a pixel wide, and still finds pixels in clusters of four.
    """
    processor = processor_of(total)
    mask = processor.empty(total.shape, np.uint8)
    # A mirror would count a border pixel's neighbours twice.
    inward = 2 if min(total.shape) > 2 else 0
    padded = processor.given(separable.apply(_bordered, total, inward, inward), np.float32)
    processor.launch(_find_outliers, total.shape, padded, mask)
    return mask.view(bool)


def _bordered(image: np.ndarray, down: int, across: int | None) -> np.ndarray:
    """With a line added on each side, which repeats the one that far in."""
    padded = np.pad(image, [(1, 1), (0, 0) if across is None else (1, 1)])
    padded[0], padded[-1] = padded[1 + down], padded[-2 - down]
    if across is not None:
        padded[:, 0], padded[:, -1] = padded[:, 1 + across], padded[:, -2 - across]
    return padded


@inline
def _top_four(top: tuple[Lanes, ...], value: Lanes) -> tuple[Lanes, ...]:
    second = min(top[0], value)
    third = min(top[1], second)
    fourth = min(top[2], third)
    return max(top[0], value), max(top[1], second), max(top[2], third), max(top[3], fourth)


@kernel
def _find_outliers(padded: np.ndarray, mask: np.ndarray) -> None:
    for y in each_row(0, mask.shape[0]):
        for x in each_column(mask.shape[1]):
            bright = dark = (spread(-np.inf), spread(-np.inf), spread(-np.inf), spread(-np.inf))
            for place in (0, 1, 2, 3, 5, 6, 7, 8):
                other = load(padded, (y + place // 3, x + place % 3))
                bright, dark = _top_four(bright, other), _top_four(dark, -other)
            # The square root of a count has a deviation of one half.
            own = sqrt(load(padded, (y + 1, x + 1)) + 0.375)
            hot = own > sqrt(bright[3] * (1 + _CONTRAST) + 0.375) + _SIGMAS / 2
            dead = own < sqrt(0.375 - dark[3] * (1 - _CONTRAST)) - _SIGMAS / 2
            store(mask, (y, x), where(hot | dead, 1, 0))


@inline
def _donors_of(mask: np.ndarray, place: int, steps: np.ndarray) -> tuple[int, int, int, int]:
    """The four nearest good pixels. Fewer are repeated, and none gives -1."""
    height, width = mask.shape
    a = b = c = d = -1
    for step in range(len(steps)):
        y, x = place // width + steps[step, 0], place % width + steps[step, 1]
        if 0 <= y < height and 0 <= x < width and not mask[y, x]:
            a, b, c, d = b, c, d, y * width + x
            if a >= 0:
                return a, b, c, d
    if b >= 0:
        return b, c, d, b
    return (c, d, c, d) if c >= 0 else (d, d, d, d)


@inline
def _mean_of(images: np.ndarray, image: int, donors: Any, nudge: int) -> float:
    total = np.float64(nudge)
    for donor in range(_NEIGHBOURS):
        total += images[image, np.uint32(donors[donor])]
    return total / _NEIGHBOURS


@kernel
def _find_donors(mask: np.ndarray, bad: np.ndarray, steps: np.ndarray, donors: np.ndarray) -> None:
    for i in range(len(bad)):
        found = _donors_of(mask, bad[i], steps)
        for n in range(_NEIGHBOURS):
            # Deep in a bad patch, follow the pixel before, whose own donors then serve.
            before = donors[i - 1, n] if i and bad[i - 1] == bad[i] - 1 else max(bad[i] - 1, 0)
            donors[i, n] = found[n] if found[n] >= 0 else before


@kernel
def _repair(images: np.ndarray, bad: np.ndarray, donors: np.ndarray, nudge: int) -> None:
    for image in each_layer(len(images)):
        for i in each_item(len(bad)):
            images[image, np.uint32(bad[i])] = _mean_of(images, image, donors[i], nudge)


@kernel
def _repair_by_mask(images: np.ndarray, mask: np.ndarray, steps: np.ndarray) -> None:
    for place in each_item(mask.size):
        if mask[place // mask.shape[1], place % mask.shape[1]]:
            donors = _donors_of(mask, place, steps)
            for image in range(len(images) if donors[0] >= 0 else 0):
                images[image, place] = _mean_of(images, image, donors, 0)
