"""Masks of pixels that do not follow the light, and the repair of those pixels."""

import numpy as np

from streamer.compute.jit import given, inline, kernel
from streamer.compute.lanes import LANES, Lanes, load, spread, sqrt, store, where
from streamer.core.errors import UsageError
from streamer.photon.layouts import LIVE_AREA

_NEIGHBOURS = 4
_REACH = 3
_SIGMAS = 4.5
_CONTRAST = 0.15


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
    """Replaces each bad pixel from its four nearest good ones."""

    def __init__(self, mask: np.ndarray) -> None:
        self.shape = mask.shape
        self._bad = given(np.flatnonzero(mask), np.int32)
        steps = np.mgrid[-_REACH : _REACH + 1, -_REACH : _REACH + 1].reshape(2, -1).T
        steps = steps[np.argsort((steps**2).sum(axis=1), kind="stable")]
        donors = np.empty((len(self._bad), _NEIGHBOURS), np.int32)
        _find_donors(given(mask, np.bool_), self._bad, given(steps, np.int64), donors)
        self._donors = given(donors, np.int32)

    def apply(self, images: np.ndarray, turn: int = 0) -> None:
        """Repair `images` (..., H, W) in place, with the neighbours' mean.

        Integers are rounded up or down by `turn`, such as a block's number. Over four turns that
        is unbiased, where plain rounding would darken a dim pixel.
        """
        flat = images.reshape(-1, self.shape[0] * self.shape[1])
        nudge = turn % _NEIGHBOURS if images.dtype.kind in "iu" else 0
        _repair(flat, self._bad, self._donors, nudge)


def outliers(total: np.ndarray) -> np.ndarray:
    """Where an image of photon counts has lone pixels far above or below their neighbours.

    A pixel is held against the fourth brightest and fourth darkest of its eight neighbours. That
    spares edges, and lines more than a pixel wide, and still finds pixels in clusters of four.
    """
    mask = np.empty(total.shape, np.uint8)
    padded = np.pad(total, 1, mode="edge")
    if min(total.shape) > 2:  # A mirror would count a border pixel's neighbours twice.
        padded[0], padded[-1] = padded[3], padded[-4]
        padded[:, 0], padded[:, -1] = padded[:, 3], padded[:, -4]
    _find_outliers(given(padded, np.float32), mask)
    return mask.view(bool)


@inline
def _top_four(top: tuple[Lanes, ...], value: Lanes) -> tuple[Lanes, ...]:
    second = min(top[0], value)
    third = min(top[1], second)
    fourth = min(top[2], third)
    return max(top[0], value), max(top[1], second), max(top[2], third), max(top[3], fourth)


@kernel
def _find_outliers(padded: np.ndarray, mask: np.ndarray) -> None:
    for y in range(mask.shape[0]):
        for x in range(0, mask.shape[1], LANES):
            bright = dark = (spread(-np.inf), spread(-np.inf), spread(-np.inf), spread(-np.inf))
            for place in (0, 1, 2, 3, 5, 6, 7, 8):
                other = load(padded, (y + place // 3, x + place % 3))
                bright, dark = _top_four(bright, other), _top_four(dark, -other)
            # The square root of a count has a deviation of one half.
            own = sqrt(load(padded, (y + 1, x + 1)) + 0.375)
            hot = own > sqrt(bright[3] * (1 + _CONTRAST) + 0.375) + _SIGMAS / 2
            dead = own < sqrt(0.375 - dark[3] * (1 - _CONTRAST)) - _SIGMAS / 2
            store(mask, (y, x), where(hot | dead, 1, 0))


@kernel
def _find_donors(mask: np.ndarray, bad: np.ndarray, steps: np.ndarray, donors: np.ndarray) -> None:
    height, width = mask.shape
    for i in range(len(bad)):
        found = 0
        for step in range(len(steps)):
            y, x = bad[i] // width + steps[step, 0], bad[i] % width + steps[step, 1]
            if 0 <= y < height and 0 <= x < width and not mask[y, x]:
                donors[i, found] = y * width + x
                found += 1
                if found == _NEIGHBOURS:
                    break
        for rest in range(found, _NEIGHBOURS):  # Deep in a bad patch, follow the pixel before.
            donors[i, rest] = donors[i, rest % found] if found else max(bad[i] - 1, 0)


@kernel
def _repair(images: np.ndarray, bad: np.ndarray, donors: np.ndarray, nudge: int) -> None:
    for image in range(len(images)):
        for i in range(len(bad)):
            total = np.float64(nudge)
            for donor in range(_NEIGHBOURS):
                total += images[image, np.uint32(donors[i, donor])]
            images[image, np.uint32(bad[i])] = total / _NEIGHBOURS
