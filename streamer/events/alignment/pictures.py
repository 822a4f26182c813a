"""Pictures from events and from frames, alike enough to find the same points in both."""

import math
from typing import Generic, TypeVar

import cv2
import numpy as np

from streamer.compute.jit import given, kernel
from streamer.events.alignment.warps import demosaiced
from streamer.events.frames import Synced

T = TypeVar("T")

_INTERVAL_US = 200_000
_MEMORY_US = 1_000_000
"""Events give only changes, so the unknown first picture and any noise fade over this time."""


class Reconstruction(Generic[T]):
    """Integrates events into log brightness at mid-exposure, in thresholds, less its recent mean.

    A pixel is taken to be halfway between the levels of its last event and its next. The last
    alone would make moving texture lag by about a pixel. So each picture is held until the next.
    """

    def __init__(self, width: int, height: int) -> None:
        self._sums = np.zeros((height, width), np.float32)
        self._next_sign = np.zeros((height, width), np.float32)
        self._previous_us: int | None = None
        self._first_us = self._due_us = 0
        self._rest: tuple[np.ndarray, ...] = ()
        self._held: tuple[np.ndarray, T] | None = None

    def add(self, synced: Synced, partner: T) -> tuple[np.ndarray, T] | None:
        """A few times a second, a float32 (H, W) picture, with the `partner` of its instant."""
        now_us = middle_us(synced)
        if self._previous_us is None:
            self._first_us, self._due_us = now_us, now_us + 2 * _INTERVAL_US
        else:
            self._sums *= kept_share(now_us - self._previous_us)
            _integrate(*self._rest, self._sums, self._next_sign)
        self._previous_us = now_us
        split = max(synced.first_during, int(np.searchsorted(synced.t, now_us)))
        columns = given(synced.x, np.uint16), given(synced.y, np.uint16), given(synced.p, np.uint8)
        if self._rest:  # Changes count from the first frame on, as those of the frames do.
            _integrate(*(each[:split] for each in columns), self._sums, self._next_sign)
        self._rest = tuple(each[split:] for each in columns)
        if now_us < self._due_us or synced.inferred:
            return None
        if self._held is None:  # The levels that the sums started from are known only now.
            self._sums -= 0.5 * kept_share(now_us - self._first_us) * self._next_sign
        done = self._held and (self._held[0] + 0.5 * self._next_sign, self._held[1])
        self._held, self._due_us = (self._sums.copy(), partner), now_us + _INTERVAL_US
        self._next_sign[:] = 0
        return done


def middle_us(synced: Synced) -> int:
    return int(synced.exposure_us.sum()) // 2


def kept_share(elapsed_us: int) -> float:
    return math.exp(-abs(elapsed_us) / _MEMORY_US)


@kernel
def _integrate(
    x: np.ndarray, y: np.ndarray, p: np.ndarray, sums: np.ndarray, first_sign: np.ndarray
) -> None:
    for i in range(len(x)):
        if y[i] < sums.shape[0] and x[i] < sums.shape[1]:
            sign = 1.0 if p[i] else -1.0
            sums[y[i], x[i]] += sign
            first_sign[y[i], x[i]] = first_sign[y[i], x[i]] or sign


def log_brightness(synced: Synced) -> np.ndarray:
    """The frame as float32 (H, W), on the scale that an event camera responds to."""
    image = demosaiced(synced.image, synced.bayer) if synced.bayer else synced.image
    grey: np.ndarray = image.astype(np.float32)
    if grey.ndim == 3:
        grey = cv2.cvtColor(grey, cv2.COLOR_RGB2GRAY) if grey.shape[2] >= 3 else grey[..., 0]
    return np.log(np.maximum(grey, 0) + np.float32(0.02 * max(grey.mean(), 1e-9)))


def stretched(picture: np.ndarray, blur_pixels: float) -> np.ndarray:
    """uint8, blurred, and scaled so that a few hot pixels do not set the range."""
    blurred = cv2.GaussianBlur(picture, (0, 0), blur_pixels)
    low, high = np.percentile(blurred[::3, ::3], [0.3, 99.7])
    return np.clip((blurred - low) * (255 / max(high - low, 1e-6)), 0, 255).astype(np.uint8)
