"""A bank of velocity-tuned filters, applied at the centre of a window of blocks."""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from streamer.compute.bands import in_bands, thread_count
from streamer.compute.buffers import aligned_zeros
from streamer.core.errors import UsageError
from streamer.photon.log_gabor import SCALE_RATIO, SpatialFilters, log_gabor, temporal_taps
from streamer.photon.preparation import binned, noise_of, repair_outliers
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

    parts: np.ndarray
    """(scales, padded H, 2 × padded W), as `SpatialFilters` gives them."""
    margin: int
    noise: np.ndarray
    """(H, W). Times `gains`, the deviation of the noise in each part of a response."""
    gains: np.ndarray


class FilterBank:
    """The filters for windows of one shape. The result is delayed by half the window.

    They are separable, so time is filtered first, and only at the one instant. A bank that is
    coarse enough works on binned pixels, and its responses have `shape`.
    """

    def __init__(
        self, window_shape: tuple[int, ...], wavelength: float, settings: BankSettings
    ) -> None:
        length, height, width = window_shape
        self.binning = 2 if wavelength >= 2 * _FINEST_BINNED_WAVELENGTH else 1
        self.shape = (-(-height // self.binning), -(-width // self.binning))
        wavelengths = [wavelength * SCALE_RATIO**scale for scale in range(settings.scales)]
        count = settings.orientations
        # A speed of -v at one angle is the conjugate of +v at the opposite one.
        angles_rad = np.arange(2 * count) * np.pi / count
        in_binned = [each / self.binning for each in wavelengths]
        margin = min(16, math.ceil(in_binned[-1]))
        self._spatial = SpatialFilters(self.shape, in_binned, angles_rad, np.pi / count, margin)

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
        self._rows: dict[tuple[float, int], tuple[int, int | None]] = {}
        for key, taps in self._taps.items():
            self._rows[key] = (len(rows), len(rows) + 1 if key[0] else None)
            rows += [taps.real, taps.imag] if key[0] else [taps.real]
        self._weights = np.array(rows)
        self._sums = aligned_zeros((len(rows), height, width))
        self._spectra = dict(zip(self._taps, self._spatial.buffer(len(self._taps)), strict=True))
        self._scratch = [self._spatial.buffer(settings.scales) for _ in range(thread_count())]

    def apply(
        self, window: np.ndarray, block: int, use: Callable[[int, Responses], None], repair: bool
    ) -> None:
        """Call `use` with each direction's index and responses, from several threads at once."""
        sums = weighted_sums(window, self._weights, self._sums)
        if repair:
            repair_outliers(sums, total=sums[0])
        mean = binned(sums[1], self.binning)
        noise = noise_of(mean, block, _NOISE_BLUR / self.binning, len(window)) / self.binning
        keys = list(self._taps)

        def transform(start: int, stop: int) -> None:
            for key in keys[start:stop]:
                real, imaginary = self._rows[key]
                second = None if imaginary is None else binned(sums[imaginary], self.binning)
                self._spatial.transform(
                    binned(sums[real], self.binning), second, self._spectra[key]
                )

        def respond(start: int, stop: int) -> None:
            parts = self._scratch.pop()
            try:
                for index in range(start, stop):
                    use(index, self._respond(index, parts, noise))
            finally:
                self._scratch.append(parts)

        in_bands(transform, len(keys), bands_per_thread=2)
        in_bands(respond, len(self.directions), bands_per_thread=len(self.directions))

    def _respond(self, index: int, parts: np.ndarray, noise: np.ndarray) -> Responses:
        (angle, speed), scales = self._angles[index], self.directions[index].scales
        for place, scale in enumerate(scales):
            self._spatial.respond(self._spectra[speed, scale], scale, angle, parts[place])
        return Responses(parts[: len(scales)], self._spatial.margin, noise, self.gains[index])

    def _gains(self, angle: int, speed: float, scales: tuple[int, ...]) -> np.ndarray:
        in_time = [np.sum(np.abs(self._taps[speed, scale]) ** 2) for scale in scales]
        energy = self._spatial.energy[list(scales), angle] * in_time
        return np.maximum(np.sqrt(energy / 2), 1e-6).astype(np.float32)

    def at_full_size(self, image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """An image of `self.shape`, on the window's own pixels."""
        if self.binning == 1:
            return image
        larger = cv2.resize(image, None, fx=self.binning, fy=self.binning)
        return np.ascontiguousarray(larger[: shape[0], : shape[1]])


def _temporal_gains(length: int, speed: float, frequency: float, speeds: list[float]) -> np.ndarray:
    cycles_per_block = np.fft.fftfreq(length)
    if speed:
        return log_gabor(cycles_per_block / (-speed * frequency))
    slowest = min((each for each in speeds if each), default=1 / 3)
    return np.exp(-(cycles_per_block**2) / (2 * (frequency * slowest / 2) ** 2))
