"""An edge-stopping à-trous filter on phasors, whose reach follows their noise.

It works on I and Q, so a phase wrap is no edge to it. Each pass averages a pixel with those of
eight neighbours that could be the same surface, and tracks the variance that is left.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from streamer.compute.bands import in_bands
from streamer.compute.buffers import aligned_zeros
from streamer.compute.jit import given, inline, kernel
from streamer.compute.lanes import LANES, Lanes, load, load_padded, spread, sqrt, store, where
from streamer.tof.phasor_noise import Noise

Passes = Sequence[tuple[int, float]]
"""Each pass's step in pixels, and the squared distance, in variances, at which a weight ends."""

# These and the constants below come from a search for the least depth error on real scenes with
# simulated shot noise, at 7 and 20 dB. The last pass removes the pattern that the wide ones leave.
PASSES: Passes = ((1, 15.0), (2, 11.0), (4, 28.0), (8, 44.0), (1, 140.0))
_CORNER_WEIGHT = 0.75
# Well above the noise, a change of amplitude alone is texture, and counts for this much less.
_TEXTURE_DISCOUNT, _TEXTURE_FROM_VARIANCES = 0.92, 100.0
# Opposite neighbours that differ by opposite amounts lie on a slope, and their mean is no bias.
_PER_CURVATURE, _PER_SLOPE = 0.08, 0.27

_MARGIN = LANES
# Stands for a missing pixel, in units of the noise. No weight reaches it, and unlike NaN it
# vanishes when multiplied by zero.
_FAR = 1e12
_NEIGHBOURS = ((0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, -1), (1, -1), (-1, 1))


class PhasorFilter:
    """Holds the working memory for one image size."""

    def __init__(self, passes: Passes = PASSES) -> None:
        self._passes = passes
        self._shape: tuple[int, ...] = ()

    def __call__(
        self, phasors: np.ndarray, noise: Noise, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Filter float32 (frequencies, 2, H, W), jointly. NaN stays, and does not spread."""
        frequencies, _, height, _ = phasors.shape
        if self._shape != phasors.shape:
            self._allocate(phasors.shape)
        out = np.empty(phasors.shape, np.float32) if out is None else out
        phasors, variance = given(phasors, np.float32), given(noise.variance, np.float32)
        # In these units the frequencies are equally noisy, and nothing nears float32's limits.
        unit = noise.typical
        sigmas = tuple(math.sqrt(unit * share) for share in noise.shares.tolist())
        source, target = self._buffers
        in_bands(partial(_enter, phasors, variance, unit, sigmas, source), height)
        for step, reach in self._passes:
            # The noise's share of a distance grows with the frequencies, and its spread less so.
            per_reach = 1 / (reach * frequencies**0.7)
            in_bands(partial(_pass, source, target, sigmas, step, per_reach), height)
            source, target = target, source
        in_bands(partial(_leave, source, sigmas, out), height)
        return out

    def _allocate(self, shape: tuple[int, ...]) -> None:
        frequencies, _, height, width = self._shape = shape
        padded = (height + 2 * _MARGIN, 2 * frequencies + 1, -(-width // LANES) * LANES + 2 * LANES)
        self._buffers = aligned_zeros((2, *padded))
        self._buffers[:, :, :-1], self._buffers[:, :, -1] = _FAR, 1.0


@kernel
def _enter(
    phasors: np.ndarray,
    variance: np.ndarray,
    unit: float,
    sigmas: tuple[float, ...],
    work: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """`work` is (rows, planes, columns): I and Q of each frequency, then their variance."""
    for y in range(start, stop):
        row = _MARGIN + y
        for x in range(0, variance.shape[1], LANES):
            own = load(variance, (y, x)) * (1 / unit)
            known = own > 0.0
            store(work, (row, 2 * len(sigmas), LANES + x), where(known, max(own, 1e-6), 1.0))
            for plane in range(2 * len(sigmas)):
                value = load(phasors, (plane // 2, plane % 2, y, x)) * (1 / sigmas[plane // 2])
                store(work, (row, plane, LANES + x), where(known, value, _FAR))


@kernel
def _leave(
    work: np.ndarray, sigmas: tuple[float, ...], out: np.ndarray, start: int, stop: int
) -> None:
    for y in range(start, stop):
        for plane in range(2 * len(sigmas)):
            for x in range(0, out.shape[3], LANES):
                value = load_padded(work, (_MARGIN + y, plane, LANES + x))
                value = where(value < _FAR / 2, value * sigmas[plane // 2], math.nan)
                store(out, (plane // 2, plane % 2, y, x), value)


@inline
def _distance(re: Lanes, im: Lanes, along: Lanes) -> Lanes:
    return re * re + im * im - along * along


@inline
def _weights(
    work: np.ndarray, frequencies: int, y: int, x: int, dy: int, dx: int, per_reach: float
) -> tuple[Lanes, Lanes]:
    """Those of two opposite neighbours."""
    last = 2 * frequencies
    variance = load_padded(work, (y, last, x))
    ahead = behind = curvature = spread(0.0)
    for f in range(frequencies):
        re, im = load_padded(work, (y, 2 * f, x)), load_padded(work, (y, 2 * f + 1, x))
        scale = sqrt(_TEXTURE_DISCOUNT / (re * re + im * im + _TEXTURE_FROM_VARIANCES * variance))
        cos, sin = re * scale, im * scale
        re_a = load_padded(work, (y + dy, 2 * f, x + dx)) - re
        im_a = load_padded(work, (y + dy, 2 * f + 1, x + dx)) - im
        re_b = load_padded(work, (y - dy, 2 * f, x - dx)) - re
        im_b = load_padded(work, (y - dy, 2 * f + 1, x - dx)) - im
        along_a, along_b = re_a * cos + im_a * sin, re_b * cos + im_b * sin
        ahead += _distance(re_a, im_a, along_a)
        behind += _distance(re_b, im_b, along_b)
        curvature += _distance(re_a + re_b, im_a + im_b, along_a + along_b)
    ahead /= variance + load_padded(work, (y + dy, last, x + dx))
    behind /= variance + load_padded(work, (y - dy, last, x - dx))
    as_pair = curvature * (_PER_CURVATURE / variance) + (ahead + behind) * _PER_SLOPE
    a = max(1.0 - min(ahead, as_pair) * per_reach, 0.0)
    b = max(1.0 - min(behind, as_pair) * per_reach, 0.0)
    spatial = _CORNER_WEIGHT if dy * dx else 1.0
    return a * a * spatial, b * b * spatial


@inline
def _weighted(
    work: np.ndarray, plane: int, y: int, x: int, step: int, weights: tuple[Lanes, ...], power: int
) -> Lanes:
    total = load_padded(work, (y, plane, x))
    for index in range(len(weights)):
        dy, dx = _NEIGHBOURS[index]
        weight = weights[index] if power == 1 else weights[index] * weights[index]
        total += weight * load_padded(work, (y + dy * step, plane, x + dx * step))
    return total


@kernel
def _pass(
    source: np.ndarray,
    target: np.ndarray,
    sigmas: tuple[float, ...],
    step: int,
    per_reach: float,
    start: int,
    stop: int,
) -> None:
    count = len(sigmas)  # A tuple's length is a constant, so loops over it unroll.
    for y in range(_MARGIN + start, _MARGIN + stop):
        for x in range(LANES, source.shape[2] - LANES, LANES):
            weights = (
                *_weights(source, count, y, x, 0, step, per_reach),
                *_weights(source, count, y, x, step, 0, per_reach),
                *_weights(source, count, y, x, step, step, per_reach),
                *_weights(source, count, y, x, step, -step, per_reach),
            )
            total = spread(1.0)
            for index in range(len(weights)):
                total += weights[index]
            scale = 1.0 / total
            for plane in range(2 * count):
                store(
                    target, (y, plane, x), _weighted(source, plane, y, x, step, weights, 1) * scale
                )
            variance = _weighted(source, 2 * count, y, x, step, weights, 2)
            store(target, (y, 2 * count, x), variance * scale * scale)
