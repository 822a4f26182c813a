"""What the phases of log-Gabor responses say about the flow, at one level of a pyramid.

Along the true path of a pixel, each response keeps its phase. So with the measured gradient k of
the phase, and its rate of change along the current flow u, the true flow v has k·(v - u) = -rate.
"""

import math
from itertools import product

import numpy as np

from streamer.compute.jit import inline, kernel
from streamer.compute.lanes import Lanes, load, store, where
from streamer.compute.maths import angle_turns
from streamer.compute.pixels import complex_at, each_column, each_row
from streamer.compute.processors import (
    Array,
    Processor,
    to_host,
)
from streamer.compute.separable import box_mean
from streamer.photon.alignment import follow
from streamer.photon.log_gabor import SpatialFilters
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
_NEARBY = 5
_OWN_SHARE = 0.25
_HALF_TRUSTED_SURPRISE = 20.0


class Level:
    """The filters and the working memory for frames of one size."""

    def __init__(
        self, shape: tuple[int, int], binning: int, times: np.ndarray, processor: Processor
    ) -> None:
        """`times` are those of the frames, in blocks from the window's centre."""
        self.shape, self.binning, self._processor = shape, binning, processor
        angles_rad = np.arange(_ORIENTATIONS) * np.pi / _ORIENTATIONS
        self._filters = SpatialFilters(
            shape, list(_WAVELENGTHS), angles_rad, angles_rad[1], _MARGIN, processor
        )
        self._times = processor.given(times / binning, np.float32)
        self._frames = processor.zeros((len(times), *shape))
        self._per_variance = processor.zeros(shape)
        """Of a pixel of the window's mean."""
        self._spectra = self._filters.buffer(2)
        self._responses = self._filters.buffer(2)
        self._fit = processor.zeros((4, *shape))
        self._power = processor.zeros(shape)
        self._sums = processor.zeros((5, *shape))
        self._add_textured_bands = processor.replayed(self._add_bands)

    def show(self, frames: Array, block: int, blocks: int) -> None:
        """Take `frames` (G, H, W), the means of equal parts of a window of `blocks`."""
        self._frames[:] = frames
        noise = noise_of(
            frames.mean(axis=0), block, max(_NOISE_BLUR_PIXELS / self.binning, 1), blocks
        )
        self._per_variance[:] = (self.binning / noise) ** 2 * blocks

    def constraints(self, flow: np.ndarray, textured: bool) -> tuple[Array, bool]:
        """(5, H, W): each pixel's Axx, Axy, Ayy, bx and by in A v = b, with A an inverse variance.

        `flow` (2, H, W) and v are in the sensor's pixels per block. `textured` says whether any
        band has yet shown more than noise on average, and is returned updated. Until one has, only
        what noise would hardly reach anywhere may vote, or the flow would wander after the noise.
        """
        # The search for texture reads results back as it goes, which a GPU cannot replay.
        add_bands = self._add_textured_bands if textured else self._add_bands
        return self._sums, add_bands(self._processor.given(flow, np.float32), textured)

    def _follow(self, flow: Array) -> Array:
        frames = self._frames.reshape(len(self._frames), -1)
        self._processor.launch(follow, self.shape, frames, self._times, flow, self._fit)
        return self._fit

    def _add_bands(self, flow: Array, textured: bool) -> bool:
        launch, responses, power = self._processor.launch, self._responses, self._power
        self._filters.transform(self._follow(flow), ((0, -1), (1, -1)), self._spectra)
        self._sums.fill(0)
        for (scale, wavelength), angle in product(enumerate(_WAVELENGTHS), range(_ORIENTATIONS)):
            self._filters.respond(self._spectra, ((0, scale, angle), (1, scale, angle)), responses)
            per_energy = 2 / max(self._filters.energy[scale, angle], 1e-12)
            launch(_z_squared, self.shape, responses, self._per_variance, per_energy, power)
            samples = max(power.size / wavelength**2, 1)
            textured = textured or _above_the_noise(power, samples)
            floor = _NOISE_Z_SQUARED if textured else 2 * math.log(samples) + 12
            scales = (per_energy / len(self._frames), _SAMPLES_PER_WAVE / wavelength**2, floor)
            inputs = (responses, power, box_mean(power, _NEARBY), self._per_variance, self._fit)
            launch(_add_band, self.shape, *inputs, flow, scales, self._sums)
        return textured

    def incoherence(self, flow: np.ndarray) -> np.ndarray:
        """(H, W), from 0 to 1: the share of the local contrast that still changes along the flow.

        Motion that is too fast to lock on to leaves no trace in the phases, but shows here.
        """
        mean, _, _, variance = to_host(self._follow(self._processor.given(flow, np.float32)))
        noise = len(self._frames) / to_host(self._per_variance)
        changing = np.maximum(box_mean(variance - 1.3 * noise, _NEARBY), 0)
        steady = box_mean((mean - box_mean(mean, _NEARBY)) ** 2, _NEARBY)
        return changing / (changing + steady + 0.5 * noise)


def _above_the_noise(z_squared: Array, samples: float) -> bool:
    # Capped, so that a few strong points, such as hot pixels, do not speak for the whole band.
    mean = float(np.minimum(to_host(z_squared), 12).mean())
    return mean > 2 * (_NOISE_MODEL_SLACK + 5 / math.sqrt(samples))


@kernel
def _z_squared(
    responses: np.ndarray, per_variance: np.ndarray, per_energy: float, out: np.ndarray
) -> None:
    for y in each_row(0, out.shape[0]):
        for x in each_column(out.shape[1]):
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
    for y in each_row(0, sums.shape[1]):
        for x in each_column(sums.shape[2]):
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
