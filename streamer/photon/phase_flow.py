"""Dense flow from phase: follow the flow so far, measure what is left, solve, coarse to fine."""

import math

import cv2
import numpy as np

from streamer.compute.processors import (
    Array,
    Processor,
    to_host,
)
from streamer.compute.separable import binned, shrunk
from streamer.core.errors import UsageError
from streamer.photon.flow_prior import Solution
from streamer.photon.phase_constraints import Level
from streamer.photon.preparation import repair_outliers
from streamer.photon.settings import FlowSettings
from streamer.photon.temporal import weighted_sums

_PARTS = 8
"""The window is reduced to this many frames. More cost time and gain nothing measurable."""
_SMALLEST_SIDE = 4
_MOST_CELLS = 1200
_FIRST_STIFFNESS = 2e6
_CAUTION = 2.0
"""The evidence rule takes errors of the model for detail, so the prior is this much stiffer."""
# The binning, the cells' size in pixels, the jump in pixels per block, and the number of solves.
_STEPS = [
    (16, 32, 0.27, 1),
    (8, 32, 0.27, 1),
    (8, 16, 0.27, 1),
    (4, 16, 0.16, 1),
    (4, 16, 0.08, 2),
    (2, 10, 0.04, 2),
    (2, 10, 0.04, 1),
]
_QUICK_STEPS = [*_STEPS[:2], (4, 20, 0.1, 1), (2, 16, 0.05, 1)]
_COHERENCE_BINNING = 8
# In pixels per block.
_HALF_RELIABLE_ERROR = 0.1
_LOST_ERROR = 2.0


class PhaseFlow:
    """For windows of one shape."""

    def __init__(
        self, window_shape: tuple[int, ...], settings: FlowSettings, processor: Processor
    ) -> None:
        length, height, width = window_shape
        if min(height, width) < 2 * _SMALLEST_SIDE:
            raise UsageError(
                f"Flow needs at least 8×8 pixels, and the frames are {height}×{width}."
            )
        self._settings, self._shape = settings, (height, width)
        parts = min(_PARTS, length - length % 2)
        ends = np.arange(parts + 1)[:, None] * length / parts - np.arange(length)
        taps = np.vstack([np.ones(length), np.diff(ends.clip(0, 1), axis=0) * parts / length])
        times = taps[1:] @ (np.arange(length) - (length - 1) / 2)
        self._taps = processor.given(taps, np.float32)
        self._sums = processor.zeros((parts + 1, height, width))
        self._levels = {
            binning: Level((-(-height // binning), -(-width // binning)), binning, times, processor)
            for binning in sorted({step[0] for step in _STEPS})
            if min(height, width) >= binning * _SMALLEST_SIDE
        }
        self._show = processor.replayed(self._show_to_levels)

    def _show_to_levels(self, counts: Array, block: int, repair: bool) -> None:
        sums = weighted_sums(counts, self._taps, self._sums)
        if repair:
            repair_outliers(sums, total=sums[0])
        frames = sums[1:]
        for level in self._levels.values():
            frames = binned(frames, 2)
            level.show(frames, block, len(counts))

    def estimate(self, counts: Array, block: int) -> tuple[np.ndarray, np.ndarray]:
        """The pixels are worked on by the processor, and the grid of cells always by the CPU."""
        self._show(counts, block, self._settings.repair)
        flow, stiffness, textured = np.zeros((2, 3, 3)), _FIRST_STIFFNESS, False
        for binning, cell_pixels, jump, solves in _QUICK_STEPS if self._settings.quick else _STEPS:
            if level := self._levels.get(binning):
                grid, cell = self._grid(cell_pixels)
                by_pixel, textured = level.constraints(_resized(flow, level.shape), textured)
                constraints = _summed(by_pixel, grid)
                flow = _resized(flow, grid)
                for _ in range(solves):
                    scaled = stiffness * _CAUTION * self._settings.smoothness
                    solution = Solution(
                        self._wide(constraints), self._wide(flow), cell, scaled, jump
                    )
                    flow, stiffness = self._wide(solution.flow), solution.likeliest_stiffness()
        error = _expected_error(
            flow, self._wide(solution.variance()), constraints[0] + constraints[2]
        )
        if level := self._levels.get(_COHERENCE_BINNING):
            incoherence = level.incoherence(_resized(flow, level.shape))
            error += cv2.resize(incoherence, grid[::-1]) ** 2 * _LOST_ERROR
        reliability = cv2.resize(1 / (1 + error / _HALF_RELIABLE_ERROR), self._shape[::-1])
        return cv2.merge(list(_resized(flow, self._shape))), reliability

    def _grid(self, cell_pixels: int) -> tuple[tuple[int, int], float]:
        """The number of cells each way, and their size. Large images get larger cells."""
        cell = max(cell_pixels, math.sqrt(math.prod(self._shape) / _MOST_CELLS))
        rows, columns = (max(3, round(side / cell)) for side in self._shape)
        return (rows, columns), math.sqrt(math.prod(self._shape) / (rows * columns))

    def _wide(self, images: np.ndarray) -> np.ndarray:
        """Turn a tall grid on its side, or back, since the solver's cost grows with its height."""
        return images.swapaxes(-1, -2) if self._shape[0] > self._shape[1] else images


def _summed(images: Array, grid: tuple[int, int]) -> np.ndarray:
    return to_host(shrunk(images, grid)) * (math.prod(images.shape[1:]) / math.prod(grid))


def _resized(flow: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Bilinear, and linear beyond the outer cells' centres, so that affine flow stays affine."""
    if flow.shape[1:] == shape:
        return flow
    padded = np.empty((2, flow.shape[1] + 2, flow.shape[2] + 2), np.float32)
    padded[:, 1:-1, 1:-1] = flow
    for lines in (padded[:, 1:-1].T, padded.swapaxes(0, 1)):
        lines[0], lines[-1] = 2 * lines[1] - lines[2], 2 * lines[-2] - lines[-3]
    sy, sx = flow.shape[1] / shape[0], flow.shape[2] / shape[1]
    matrix = np.array([[sx, 0, (1 + sx) / 2], [0, sy, (1 + sy) / 2]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.array([cv2.warpAffine(part, matrix, shape[::-1], flags=flags) for part in padded])


def _expected_error(flow: np.ndarray, variance: np.ndarray, information: np.ndarray) -> np.ndarray:
    """Pixels per block, for each cell. The weights are a least-squares fit to simulated errors.

    The posterior covers the noise. Its model fails near a jump in the flow, and where a flow that
    is uneven elsewhere has to be bridged with nothing to see.
    """

    def blurred(image: np.ndarray, sigma: float) -> np.ndarray:
        return cv2.GaussianBlur(np.ascontiguousarray(image, np.float32), (0, 0), sigma)

    slopes = np.concatenate(np.gradient(flow, axis=(1, 2)))
    uneven = np.linalg.norm(slopes - np.median(slopes, axis=(1, 2), keepdims=True), axis=0)
    bridged = uneven.mean() / np.sqrt(1 + 30 * blurred(information, 1.2) * uneven.mean() ** 2)
    error = (
        np.sqrt(blurred(variance, 1)) + 0.6 * uneven + 0.25 * blurred(uneven, 1.5) + 2.5 * bridged
    )
    return np.ascontiguousarray(error, np.float32)
