"""The learned denoiser, which corrects what the edge-stopping filter gives.

The network sees each pixel in the frame of its own filtered phasor, and in units of its noise. So
it is exactly indifferent to the scene's range and the sensor's gain, and knows of no phase wrap.
"""

from functools import partial
from pathlib import Path

import numpy as np

from streamer.compute.bands import in_bands
from streamer.compute.buffers import aligned_zeros
from streamer.compute.jit import given, inline, kernel
from streamer.compute.lanes import LANES, Lanes, lane_numbers, load, sqrt, store, where
from streamer.compute.maths import clamp, log, magnitude
from streamer.core.devices import Device
from streamer.learn.model import Model
from streamer.tof.phasor_noise import Noise

KIND = "phasor-denoiser"
FEATURES = 7
CORRECTION_SIGMAS = 0.5
"""What an output of 1 moves a phasor by."""


class LearnedDenoiser:
    def __init__(self, path: Path, device: Device = "cpu") -> None:
        self._model = Model(path, KIND, device)
        self._features = aligned_zeros((0,))

    def __call__(self, phasors: np.ndarray, filtered: np.ndarray, noise: Noise) -> np.ndarray:
        """Correct `filtered` (frequencies, 2, H, W) in place, and return it."""
        count, _, height, width = phasors.shape
        if self._features.shape != (shape := (count, FEATURES, *self._model.padded(height, width))):
            self._features = aligned_zeros(shape)
        fill_features(phasors, filtered, noise, self._features)
        (corrections,) = self._model(self._features)
        inputs = (given(corrections, np.float32), noise.variance, noise.shares)
        in_bands(partial(_correct, *inputs, filtered), height)
        return filtered


def fill_features(phasors: np.ndarray, filtered: np.ndarray, noise: Noise, out: np.ndarray) -> None:
    """`out` is (frequencies, FEATURES, H or more, W or more), and is zero where a pixel is NaN."""
    inputs = (given(each, np.float32) for each in (phasors, filtered, noise.variance, noise.shares))
    in_bands(partial(_features, *inputs, out), phasors.shape[2])


@inline
def _frame(filtered: np.ndarray, f: int, y: int, x: int) -> tuple[Lanes, Lanes, Lanes]:
    """The filtered phasor's size and direction."""
    re, im = load(filtered, (f, 0, y, x)), load(filtered, (f, 1, y, x))
    size = magnitude(re, im)
    return size, where(size > 0.0, re / size, 1.0), where(size > 0.0, im / size, 0.0)


@inline
def _seen_from(
    frame: tuple[Lanes, Lanes, Lanes], phasors: np.ndarray, f: int, y: int, x: int
) -> tuple[Lanes, Lanes]:
    """How far other phasors lie along the frame's own, and across it."""
    size, cos, sin = frame
    re, im = load(phasors, (f, 0, y, x)), load(phasors, (f, 1, y, x))
    return re * cos + im * sin - size, im * cos - re * sin


@inline
def _squeezed(step: Lanes) -> Lanes:
    """Keeps the slight steps that a filter leaves, and a true edge, in one range."""
    return where(step == step, clamp(3.0 * step / sqrt(1.0 + 6.0 * abs(step)), -4.0, 4.0), 0.0)


@kernel
def _features(
    phasors: np.ndarray,
    filtered: np.ndarray,
    variance: np.ndarray,
    shares: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    count, _, height, width = phasors.shape
    for f in range(count):
        for y in range(start, stop):
            for x in range(0, width, LANES):
                frame, own = _frame(filtered, f, y, x), load(variance, (y, x))
                known, per_sigma = own > 0.0, 1.0 / sqrt(own * shares[f])
                raw = _seen_from(frame, phasors, f, y, x)
                below = _seen_from(frame, filtered, f, min(y + 1, height - 1), x)
                beside = _seen_from(frame, filtered, f, y, min(x + 1, width - 1))
                inside = known & (lane_numbers() + x < width - 1)
                for part in range(2):
                    residual = clamp(raw[part] * per_sigma, -8.0, 8.0)
                    store(out, (f, part, y, x), where(known, residual, 0.0))
                    step = _squeezed(below[part] * per_sigma)
                    store(out, (f, 2 + part, y, x), where(known, step, 0.0))
                    step = _squeezed(beside[part] * per_sigma)
                    store(out, (f, 4 + part, y, x), where(inside, step, 0.0))
                level = log(clamp(frame[0] * per_sigma, 0.0, 300.0) + 0.3)
                store(out, (f, 6, y, x), where(known, level - 1.0, 0.0))


@kernel
def _correct(
    corrections: np.ndarray,
    variance: np.ndarray,
    shares: np.ndarray,
    filtered: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for f in range(len(filtered)):
        for y in range(start, stop):
            for x in range(0, filtered.shape[3], LANES):
                size, cos, sin = _frame(filtered, f, y, x)
                scale = CORRECTION_SIGMAS * sqrt(load(variance, (y, x)) * shares[f])
                along = size + scale * load(corrections, (f, 0, y, x))
                across = scale * load(corrections, (f, 1, y, x))
                store(filtered, (f, 0, y, x), along * cos - across * sin)
                store(filtered, (f, 1, y, x), along * sin + across * cos)
