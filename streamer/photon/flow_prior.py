"""The flow on a grid of cells that best fits the cells' constraints and bends least.

The prior penalises second differences, so any affine motion is free. It lets go where the flow
jumps or bends already, and its strength is estimated from the data by MacKay's evidence rule.

Arrays here are (columns, rows, ...), so that the unknowns run down each column in turn, with x and
y interleaved. The normal equations are then a band as wide as four columns are high.
"""

import functools

import cv2
import numpy as np

from streamer.compute.banded import BandedCholesky
from streamer.compute.buffers import BufferPool
from streamer.compute.jit import given, inline, kernel

# These were fitted on simulated scenes of all four kinds. Speeds are in pixels per block.
_HALF_STIFF_BEND = 3e-5
"""The second derivative, per pixel², at which the prior has about half let go."""
_BEND_BLUR_PIXELS = 5.0
_BEND_POWER = 0.85
_SLOPE_WEIGHT, _SLOPE_SCALE = 100.0, 0.0003
_AT_REST_WEIGHT = 30.0

_LOOSEST, _STIFFEST = 1e2, 1e10
_AFFINE_FREEDOM = 6
_SAMPLES = 4
_POOL = BufferPool(spare=6)

# Each penalty's cells as (column, row, coefficient), in order of their place in the matrix.
_ACROSS = ((0, 0, -1), (1, 0, 1))
_DOWN = ((0, 0, -1), (0, 1, 1))
_BEND_ACROSS = ((0, 0, 1), (1, 0, -2), (2, 0, 1))
_BEND_DOWN = ((0, 0, 1), (0, 1, -2), (0, 2, 1))
_TWIST = ((0, 0, 1), (0, 1, -1), (1, 0, -1), (1, 1, 1))

Stencil = tuple[tuple[int, int, int], ...]
Pair = tuple[float, float]


class Solution:
    """One reweighted solve, on a grid of at least 3×3 cells that is best no higher than wide.

    `constraints` are (5, H, W), as `Level` gives them but summed over each cell. `start` (2, H, W)
    is the flow so far, `cell` the cells' size in pixels, and `jump` the step in the flow from one
    cell to the next at which the prior has half let go.
    """

    def __init__(
        self, constraints: np.ndarray, start: np.ndarray, cell: float, stiffness: float, jump: float
    ) -> None:
        self._constraints, self._stiffness = given(constraints.T, float), stiffness
        flow = given(start.T, float)
        columns, rows, _ = flow.shape
        bend: np.ndarray = np.zeros((columns, rows))
        _squared_bends(flow, bend)
        bend = cv2.GaussianBlur(bend, (0, 0), _BEND_BLUR_PIXELS / cell) / cell**4
        stiff = stiffness / cell**2 / (1 + bend / _HALF_STIFF_BEND**2) ** _BEND_POWER
        trends = (_median(flow[1:] - flow[:-1]), _median(flow[:, 1:] - flow[:, :-1]))

        band = _POOL.empty((columns, rows, 2, 4 * rows + 1), float)
        band.view(np.uint8).fill(0)
        target, self._weights = np.zeros(flow.shape), np.zeros((columns, rows, 3))
        scales = (float(jump), _SLOPE_SCALE * cell)
        _assemble(self._constraints, flow, stiff, trends, scales, self._weights, band, target)
        self._factor = BandedCholesky(band.reshape(-1, band.shape[-1]))
        self.flow = self._factor.solve(target).T

    def likeliest_stiffness(self) -> float:
        """The number of bends that the data determine, over how much bending there is."""
        probe = np.empty(self.flow.T.shape)
        _correlate(self._constraints, _draws(probe.shape)[0], probe)
        freedom = float(np.vdot(probe, self._factor.solve(probe)))  # Hutchinson's trace estimate.
        determined = max(freedom - _AFFINE_FREEDOM, 0.1 * freedom)
        bending = _bending(self.flow.T, self._weights) / self._stiffness
        return min(max(determined / max(bending, 1e-30), _LOOSEST), _STIFFEST)

    def variance(self) -> np.ndarray:
        """(H, W), the expected squared error if the model held, from draws of the posterior."""
        draws = [self._factor.half_solve(signs) for signs in _draws(self.flow.T.shape)]
        return np.square(draws).sum(axis=(0, 3)).T / _SAMPLES


@functools.lru_cache(maxsize=16)
def _draws(shape: tuple[int, ...]) -> np.ndarray:
    """Always the same random signs, so that the same window gives the same flow."""
    return given(np.random.default_rng(0).choice([-1.0, 1.0], (_SAMPLES, *shape)), float)


def _median(steps: np.ndarray) -> Pair:
    middle = steps.size // 4
    x, y = np.partition(steps.reshape(-1, 2), middle, axis=0)[middle]
    return float(x), float(y)


@inline
def _square(flow: np.ndarray, i: int, j: int, stencil: Stencil, free: Pair = (0.0, 0.0)) -> float:
    """The squared length of a difference of the flow, less the one that costs nothing."""
    x, y = -free[0], -free[1]
    for di, dj, sign in stencil:
        x, y = x + sign * flow[i + di, j + dj, 0], y + sign * flow[i + di, j + dj, 1]
    return x * x + y * y


@inline
def _penalise(band: np.ndarray, i: int, j: int, stencil: Stencil, weight: float) -> None:
    for first in range(len(stencil)):
        di, dj, sign = stencil[first]
        for second in range(first, len(stencil)):
            other_i, other_j, other_sign = stencil[second]
            distance = 2 * ((other_i - di) * band.shape[1] + other_j - dj)
            for part in range(2):
                band[i + di, j + dj, part, distance] += sign * other_sign * weight


@inline
def _unbroken(flow: np.ndarray, i: int, j: int, step: Stencil, trend: Pair, jump: float) -> float:
    return 1 / (1 + _square(flow, i, j, step, trend) / jump**2)


@inline
def _pull_to_trend(
    band: np.ndarray,
    target: np.ndarray,
    flow: np.ndarray,
    i: int,
    j: int,
    step: Stencil,
    trend: Pair,
    scales: Pair,
) -> None:
    """A weak pull toward the typical slope keeps blank regions from being extrapolated wildly."""
    weight = _SLOPE_WEIGHT * _unbroken(flow, i, j, step, trend, scales[0])
    weight /= np.sqrt(1 + _square(flow, i, j, step, trend) / scales[1] ** 2)
    _penalise(band, i, j, step, weight)
    for di, dj, sign in step:
        for part in range(2):
            target[i + di, j + dj, part] += sign * weight * trend[part]


@kernel
def _squared_bends(flow: np.ndarray, out: np.ndarray) -> None:
    columns, rows = out.shape
    for i in range(columns):
        for j in range(rows):
            if 0 < i < columns - 1:
                out[i, j] += _square(flow, i - 1, j, _BEND_ACROSS)
            if 0 < j < rows - 1:
                out[i, j] += _square(flow, i, j - 1, _BEND_DOWN)


@kernel
def _assemble(
    constraints: np.ndarray,
    flow: np.ndarray,
    stiff: np.ndarray,
    trends: tuple[Pair, Pair],
    scales: Pair,
    weights: np.ndarray,
    band: np.ndarray,
    target: np.ndarray,
) -> None:
    """Weigh each quadratic penalty so that it touches the robust one at the current flow."""
    columns, rows = stiff.shape
    across, down = trends
    jump = scales[0]
    for i in range(columns):
        for j in range(rows):
            xx, xy, yy, bx, by = constraints[i, j]
            # With nothing to see, nothing moves. The rest covers rounding in a singular tensor.
            at_rest = _AT_REST_WEIGHT / (columns * rows) + 1e-6 * (xx + yy)
            band[i, j, 0, 0] += xx + at_rest
            band[i, j, 1, 0] += yy + at_rest
            band[i, j, 0, 1] += xy
            target[i, j, 0] += bx
            target[i, j, 1] += by
            right = below = 0.0
            if i + 1 < columns:
                right = _unbroken(flow, i, j, _ACROSS, across, jump)
                _pull_to_trend(band, target, flow, i, j, _ACROSS, across, scales)
            if j + 1 < rows:
                below = _unbroken(flow, i, j, _DOWN, down, jump)
                _pull_to_trend(band, target, flow, i, j, _DOWN, down, scales)
            if i + 2 < columns:
                further = _unbroken(flow, i + 1, j, _ACROSS, across, jump)
                weights[i, j, 0] = stiff[i + 1, j] * min(right, further)
                _penalise(band, i, j, _BEND_ACROSS, weights[i, j, 0])
            if j + 2 < rows:
                further = _unbroken(flow, i, j + 1, _DOWN, down, jump)
                weights[i, j, 1] = stiff[i, j + 1] * min(below, further)
                _penalise(band, i, j, _BEND_DOWN, weights[i, j, 1])
            if i + 1 < columns and j + 1 < rows:
                right = min(right, _unbroken(flow, i, j + 1, _ACROSS, across, jump))
                below = min(below, _unbroken(flow, i + 1, j, _DOWN, down, jump))
                weights[i, j, 2] = 2 * stiff[i + 1, j + 1] * min(right, below)
                _penalise(band, i, j, _TWIST, weights[i, j, 2])


@kernel
def _bending(flow: np.ndarray, weights: np.ndarray) -> float:
    total = 0.0
    for i in range(weights.shape[0]):
        for j in range(weights.shape[1]):
            across, down, twist = weights[i, j]  # Zero where the stencil does not fit.
            total += across * _square(flow, i, j, _BEND_ACROSS) if across else 0.0
            total += down * _square(flow, i, j, _BEND_DOWN) if down else 0.0
            total += twist * _square(flow, i, j, _TWIST) if twist else 0.0
    return total


@kernel
def _correlate(constraints: np.ndarray, signs: np.ndarray, out: np.ndarray) -> None:
    """Give independent signs the covariance of each cell's A, through its Cholesky factor."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            xx, xy, yy, _, _ = constraints[i, j]
            root = np.sqrt(xx + 1e-9)
            rest = np.sqrt(max(yy - (xy / root) ** 2, 0.0))
            out[i, j, 0] = root * signs[i, j, 0]
            out[i, j, 1] = xy / root * signs[i, j, 0] + rest * signs[i, j, 1]
