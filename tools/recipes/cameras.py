"""Cameras that look at those scenes, with flaws drawn at random."""

from typing import NamedTuple

import cv2
import numba
import numpy as np

from streamer.events.columns import checked

DURATION_US = 100_000


@numba.njit(cache=True)
def _binomial(planes, chances, uniform, counts):
    """By inversion, which for a few planes is far quicker than numpy's."""
    for index in range(len(counts)):
        p = min(chances[index], 0.9999)
        count, mass = 0, (1 - p) ** planes
        left = uniform[index] - mass
        while left > 0 and count < planes:
            mass *= (planes - count) / (count + 1) * p / (1 - p)
            count, left = count + 1, left - mass
        counts[index] = count


def photon_counts(random, fluxes, planes):
    """uint8 or uint16 like `fluxes`: how many of `planes` bit planes caught a photon."""
    chances = -np.expm1(-fluxes)
    if planes > 31:
        return random.binomial(planes, chances).astype(np.min_scalar_type(planes))
    counts = np.empty(fluxes.shape, np.uint8)
    _binomial(planes, chances.ravel(), random.random(fluxes.size, np.float32), counts.ravel())
    return counts


def with_bad_pixels(random, fluxes, share):
    shape = fluxes.shape[1:]
    hot = np.exp(random.uniform(np.log(0.02), np.log(3), shape)) * (random.random(shape) < share)
    return fluxes * (random.random(shape) >= share / 8) + np.float32(hot)


@numba.njit(cache=True)
def _fire(levels, thresholds, lags, start, refractory, events):
    steps, height, width = levels.shape
    seen, base, ready, count = levels[0].copy(), levels[0] + start, np.zeros((height, width)), 0
    for step in range(1, steps):
        for y in range(height):
            for x in range(width):
                was = seen[y, x]
                now = seen[y, x] = was + (levels[step, y, x] - was) * lags[step, y, x]
                while count < len(events):
                    up = int(now > base[y, x])
                    crossing = base[y, x] + (2 * up - 1) * thresholds[up, y, x]
                    if (now - crossing) * (2 * up - 1) < 0:
                        break
                    when = step - 1 + min(max((crossing - was) / (now - was + 1e-12), 0), 1)
                    base[y, x] = crossing
                    if when >= ready[y, x]:  # Otherwise it is lost, while the pixel resets.
                        events[count, 0] = when * DURATION_US / (steps - 1)
                        events[count, 1], events[count, 2], events[count, 3] = x, y, up
                        ready[y, x], count = when + refractory, count + 1
    return count


class EventFlaws(NamedTuple):
    threshold: float = 0.25
    imbalance: float = 0.0
    mismatch: float = 0.1
    dark: float = 0.02
    lag: float = 0.0
    """A white pixel's time constant, as a share of the clip. Dark pixels are slower."""
    refractory: float = 0.0
    noise_per_pixel: float = 0.02
    hot_share: float = 0.0

    @classmethod
    def drawn(cls, random):
        def sometimes(odds, low, high):
            return (random.random() < odds) * low * (high / low) ** random.random()

        return cls(
            sometimes(1, 0.1, 0.6), random.normal(0, 0.12), sometimes(0.9, 0.03, 0.25),
            sometimes(1, 0.003, 0.15), sometimes(0.6, 0.001, 0.015), sometimes(0.5, 0.002, 0.04),
            sometimes(0.85, 0.002, 0.5), sometimes(0.3, 1e-4, 2e-3),
        )  # fmt: skip


def events_of(random, light, flaws):
    """From `light` (steps, H, W), which spans DURATION_US."""
    steps, height, width = light.shape
    spread = np.exp(random.normal(0, flaws.mismatch, (2, height, width)))
    thresholds = flaws.threshold * spread * np.exp([[[-flaws.imbalance]], [[flaws.imbalance]]])
    slowness = np.float32(flaws.lag * steps * 1.1) / (light + np.float32(0.1))
    start = (
        random.uniform(-0.9, 0.9, (height, width))
        * thresholds.min(axis=0)
        * (random.random() < 0.8)
    )
    found = np.empty((60 * height * width, 4), np.int32)
    levels = np.log(light + np.float32(flaws.dark))
    count = _fire(levels, thresholds, 1 / (1 + slowness), start, flaws.refractory * steps, found)
    limits = (DURATION_US, width, height, 2)
    noise = random.integers(limits, size=(int(flaws.noise_per_pixel * height * width), 4))
    hot = random.integers(limits, size=(int(flaws.hot_share * height * width), 4)).repeat(12, 0)
    hot[:, 0] = random.integers(DURATION_US, size=len(hot))
    return checked(*np.concatenate([found[:count], noise, hot]).T)


class FrameCamera:
    def __init__(self, random, shape, flawless=False):
        flawed = (random.random(5) < (0.6, 0.35, 0.3, 0.3, 0.3)) & (not flawless)
        self._random = random
        self._noise = flawed[0] * 0.002 * 12 ** random.random()
        self._gamma = 1 / random.uniform(1.2, 2.4) if flawed[1] else 1.0
        self._pattern = random.normal(0, 0.012 * random.random(), (2, *shape)) * flawed[2]
        self._shift = np.column_stack([np.eye(2), random.normal(0, 0.5, 2) * flawed[3]])
        self._gain = 2 ** random.uniform(0, 1.2) if flawed[4] else 1.0

    def ideal(self, light):
        """With everything but the noise that changes from frame to frame."""
        moved = cv2.warpAffine(
            light, self._shift, light.shape[::-1], borderMode=cv2.BORDER_REPLICATE
        )
        coded = (self._gain * moved.clip(0)) ** self._gamma
        return np.float32(coded * (1 + self._pattern[0]) + self._pattern[1] / 2).clip(0, 1)

    def noisy(self, ideal):
        sigma = self._noise * np.sqrt(0.5 + ideal) * (ideal < 1)
        noisy = ideal + sigma * self._random.standard_normal(ideal.shape, np.float32)
        return np.float32(np.rint(255 * noisy.clip(0, 1)) / 255)
