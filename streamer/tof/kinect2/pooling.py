"""The `pooled` method: the edge-stopping filter in place of libfreenect2's bilateral one."""

import copy
import math
from functools import partial

import numpy as np

from streamer.compute.bands import in_bands
from streamer.compute.buffers import aligned_zeros
from streamer.compute.jit import kernel
from streamer.compute.lanes import LANES, lane_numbers, load_padded, spread, store, where
from streamer.compute.maths import angle_turns, log
from streamer.tof.kde_settings import KdeSettings
from streamer.tof.kinect2.sensor import HEIGHT, MAX_IR, WIDTH
from streamer.tof.phasor_filter import PhasorFilter
from streamer.tof.phasor_noise import estimate_noise

# From a search on simulated halls for the fewest missing pixels, with no more outliers than KDE
# and no fewer pixels on thin poles.
_PASSES = ((1, 6.0), (2, 8.0), (4, 14.0), (1, 22.0))
_NARROWER_BY = 2
_LOOSER_BY = 1.75
# Filtered noise agrees with itself, so consistency no longer tells it from signal. A vote weighs
# √(SNR / _FULL_VOTE_SNR) instead, which also lets a bright pole outvote the wall behind it.
_FULL_VOTE_SNR, _LEAST_SNR = 800.0, 0.45


class Pooling:
    def __init__(self) -> None:
        self._filter = PhasorFilter(_PASSES)
        self._phasors = aligned_zeros((3, 2, HEIGHT, WIDTH))
        self._noise = aligned_zeros((HEIGHT, WIDTH))

    def __call__(
        self, demodulated: np.ndarray, ir: np.ndarray, turns: np.ndarray, variance: np.ndarray
    ) -> None:
        """Fill the KDE's `turns` (3, H, W) and `variance` (H, W) from what `demodulate` wrote."""
        in_bands(partial(_to_cartesian, demodulated, ir, self._phasors), HEIGHT)
        noise = estimate_noise(self._phasors, out=self._noise)
        self._filter(self._phasors, noise, out=self._phasors)
        inputs = (self._phasors, noise.variance, noise.shares)
        in_bands(partial(_to_votes, *inputs, turns, variance), HEIGHT)


def after_pooling(settings: KdeSettings) -> KdeSettings:
    """The filter has done part of the window's work already."""
    changed = copy.copy(settings)
    changed.radius = max(1, settings.radius - _NARROWER_BY)
    changed.unwrapping_scale = settings.unwrapping_scale * _LOOSER_BY
    return changed


@kernel
def _to_cartesian(
    demodulated: np.ndarray, ir: np.ndarray, phasors: np.ndarray, start: int, stop: int
) -> None:
    for y in range(start, stop):
        for f in range(3):
            for x in range(0, WIDTH, LANES):
                size, columns = load_padded(demodulated, (y, f, 2, LANES + x)), lane_numbers() + x
                saturated = (size == 0.0) & (load_padded(ir, (y, x)) == MAX_IR)
                size = where(saturated | (columns == 0) | (columns == WIDTH - 1), math.nan, size)
                for part in range(2):
                    direction = load_padded(demodulated, (y, f, part, LANES + x))
                    store(phasors, (f, part, y, x), size * direction)


@kernel
def _to_votes(
    phasors: np.ndarray,
    noise: np.ndarray,
    shares: np.ndarray,
    turns: np.ndarray,
    variance: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for y in range(start, stop):
        for x in range(0, WIDTH, LANES):
            power = spread(0.0)
            for f in range(3):
                re, im = load_padded(phasors, (f, 0, y, x)), load_padded(phasors, (f, 1, y, x))
                store(turns, (f, y, x), where(re == re, angle_turns(re, im), 0.0))
                power += (re * re + im * im) * (1 / (3 * shares[f]))
            power /= load_padded(noise, (y, x))
            # The KDE weighs a vote by exp(-variance / 6), at its default phase_scale.
            doubt = -1.5 * log(min(max(power * _FULL_VOTE_SNR**-2, 1e-30), 1.0))
            store(variance, (y, x), where(power > _LEAST_SNR**2, doubt, math.nan))
