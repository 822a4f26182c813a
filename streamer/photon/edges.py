"""Edges in a window of photon counts, on plain arrays."""

import functools
from typing import Any, NamedTuple

import cv2
import numpy as np

from streamer.compute.bands import in_bands
from streamer.compute.buffers import BufferPool, aligned_zeros
from streamer.photon.bank import FilterBank, Responses
from streamer.photon.congruency import describe_edges, measure_direction
from streamer.photon.preparation import checked_window
from streamer.photon.settings import EdgeSettings
from streamer.photon.temporal import weighted_sums
from streamer.photon.thinning import thin

# Photons per pixel per block from which each wavelength is used. Few steps mean few rebuilds.
_WAVELENGTHS = ((8.0, 4.0), (2.5, 6.0), (0.55, 8.0), (0.13, 12.0), (0.0, 16.0))
_HALF_OPEN_STRENGTH = 0.03
_BLUR = 1 / 8
_SIDE_LOBE, _REACH = 0.18, 3
"""The filters ring beside an edge, with this share of its height, for this many wavelengths."""
_LOW_PER_HIGH = 0.6
_LEAST_CHAIN_PIXELS = 12


class EdgeImages(NamedTuple):
    """As in an `Edges` message, but with the velocity in pixels per block."""

    strength: np.ndarray
    normal: np.ndarray
    normal_velocity: np.ndarray
    coherence: np.ndarray
    mask: np.ndarray
    wavelength: float
    threshold: float


class EdgeDetector:
    """Keeps its filters from one window to the next. Takes the parameters of `photon.edges`."""

    def __init__(self, **settings: Any) -> None:
        self.settings = EdgeSettings(**settings)
        # Two, so that light which hovers between wavelengths does not rebuild them each time.
        self._workspace = functools.lru_cache(maxsize=2)(self._build)
        self._pool = BufferPool()

    def _build(self, window_shape: tuple[int, ...], wavelength: float) -> "_Workspace":
        return _Workspace(FilterBank(window_shape, wavelength, self.settings))

    def detect(self, counts: np.ndarray, block: int) -> EdgeImages:
        """The edges at the centre of `counts` (N, H, W), each block the sum of `block` planes."""
        counts = checked_window(counts, block)
        light = _light_level(counts, block)
        wavelength = self.settings.wavelength or next(
            w for least, w in _WAVELENGTHS if light >= least
        )
        threshold = self.settings.threshold or _threshold(light, wavelength)
        work, shape = self._workspace(counts.shape, wavelength), counts.shape[1:]
        bank = work.bank
        bank.apply(counts, block, work.measure, self.settings.repair)

        tensor = weighted_sums(work.congruency, work.outer_products, work.tensor)
        if bank.binning > 1:
            tensor = np.stack([bank.at_full_size(each, shape) for each in tensor])
        images = self._pool.empty((4, *shape))
        most_speed = float(max(direction.speed for direction in bank.directions))
        in_bands(functools.partial(describe_edges, tensor, most_speed, images), shape[0])

        # Congruency says where there is an edge, but its ridges stray and overshoot at corners.
        # The signed steps, summed as vectors, cancel there, so they place the line.
        steps = weighted_sums(work.steps, work.normals, work.gradient)
        across, down = (
            _blurred(bank.at_full_size(each, shape), wavelength * _BLUR) for each in steps
        )
        support = _blurred(images[0], 1.5)
        height = cv2.magnitude(across, down) * support / (support + _HALF_OPEN_STRENGTH)
        height[height < _SIDE_LOBE * _highest_nearby(height, wavelength)] = 0
        mask = thin(height, across, down, _LOW_PER_HIGH * threshold, threshold, _LEAST_CHAIN_PIXELS)
        strength, normal, normal_velocity, coherence = images
        return EdgeImages(strength, normal, normal_velocity, coherence, mask, wavelength, threshold)


class _Workspace:
    def __init__(self, bank: FilterBank) -> None:
        self.bank = bank
        self.congruency, self.steps = aligned_zeros((2, len(bank.directions), *bank.shape))
        self.tensor, self.gradient = (aligned_zeros((parts, *bank.shape)) for parts in (6, 2))
        angle, speed = np.array([direction[:2] for direction in bank.directions]).T
        x, y, t = np.array([np.cos(angle), np.sin(angle), -speed]) / np.hypot(1, speed)
        self.outer_products = np.array([x * x, y * y, t * t, x * y, x * t, y * t]) * 3 / len(angle)
        finest_noise = np.linalg.norm([gains[0] for gains in bank.gains])
        self.normals = np.array([np.cos(angle), np.sin(angle)]) / finest_noise

    def measure(self, direction: int, responses: Responses) -> None:
        measure_direction(*responses, self.congruency[direction], self.steps[direction])


def _light_level(counts: np.ndarray, block: int) -> float:
    """Photons per pixel per block, less what saturation takes from the contrast.

    It is a mean over a sample of the pixels, capped so that the hot ones count for little.
    """
    means = counts[:, ::7, ::5].mean(axis=0, dtype=np.float32)
    level = float(np.minimum(means, np.percentile(means, 90)).mean())
    return level * (1 - level / block)


def _threshold(light: float, wavelength: float) -> float:
    """Steps stand further above the noise with more light and coarser filters, as do side lobes.

    The constants are fitted to the best thresholds on simulated shapes, from 0.08 to 20 photons.
    """
    return max(0.6, 0.06 * wavelength**1.5 * light**0.4)


def _highest_nearby(height: np.ndarray, wavelength: float) -> np.ndarray:
    side = 2 * round(_REACH * wavelength / 2) + 1
    highest = cv2.dilate(np.ascontiguousarray(height[::2, ::2]), np.ones((side, side), np.uint8))
    return cv2.resize(highest, height.shape[::-1], interpolation=cv2.INTER_NEAREST)


def _blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)
