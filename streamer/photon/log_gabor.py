"""Log-Gabor filters in space and in time, as in Gupta and Gupta, ICCV 2023."""

import math

import cv2
import numpy as np

from streamer.compute.jit import inline, kernel
from streamer.compute.lanes import LANES, Lanes, load, store
from streamer.compute.maths import exp
from streamer.compute.pixels import each_column, each_item, each_layer, each_row
from streamer.compute.processors import (
    Array,
    Processor,
)
from streamer.compute.separable import binned

SCALE_RATIO = 2.1
_BANDWIDTH = 0.55
_CUTOFF, _CUTOFF_POWER = 0.45, 30

Picks = tuple[tuple[int, ...], ...]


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
        processor: Processor,
    ) -> None:
        self.shape, self.margin, self._processor = shape, margin, processor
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
        self._radial = processor.given(np.repeat(radial / radius.size, 2, axis=-1), np.float32)
        self._angular = processor.given(np.repeat(angular, 2, axis=-1), np.float32)
        self._borders = [
            (margin, padded - length - margin)
            for length, padded in zip(shape, self.padded, strict=True)
        ]
        if processor.is_gpu:
            from streamer.compute.cuda.fourier import Fourier

            self._fourier = Fourier()
            self._mirrored = [
                processor.given(np.pad(np.arange(length), border, "symmetric"), np.int32)
                for length, border in zip(shape, self._borders, strict=True)
            ]

    def buffer(self, count: int) -> Array:
        return self._processor.zeros((count, self.padded[0], 2 * self.padded[1]))

    def transform(self, images: Array, picks: Picks, out: Array, binning: int = 1) -> None:
        """Put spectra in `out`. A pick is the index of a real part, and of an imaginary or -1."""
        processor = self._processor
        if processor.is_gpu:
            tables = (processor.constant(picks, np.int32), *self._mirrored)
            extent = (len(picks), *self.padded)
            processor.launch(_pad, extent, binned(images, binning), *tables, out)
            self._fourier.transform(out, inverse=False)
            return
        (top, bottom), (left, right) = self._borders
        for (real, imaginary), spectrum in zip(picks, out, strict=True):
            first = binned(images[real], binning)
            second = np.zeros_like(first) if imaginary < 0 else binned(images[imaginary], binning)
            parts, pairs = cv2.merge([first, second]), spectrum.reshape(*self.padded, 2)
            cv2.copyMakeBorder(parts, top, bottom, left, right, cv2.BORDER_REFLECT, pairs)
            cv2.dft(pairs, pairs)

    def respond(self, spectra: Array, picks: Picks, out: Array) -> None:
        """Put responses in `out`. Each pick is the index of a spectrum, a scale and an angle."""
        processor = self._processor
        filters = (spectra, self._radial, self._angular)
        if processor.is_gpu:
            processor.launch(
                _products, out.shape, *filters, processor.constant(picks, np.int32), out
            )
            self._fourier.transform(out, inverse=True)
            return
        for place, pick in enumerate(picks):  # One at a time, while it is in the cache.
            _products(*filters, processor.constant((pick,), np.int32), out[place : place + 1])
            pairs = out[place].reshape(*self.padded, 2)
            cv2.idft(pairs, pairs)


def _fast_length(least: int) -> int:
    """FFTs are quickest on a small multiple of a power of two."""
    return min(factor << max(0, math.ceil(math.log2(least / factor))) for factor in (4, 5, 6, 9))


@kernel
def _products(
    spectra: np.ndarray, radial: np.ndarray, angular: np.ndarray, picks: np.ndarray, out: np.ndarray
) -> None:
    for place in each_layer(len(picks)):
        spectrum, scale, angle = picks[place, 0], picks[place, 1], picks[place, 2]
        for y in each_row(0, out.shape[1]):
            for x in each_column(out.shape[2]):
                gain = load(radial, (scale, y, x)) * load(angular, (angle, y, x))
                store(out, (place, y, x), gain * load(spectra, (spectrum, y, x)))


@kernel
def _pad(
    images: np.ndarray, picks: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> None:
    for place in each_layer(len(picks)):
        for y in each_row(0, len(rows)):
            for x in each_item(len(columns)):
                for part in range(2):
                    image = picks[place, part]
                    value = np.float32(0) if image < 0 else images[image, rows[y], columns[x]]
                    out[place, y, 2 * x + part] = value
