"""Log-Gabor filters in space and in time, as in Gupta and Gupta, ICCV 2023."""

import math

import cv2
import numpy as np

from streamer.compute.buffers import aligned_zeros
from streamer.compute.jit import given, inline, kernel
from streamer.compute.lanes import LANES, Lanes, load, store, unzip
from streamer.compute.maths import exp

SCALE_RATIO = 2.1
_BANDWIDTH = 0.55
_CUTOFF, _CUTOFF_POWER = 0.45, 30


def log_gabor(ratio: np.ndarray) -> np.ndarray:
    """The gain at `ratio` times the tuned frequency. It is zero for negative ones."""
    logarithm = np.log(np.maximum(ratio, 1e-12))
    return np.exp(-(logarithm**2) / (2 * math.log(_BANDWIDTH) ** 2)) * (ratio > 0)


def temporal_taps(gains: np.ndarray) -> np.ndarray:
    """Weights that give, at a window's centre, the filter with `gains` at its FFT frequencies."""
    length = len(gains)
    from_centre = (length - 1) / 2 - np.arange(length)
    return np.exp(2j * np.pi * np.outer(from_centre, np.fft.fftfreq(length))) @ gains / length


@inline
def weight_of(z: Lanes, least: float) -> Lanes:
    """How far to trust a response of `z` noise deviations."""
    return 1.0 - exp(-max(z - least, 0.0))


@inline
def complex_at(response: np.ndarray, index: tuple[int, ...], x: int) -> tuple[Lanes, Lanes]:
    """Sixteen numbers from `response[*index]`, a row of real and imaginary parts in turn."""
    return unzip(load(response, (*index, 2 * x)), load(response, (*index, 2 * x + LANES)))


class SpatialFilters:
    """One-sided filters for images of one size, applied by FFT.

    Images are mirrored at their borders, by `margin` pixels or more. A response has that padded
    shape, with pixel (0, 0) at (margin, margin), and its real and imaginary parts interleaved.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        wavelengths: list[float],
        angles_rad: np.ndarray,
        spread_rad: float,
        margin: int,
    ) -> None:
        self.shape, self.margin = shape, margin
        # The spare columns let a kernel read a whole vector at the last pixel.
        self.padded = (
            _fast_length(shape[0] + 2 * margin),
            _fast_length(shape[1] + margin + max(margin, LANES)),
        )
        fy, fx = np.meshgrid(*map(np.fft.fftfreq, self.padded), indexing="ij", sparse=True)
        radius, direction = (
            np.hypot(fx, fy).astype(np.float32),
            np.arctan2(fy, fx).astype(np.float32),
        )
        low_pass = 1 / (1 + (radius / _CUTOFF) ** _CUTOFF_POWER)
        radial = np.array([log_gabor(radius * each) * low_pass for each in wavelengths])
        off = np.abs((direction - angles_rad[:, None, None] + np.pi) % (2 * np.pi) - np.pi)
        angular = np.cos(np.pi / 2 * np.minimum(1, off / spread_rad)) ** 2
        self.energy = np.einsum("syx,ayx->sa", radial**2, angular**2) / radius.size
        """(scales, angles): the variance of a response to white noise of variance 1."""
        self._radial = given(np.repeat(radial / radius.size, 2, axis=-1), np.float32)
        self._angular = given(np.repeat(angular, 2, axis=-1), np.float32)

    def buffer(self, *leading: int) -> np.ndarray:
        return aligned_zeros((*leading, self.padded[0], 2 * self.padded[1]))

    def transform(self, real: np.ndarray, imaginary: np.ndarray | None, out: np.ndarray) -> None:
        """Put an image's spectrum in `out`."""
        parts = cv2.merge([real, np.zeros_like(real) if imaginary is None else imaginary])
        bottom, right = (self.padded[axis] - self.shape[axis] - self.margin for axis in (0, 1))
        pairs = out.reshape(*self.padded, 2)
        cv2.copyMakeBorder(
            parts, self.margin, bottom, self.margin, right, cv2.BORDER_REFLECT, pairs
        )
        cv2.dft(pairs, pairs)

    def respond(self, spectrum: np.ndarray, scale: int, angle: int, out: np.ndarray) -> None:
        _product(spectrum, self._radial[scale], self._angular[angle], out)
        pairs = out.reshape(*self.padded, 2)
        cv2.idft(pairs, pairs)


def _fast_length(least: int) -> int:
    """FFTs are quickest on a small multiple of a power of two."""
    return min(factor << max(0, math.ceil(math.log2(least / factor))) for factor in (4, 5, 6, 9))


@kernel
def _product(
    spectrum: np.ndarray, radial: np.ndarray, angular: np.ndarray, out: np.ndarray
) -> None:
    for y in range(len(out)):
        for x in range(0, out.shape[1], LANES):
            gain = load(radial, (y, x)) * load(angular, (y, x))
            store(out, (y, x), gain * load(spectrum, (y, x)))
