"""What the phases of log-Gabor responses say about the flow, at one level of a pyramid.

Along the true path of a pixel, each response keeps its phase. So with the measured gradient k of
the phase, and its rate of change along the current flow u, the true flow v has k·(v - u) = -rate.
"""

import math
from itertools import product

import cv2
import numpy as np

from streamer.compute.buffers import aligned_zeros
from streamer.compute.jit import given, inline, kernel
from streamer.compute.lanes import LANES, Lanes, load, store, where
from streamer.compute.maths import angle_turns
from streamer.photon.alignment import follow
from streamer.photon.log_gabor import SpatialFilters, complex_at
from streamer.photon.preparation import noise_of

_WAVELENGTHS = (4.0, 8.0)
_ORIENTATIONS = 3
_MARGIN = 8
_NOISE_BLUR_PIXELS = 6.0
_NOISE_MODEL_SLACK = 1.1
"""Repaired pixels copy their neighbours' noise, which adds to it in these bands."""
_SAMPLES_PER_WAVE = 3.0
"""Independent samples of a band in one wavelength squared."""
_NOISE_Z_SQUARED = 3.0
_NEARBY = (5, 5)
_OWN_SHARE = 0.25
_HALF_TRUSTED_SURPRISE = 20.0


class Level:
    """The filters and the working memory for frames of one size."""

    def __init__(self, shape: tuple[int, ...], binning: int) -> None:
        self.shape, self.binning = shape, binning
        angles_rad = np.arange(_ORIENTATIONS) * np.pi / _ORIENTATIONS
        self._filters = SpatialFilters(
            shape, list(_WAVELENGTHS), angles_rad, angles_rad[1], _MARGIN
        )
        self._spectra = self._filters.buffer(2)
        self._responses = self._filters.buffer(2)
        self._fit = aligned_zeros((4, *shape))
        self._power = aligned_zeros(shape)
        self._sums = aligned_zeros((5, *shape))

    def show(self, frames: np.ndarray, times: np.ndarray, block: int, blocks: int) -> None:
        """Take `frames` (G, H, W), the means of equal parts of a window of `blocks`."""
        self._frames = given(frames.reshape(len(frames), -1), np.float32)
        self._times = given(times / self.binning, np.float32)
        noise = noise_of(
            frames.mean(axis=0), block, max(_NOISE_BLUR_PIXELS / self.binning, 1), blocks
        )
        self._per_variance = (self.binning / noise) ** 2 * np.float32(blocks)
        """Of a pixel of the window's mean."""

    def constraints(self, flow: np.ndarray, textured: bool) -> tuple[np.ndarray, bool]:
        """(5, H, W): each pixel's Axx, Axy, Ayy, bx and by in A v = b, with A an inverse variance.

        `flow` (2, H, W) and v are in the sensor's pixels per block. `textured` says whether any
        band has yet shown more than noise on average, and is returned updated. Until one has, only
        what noise would hardly reach anywhere may vote, or the flow would wander after the noise.
        """
        flow, responses, power = given(flow, np.float32), self._responses, self._power
        follow(self._frames, self._times, flow, self._fit)
        for image, spectrum in zip(self._fit[:2], self._spectra, strict=True):
            self._filters.transform(image, None, spectrum)
        self._sums.fill(0)
        for (scale, wavelength), angle in product(enumerate(_WAVELENGTHS), range(_ORIENTATIONS)):
            for spectrum, response in zip(self._spectra, responses, strict=True):
                self._filters.respond(spectrum, scale, angle, response)
            per_energy = 2 / max(self._filters.energy[scale, angle], 1e-12)
            _z_squared(responses, self._per_variance, per_energy, power)
            samples = max(power.size / wavelength**2, 1)
            textured = textured or _above_the_noise(power, samples)
            floor = _NOISE_Z_SQUARED if textured else 2 * math.log(samples) + 12
            scales = (per_energy / len(self._frames), _SAMPLES_PER_WAVE / wavelength**2, floor)
            powers = (power, cv2.blur(power, _NEARBY))
            _add_band(responses, *powers, self._per_variance, self._fit, flow, scales, self._sums)
        return self._sums, textured

    def incoherence(self, flow: np.ndarray) -> np.ndarray:
        """(H, W), from 0 to 1: the share of the local contrast that still changes along the flow.

        Motion that is too fast to lock on to leaves no trace in the phases, but shows here.
        """
        follow(self._frames, self._times, given(flow, np.float32), self._fit)
        mean, _, _, variance = self._fit
        noise = len(self._frames) / self._per_variance
        changing = np.maximum(cv2.blur(variance - 1.3 * noise, _NEARBY), 0)
        steady = cv2.blur((mean - cv2.blur(mean, _NEARBY)) ** 2, _NEARBY)
        return changing / (changing + steady + 0.5 * noise)


def _above_the_noise(z_squared: np.ndarray, samples: float) -> bool:
    # Capped, so that a few strong points, such as hot pixels, do not speak for the whole band.
    mean = cv2.mean(np.minimum(z_squared, 12))[0]
    return mean > 2 * (_NOISE_MODEL_SLACK + 5 / math.sqrt(samples))


@kernel
def _z_squared(
    responses: np.ndarray, per_variance: np.ndarray, per_energy: float, out: np.ndarray
) -> None:
    for y in range(out.shape[0]):
        for x in range(0, out.shape[1], LANES):
            re, im = complex_at(responses, (0, _MARGIN + y), _MARGIN + x)
            store(out, (y, x), (re * re + im * im) * load(per_variance, (y, x)) * per_energy)


@inline
def _phase_step(
    responses: np.ndarray, y: int, x: int, dy: int, dx: int, re: Lanes, im: Lanes
) -> Lanes:
    """Radians per pixel: the angle of the sum of the steps to this pixel and from it."""
    next_re, next_im = complex_at(responses, (0, y + dy), x + dx)
    last_re, last_im = complex_at(responses, (0, y - dy), x - dx)
    cos = (next_re + last_re) * re + (next_im + last_im) * im
    sin = (next_im - last_im) * re - (next_re - last_re) * im
    turns = angle_turns(cos, sin)
    return 2 * math.pi * where(turns > 0.5, turns - 1.0, turns)


@kernel
def _add_band(
    responses: np.ndarray,
    z_squared: np.ndarray,
    nearby: np.ndarray,
    per_variance: np.ndarray,
    fit: np.ndarray,
    flow: np.ndarray,
    scales: tuple[float, ...],
    sums: np.ndarray,
) -> None:
    """`responses` are those of the mean and of the slope along the current flow."""
    per_frame_energy, share, floor = scales
    for y in range(sums.shape[1]):
        for x in range(0, sums.shape[2], LANES):
            row, column = _MARGIN + y, _MARGIN + x
            re, im = complex_at(responses, (0, row), column)
            slope_re, slope_im = complex_at(responses, (1, row), column)
            kx = _phase_step(responses, row, column, 0, 1, re, im)
            ky = _phase_step(responses, row, column, 1, 0, re, im)
            # The share of the response that is signal, as in a Wiener filter.
            power = load(nearby, (y, x)) * (1 - _OWN_SHARE) + load(z_squared, (y, x)) * _OWN_SHARE
            signal = max(1.0 - floor / max(power, 1e-9), 0.0)
            # A slope far above the noise means an occlusion, or a flow that is still far off.
            precision = load(fit, (2, y, x)) * load(per_variance, (y, x)) * per_frame_energy
            surprise = (slope_re * slope_re + slope_im * slope_im) * precision
            weight = share * precision * signal / (1.0 + surprise * (1 / _HALF_TRUSTED_SURPRISE))
            a = weight * signal * (re * re + im * im)
            along = kx * load(flow, (0, y, x)) + ky * load(flow, (1, y, x))
            b = a * along - weight * (slope_im * re - slope_re * im)
            terms = (a * kx * kx, a * kx * ky, a * ky * ky, b * kx, b * ky)
            for term in range(5):
                store(sums, (term, y, x), load(sums, (term, y, x)) + terms[term])
