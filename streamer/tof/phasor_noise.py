"""Estimates the noise of phasors from a single image of them.

Phasors are float32 (frequencies, 2, H, W), holding I and Q, and NaN where a pixel has none.
"""

from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from streamer.compute.bands import in_bands
from streamer.compute.jit import given, kernel
from streamer.compute.lanes import LANES, load, spread, store
from streamer.compute.maths import magnitude

_SAMPLES_PER_SIDE = 128
_TILE_SAMPLES = 16
_BINS = 12
_MEDIAN_OF_CHI_SQUARED = 0.4549
# A tile's median is uncertain by 15 %, so only what lies beyond this factor is believed.
_TILE_DOUBT = 1.4
# Tap residuals are blind to the scene, so they are preferred unless they are this much larger.
_RESIDUAL_ALLOWANCE = 1.3
_LEAST_RELATIVE_VARIANCE = 1e-12


class Noise(NamedTuple):
    variance: np.ndarray
    """float32 (H, W): of I and of Q, as a mean over the frequencies. NaN where a pixel has none."""
    shares: np.ndarray
    """float32 (frequencies,): each frequency's variance over that mean."""
    typical: float
    """The variance at the median amplitude."""


def sample_grid(height: int, width: int) -> tuple[slice, slice]:
    """The pixels at which the noise is measured. Odd steps see both parities of row and column."""
    rows, columns = (
        slice(1, size - 1, max(1, size // _SAMPLES_PER_SIDE) | 1) for size in (height, width)
    )
    return rows, columns


def estimate_noise(
    phasors: np.ndarray, residuals: np.ndarray | None = None, out: np.ndarray | None = None
) -> Noise:
    """A read noise and a shot noise, times a coarse map for uneven ambient light.

    `residuals` (frequencies, rows, columns) are at `sample_grid`, and hold only noise if the
    sensor is ideal. They let fine relief be told from noise, which one image alone cannot do.
    """
    phasors = given(phasors, np.float32)
    frequencies, _, height, width = phasors.shape
    grid = sample_grid(height, width)
    rows, columns = np.arange(height)[grid[0]], np.arange(width)[grid[1]]
    squares = np.empty((frequencies, len(rows), len(columns)), np.float32)
    amplitude = np.zeros(squares.shape[1:], np.float32)
    _sample(phasors, rows, columns, squares, amplitude)
    known = np.isfinite(amplitude)
    levels = _medians(squares.reshape(frequencies, -1).compress(known.ravel(), axis=1))
    if residuals is not None:
        others = np.square(residuals, dtype=np.float32)
        other_levels = _medians(others.reshape(frequencies, -1).compress(known.ravel(), axis=1))
        if other_levels.sum() <= _RESIDUAL_ALLOWANCE * levels.sum():
            squares, levels = others, other_levels
    shares = levels / levels.mean() if levels.all() else np.ones(frequencies)
    squares = squares / shares.astype(np.float32)[:, None, None]
    floor, slope = _line(amplitude[known], squares[:, known])
    local = _local_factor(squares / (floor + slope * amplitude), (height, -(-width // LANES)))
    variance = np.empty((height, width), np.float32) if out is None else out
    in_bands(partial(_variance, phasors, floor, slope, local, variance), height)
    typical = floor + slope * float(np.median(amplitude[known])) if known.any() else floor
    return Noise(variance, shares.astype(np.float32), typical)


def _medians(squares: np.ndarray) -> np.ndarray:
    """The variance that each row of squared Gaussian samples has, whatever a minority holds."""
    if not (count := squares.shape[-1]):
        return np.zeros(squares.shape[:-1])
    return np.partition(squares, count // 2)[..., count // 2] / _MEDIAN_OF_CHI_SQUARED


def _line(amplitude: np.ndarray, squares: np.ndarray) -> tuple[float, float]:
    """The variance as floor + slope × amplitude, through the medians of bins of amplitude."""
    bins = max(1, min(_BINS, len(amplitude) // 64))
    order = np.argsort(amplitude)[: len(amplitude) // bins * bins].reshape(bins, -1)
    if not order.size:
        return _LEAST_RELATIVE_VARIANCE, 0.0
    centres = amplitude[order[:, order.shape[1] // 2]].astype(float)
    variances = _medians(squares[:, order].transpose(1, 0, 2).reshape(bins, -1))
    least = _LEAST_RELATIVE_VARIANCE * max(centres[-1], 1e-6) ** 2
    variances = np.maximum(variances.astype(float), least)
    terms = np.stack([1 / variances, centres / variances], axis=1)
    floor, slope = np.linalg.lstsq(terms, np.ones(bins), rcond=None)[0]
    # Too narrow a span of amplitudes, or relief that passed for noise, can tilt it either way.
    if slope < 0 or centres[-1] < 1.5 * centres[0]:
        return float(np.median(variances)), 0.0
    return float(max(floor, 0.1 * variances.min())), float(slope)


def _local_factor(ratios: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """By how much each part of the image is noisier than the line says."""
    frequencies, rows, columns = ratios.shape
    down, across = rows // _TILE_SAMPLES, columns // _TILE_SAMPLES
    if not down * across:
        return given(np.ones(shape), np.float32)
    high, wide = rows // down, columns // across
    ratios = ratios[:, : down * high, : across * wide]
    ratios = np.where(np.isnan(ratios), np.float32(_MEDIAN_OF_CHI_SQUARED), ratios)
    tiles = ratios.reshape(frequencies, down, high, across, wide).transpose(1, 3, 0, 2, 4)
    measured = np.maximum(_medians(tiles.reshape(down, across, -1)), 0.01)
    factor = np.clip(1, measured / _TILE_DOUBT, measured * _TILE_DOUBT).astype(np.float32)
    return given(cv2.resize(factor, shape[::-1]), np.float32)


@kernel
def _sample(
    phasors: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    squares: np.ndarray,
    amplitude: np.ndarray,
) -> None:
    """The mixed second difference, across the phasor: an albedo's texture lies along it."""
    for f in range(len(phasors)):
        for i, y in enumerate(rows):
            for j, x in enumerate(columns):
                mean_re = mean_im = curl_re = curl_im = 0.0
                for dy in range(-1, 2):
                    for dx in range(-1, 2):
                        re, im = phasors[f, 0, y + dy, x + dx], phasors[f, 1, y + dy, x + dx]
                        weight = (1 if dy else -2) * (1 if dx else -2) / 6
                        mean_re, mean_im = mean_re + re / 9, mean_im + im / 9
                        curl_re, curl_im = curl_re + weight * re, curl_im + weight * im
                power = mean_re * mean_re + mean_im * mean_im
                across = curl_im * mean_re - curl_re * mean_im
                squares[f, i, j] = across * across / power if power else curl_im * curl_im
                amplitude[i, j] += np.sqrt(power) / len(phasors)


@kernel
def _variance(
    phasors: np.ndarray,
    floor: float,
    slope: float,
    local: np.ndarray,
    variance: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for y in range(start, stop):
        for x in range(0, variance.shape[1], LANES):
            total = spread(0.0)
            for f in range(len(phasors)):
                total += magnitude(load(phasors, (f, 0, y, x)), load(phasors, (f, 1, y, x)))
            line = floor + total * (slope / len(phasors))
            store(variance, (y, x), line * local[y, x // LANES])
