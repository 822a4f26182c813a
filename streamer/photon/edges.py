"""Edges in a window of photon counts, on plain arrays."""

import functools
import math
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamer.compute.buffers import BufferPool
from streamer.compute.jit import kernel
from streamer.compute.lanes import load, store
from streamer.compute.maths import magnitude
from streamer.compute.pixels import each_column, each_row
from streamer.compute.processors import (
    Array,
    beside,
    processor_for,
    to_host,
)
from streamer.compute.separable import blurred, enlarged, highest_nearby
from streamer.core.devices import DEFAULT_DEVICE, DeviceChoice, choose_device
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

    strength: Array
    normal: Array
    normal_velocity: Array
    coherence: Array
    mask: Array
    wavelength: float
    threshold: float


class Detection(NamedTuple):
    finish: Callable[[], EdgeImages]
    quick: bool
    """Whether that only queues work which a GPU has recorded, as it has after two like windows."""


class EdgeDetector:
    """Keeps its filters from one window to the next. Takes the parameters of `photon.edges`."""

    def __init__(self, *, device: DeviceChoice = DEFAULT_DEVICE, **settings: Any) -> None:
        self.settings = EdgeSettings(**settings)
        self._processor = processor_for(choose_device(device))
        # Two, so that light which hovers between wavelengths does not rebuild them each time.
        self._workspace = functools.lru_cache(maxsize=2)(self._build)
        self._recent: deque[tuple[Any, ...]] = deque(maxlen=3)

    def _build(self, window_shape: tuple[int, ...], wavelength: float) -> Callable[..., Any]:
        bank = FilterBank(window_shape, wavelength, self.settings, self._processor)
        return self._processor.replayed(_Workspace(bank, wavelength).find)

    def detect(self, counts: Array, block: int) -> EdgeImages:
        """The edges at the centre of `counts` (N, H, W), each block the sum of `block` planes.

        On a GPU, a CuPy array gives CuPy arrays, and a numpy array gives numpy arrays.
        """
        return self.prepare(counts, block).finish()

    def prepare(self, counts: Array, block: int) -> Detection:
        """The first part of `detect`, which measures the light and so chooses the filters."""
        window = self._processor.put(checked_window(counts, block))
        light = _light_level(window, block)
        wavelength = self.settings.wavelength or next(
            w for least, w in _WAVELENGTHS if light >= least
        )
        threshold = self.settings.threshold or _threshold(light, wavelength)
        limits = np.array([_LOW_PER_HIGH * threshold, threshold], np.float32)
        others = (block, self.settings.repair)

        def finish() -> EdgeImages:
            find = self._workspace(window.shape, wavelength)
            images, mask = beside(counts, find(window, limits, *others))
            strength, normal, velocity, coherence = images
            return EdgeImages(strength, normal, velocity, coherence, mask, wavelength, threshold)

        self._recent.append((window.shape, window.dtype, wavelength, others))
        recorded = self._processor.is_gpu and self._recent.count(self._recent[-1]) == 3
        return Detection(finish, recorded)


class _Workspace:
    """For one shape of window and one wavelength."""

    def __init__(self, bank: FilterBank, wavelength: float) -> None:
        self._bank, self._wavelength = bank, wavelength
        self._processor = processor = bank.processor
        self._pool = BufferPool()
        self._congruency, self._steps = processor.zeros((2, len(bank.directions), *bank.shape))
        self._tensor, self._gradient = (processor.zeros((parts, *bank.shape)) for parts in (6, 2))
        angle, speed = np.array([direction[:2] for direction in bank.directions]).T
        self._most_speed = float(speed.max())
        x, y, t = np.array([np.cos(angle), np.sin(angle), -speed]) / np.hypot(1, speed)
        outer_products = np.array([x * x, y * y, t * t, x * y, x * t, y * t]) * 3 / len(angle)
        finest_noise = np.linalg.norm([gains[0] for gains in bank.gains])
        normals = np.array([np.cos(angle), np.sin(angle)]) / finest_noise
        self._outer_products = processor.given(outer_products, np.float32)
        self._normals = processor.given(normals, np.float32)

    def find(self, counts: Array, limits: Array, block: int, repair: bool) -> tuple[Array, Array]:
        """The four images of `describe_edges`, and the mask."""
        processor, binning, shape = self._processor, self._bank.binning, counts.shape[1:]
        self._bank.apply(counts, block, self._measure, repair)
        tensor = weighted_sums(self._congruency, self._outer_products, self._tensor)
        tensor = enlarged(tensor, binning, shape)
        images = processor.empty((4, *shape), pool=self._pool)
        processor.over_rows(describe_edges, shape, tensor, self._most_speed, images)

        # Congruency says where there is an edge, but its ridges stray and overshoot at corners.
        # The signed steps, summed as vectors, cancel there, so they place the line.
        steps = weighted_sums(self._steps, self._normals, self._gradient)
        across, down = blurred(enlarged(steps, binning, shape), self._wavelength * _BLUR)
        height = processor.empty(shape)
        processor.launch(_step_height, shape, across, down, blurred(images[0], 1.5), height)
        highest = highest_nearby(height, round(_REACH * self._wavelength / 2))
        height *= height >= _SIDE_LOBE * highest
        return images, thin(height, across, down, limits, _LEAST_CHAIN_PIXELS)

    def _measure(self, direction: int, responses: Responses) -> None:
        out = (self._congruency[direction], self._steps[direction])
        self._processor.launch(measure_direction, self._bank.shape, *responses, *out)


@kernel
def _step_height(
    across: np.ndarray, down: np.ndarray, support: np.ndarray, height: np.ndarray
) -> None:
    for y in each_row(0, len(height)):
        for x in each_column(height.shape[1]):
            step, strength = (
                magnitude(load(across, (y, x)), load(down, (y, x))),
                load(support, (y, x)),
            )
            store(height, (y, x), step * strength / (strength + _HALF_OPEN_STRENGTH))


def _light_level(counts: Array, block: int) -> float:
    """Photons per pixel per block, less what saturation takes from the contrast.

    It is a mean over a sample of the pixels, capped so that the hot ones count for little.
    """
    means = np.sort(to_host(counts[:, ::7, ::5].mean(axis=0, dtype=np.float32)), axis=None)
    # The 90th percentile, for which numpy's own function takes a tenth of a millisecond.
    place = 0.9 * (len(means) - 1)
    below, above = means[math.floor(place)], means[math.ceil(place)]
    level = float(np.minimum(means, below + (above - below) * (place % 1)).mean())
    return level * (1 - level / block)


def _threshold(light: float, wavelength: float) -> float:
    """Steps stand further above the noise with more light and coarser filters, as do side lobes.

    The constants are fitted to the best thresholds on simulated shapes, from 0.08 to 20 photons.
    """
    return max(0.6, 0.06 * wavelength**1.5 * light**0.4)
