"""A bank of velocity-tuned filters, applied at the centre of a window of blocks."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamer.compute.bands import thread_count
from streamer.compute.processors import (
    CPU,
    Array,
    Processor,
)
from streamer.compute.separable import binned
from streamer.core.errors import UsageError
from streamer.photon.log_gabor import SCALE_RATIO, SpatialFilters, log_gabor, temporal_taps
from streamer.photon.preparation import noise_of, repair_outliers
from streamer.photon.settings import BankSettings
from streamer.photon.temporal import weighted_sums

_ALIASED = 1 / 3
"""Cycles per block. Above this, a binary pixel's harmonics fold back onto the signal."""
_NOISE_BLUR = 10.0
"""The deviation, in pixels and in blocks, of the blur from which the noise is estimated."""
_FINEST_BINNED_WAVELENGTH = 4


class Direction(NamedTuple):
    angle_rad: float
    speed: float
    """Pixels per block along that angle."""
    scales: tuple[int, ...]
    """Those that are not aliased at this speed."""


class Responses(NamedTuple):
    """One direction's responses, which are valid only during the call that is given them."""

    parts: Array
    """(scales, padded H, 2 × padded W), as `SpatialFilters` gives them."""
    margin: int
    noise: Array
    """(H, W). Times `gains`, the deviation of the noise in each part of a response."""
    gains: Array


class FilterBank:
    """The filters for windows of one shape. The result is delayed by half the window.

    They are separable, so time is filtered first, and only at the one instant. A bank that is
    coarse enough works on binned pixels, and its responses have `shape`.
    """

    def __init__(
        self,
        window_shape: tuple[int, ...],
        wavelength: float,
        settings: BankSettings,
        processor: Processor = CPU,
    ) -> None:
        self.processor = processor
        length, height, width = window_shape
        self.binning = 2 if wavelength >= 2 * _FINEST_BINNED_WAVELENGTH else 1
        self.shape = (-(-height // self.binning), -(-width // self.binning))
        wavelengths = [wavelength * SCALE_RATIO**scale for scale in range(settings.scales)]
        count = settings.orientations
        # A speed of -v at one angle is the conjugate of +v at the opposite one.
        angles_rad = np.arange(2 * count) * np.pi / count
        in_binned = [each / self.binning for each in wavelengths]
        margin = min(16, math.ceil(in_binned[-1]))
        self._spatial = SpatialFilters(
            self.shape, in_binned, angles_rad, np.pi / count, margin, processor
        )

        speeds = sorted({abs(each) for each in settings.velocities})
        self._taps = {
            (speed, scale): temporal_taps(_temporal_gains(length, speed, 1 / each, speeds))
            for speed in speeds
            for scale, each in enumerate(wavelengths)
            if speed / each <= _ALIASED
        }
        self._angles = [
            (angle, speed) for speed in speeds for angle in range(2 * count if speed else count)
        ]
        self.directions = [
            Direction(angles_rad[angle], speed, tuple(s for v, s in self._taps if v == speed))
            for angle, speed in self._angles
        ]
        if not all(direction.scales for direction in self.directions):
            raise UsageError(
                f"A speed of {speeds[-1]} is aliased at every scale. Raise `wavelength`."
            )
        self.gains = [
            self._gains(*pair, direction.scales)
            for pair, direction in zip(self._angles, self.directions, strict=True)
        ]
        centred = np.arange(length) - (length - 1) / 2
        blur = np.exp(-(centred**2) / (2 * _NOISE_BLUR**2))
        rows = [np.ones(length), blur / blur.sum()]
        parts = []
        for (speed, _), taps in self._taps.items():
            parts.append((len(rows), len(rows) + 1 if speed else -1))
            rows += [taps.real, taps.imag] if speed else [taps.real]
        self._parts = tuple(parts)
        self._weights = processor.given(np.array(rows), np.float32)
        self._given_gains = [processor.given(each, np.float32) for each in self.gains]
        self._picks = [
            [(list(self._taps).index((speed, scale)), scale, angle) for scale in direction.scales]
            for (angle, speed), direction in zip(self._angles, self.directions, strict=True)
        ]
        self._sums = processor.zeros((len(rows), height, width))
        self._spectra = self._spatial.buffer(len(parts))
        # Each thread of the CPU takes one direction at a time, and a GPU takes them all at once.
        at_once = [len(self.directions)] if processor.is_gpu else [1] * thread_count()
        self._scratch = [self._spatial.buffer(each * settings.scales) for each in at_once]

    def apply(
        self, window: Array, block: int, use: Callable[[int, Responses], None], repair: bool
    ) -> None:
        """Call `use` with each direction's index and responses, from several threads at once."""
        sums = weighted_sums(window, self._weights, self._sums)
        if repair:
            repair_outliers(sums, total=sums[0])
        mean = binned(sums[1], self.binning)
        noise = noise_of(mean, block, _NOISE_BLUR / self.binning, len(window)) / self.binning

        def transform(start: int, stop: int) -> None:
            band = slice(start, stop)
            self._spatial.transform(sums, self._parts[band], self._spectra[band], self.binning)

        def respond(start: int, stop: int) -> None:
            picks = tuple(itertools.chain(*self._picks[start:stop]))
            scratch, first = self._scratch.pop(), 0
            try:
                self._spatial.respond(self._spectra, picks, scratch[: len(picks)])
                for index in range(start, stop):
                    parts = scratch[first : (first := first + len(self._picks[index]))]
                    gains = self._given_gains[index]
                    use(index, Responses(parts, self._spatial.margin, noise, gains))
            finally:
                self._scratch.append(scratch)

        count = len(self.directions)
        self.processor.in_bands(transform, len(self._parts), bands_per_thread=2)
        self.processor.in_bands(respond, count, bands_per_thread=count)

    def _gains(self, angle: int, speed: float, scales: tuple[int, ...]) -> np.ndarray:
        in_time = [np.sum(np.abs(self._taps[speed, scale]) ** 2) for scale in scales]
        energy = self._spatial.energy[list(scales), angle] * in_time
        return np.maximum(np.sqrt(energy / 2), 1e-6).astype(np.float32)


def _temporal_gains(length: int, speed: float, frequency: float, speeds: list[float]) -> np.ndarray:
    cycles_per_block = np.fft.fftfreq(length)
    if speed:
        return log_gabor(cycles_per_block / (-speed * frequency))
    slowest = min((each for each in speeds if each), default=1 / 3)
    return np.exp(-(cycles_per_block**2) / (2 * (frequency * slowest / 2) ** 2))
