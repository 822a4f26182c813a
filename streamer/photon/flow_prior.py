"""The flow on a grid of cells that best fits the cells' constraints and bends least.

The prior penalises second differences, so any affine motion is free. It lets go where the flow
jumps or bends already, and its strength is estimated from the data by MacKay's evidence rule.
"""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.linalg import lapack

# These were fitted on simulated scenes of all four kinds. Speeds are in pixels per block.
_HALF_STIFF_BEND = 3e-5
"""The second derivative, per pixel², at which the prior has about half let go."""
_BEND_BLUR_PIXELS = 5.0
_BEND_POWER = 0.85
_SLOPE_WEIGHT, _SLOPE_SCALE = 1.5, 0.002
_AT_REST_WEIGHT = 10.0
_STIFFEST = 1e10
_AFFINE_FREEDOM = 6
_SAMPLES = 4

# Each penalty's cells as (row, column, coefficient), in order of their place in the matrix.
_ACROSS = ((0, 0, -1), (0, 1, 1))
_DOWN = ((0, 0, -1), (1, 0, 1))
_BEND_ACROSS = ((0, 0, 1), (0, 1, -2), (0, 2, 1))
_BEND_DOWN = ((0, 0, 1), (1, 0, -2), (2, 0, 1))
_TWIST = ((0, 0, 1), (1, 0, -1), (0, 1, -1), (1, 1, 1))

Stencil = tuple[tuple[int, int, int], ...]


class Penalty(NamedTuple):
    stencil: Stencil
    weights: np.ndarray
    """One for each place where the stencil fits."""
    expected: np.ndarray | None = None
    """(2,), the difference that costs nothing, if not zero."""


def _part(image: np.ndarray, row: int, column: int, shape: tuple[int, ...]) -> np.ndarray:
    return image[..., row : row + shape[0], column : column + shape[1]]


def _differences(flow: np.ndarray, stencil: Stencil) -> np.ndarray:
    shape = (
        flow.shape[1] - max(at[0] for at in stencil),
        flow.shape[2] - max(at[1] for at in stencil),
    )
    return np.sum([sign * _part(flow, row, column, shape) for row, column, sign in stencil], axis=0)


def _squares(vectors: np.ndarray) -> np.ndarray:
    return vectors[0] ** 2 + vectors[1] ** 2


def _penalties(flow: np.ndarray, cell: float, stiffness: float, jump: float) -> list[Penalty]:
    """Weights that make a quadratic penalty touch the robust one at the current flow."""
    steps = [_differences(flow, stencil) for stencil in (_ACROSS, _DOWN)]
    trends = [np.median(each, axis=(1, 2)) for each in steps]
    sizes = [
        _squares(each - trend[:, None, None]) for each, trend in zip(steps, trends, strict=True)
    ]
    across, down = (1 / (1 + size / jump**2) for size in sizes)
    bend = np.zeros(flow.shape[1:])
    bend[:, 1:-1] += _squares(_differences(flow, _BEND_ACROSS))
    bend[1:-1] += _squares(_differences(flow, _BEND_DOWN))
    bend = cv2.GaussianBlur(bend, (0, 0), _BEND_BLUR_PIXELS / cell) / cell**4
    stiff = stiffness / cell**2 / (1 + bend / _HALF_STIFF_BEND**2) ** _BEND_POWER
    joined = np.minimum(np.minimum(across[1:], across[:-1]), np.minimum(down[:, 1:], down[:, :-1]))
    return [
        Penalty(_BEND_ACROSS, stiff[:, 1:-1] * np.minimum(across[:, 1:], across[:, :-1])),
        Penalty(_BEND_DOWN, stiff[1:-1] * np.minimum(down[1:], down[:-1])),
        Penalty(_TWIST, 2 * stiff[1:, 1:] * joined),
        # A weak pull toward the typical slope keeps blank regions from being extrapolated wildly.
        *(
            Penalty(
                stencil,
                _SLOPE_WEIGHT * unbroken / np.sqrt(1 + size / (_SLOPE_SCALE * cell) ** 2),
                trend,
            )
            for stencil, unbroken, size, trend in zip(
                (_ACROSS, _DOWN), (across, down), sizes, trends, strict=True
            )
        ),
    ]


class Solution:
    """One reweighted solve, on a grid of at least 3×3 cells that is best no higher than wide.

    `constraints` are (5, H, W), as `Level` gives them but summed over each cell. `start` (2, H, W)
    is the flow so far, `cell` the cells' size in pixels, and `jump` the step in the flow from one
    cell to the next at which the prior has half let go.
    """

    def __init__(
        self, constraints: np.ndarray, start: np.ndarray, cell: float, stiffness: float, jump: float
    ) -> None:
        self._constraints, self._stiffness = constraints, stiffness
        self._shape = height, width = constraints.shape[1:]
        self._penalties = _penalties(start, cell, stiffness, jump)
        # Unknowns run down each column in turn, x and y interleaved, which keeps the band narrow.
        band = np.zeros((width, height, 2, 4 * height + 1))
        target = constraints[3:].astype(float)
        for stencil, weights, expected in self._penalties:
            for index, (row, column, sign) in enumerate(stencil):
                for other_row, other_column, other_sign in stencil[index:]:
                    distance = 2 * ((other_column - column) * height + other_row - row)
                    _part(band[..., distance].T, row, column, weights.shape)[:] += (
                        sign * other_sign * weights
                    )
                if expected is not None:
                    _part(target, row, column, weights.shape)[:] += (
                        sign * weights * expected[:, None, None]
                    )
        # With nothing to see, nothing moves. The second term covers rounding in a singular tensor.
        at_rest = _AT_REST_WEIGHT / (height * width) + 1e-6 * (constraints[0] + constraints[2])
        band[..., 0].T[:] += constraints[[0, 2]] + at_rest
        band[..., 0, 1].T[:] += constraints[1]
        self._factor, failed = lapack.dpbtrf(
            band.reshape(-1, band.shape[-1]).T, lower=1, overwrite_ab=1
        )
        if failed:
            raise ArithmeticError("the flow's normal equations are not positive definite")
        self.flow = self._solve(target)

    def _solve(self, target: np.ndarray) -> np.ndarray:
        solved, _ = lapack.dpbtrs(self._factor, target.T.reshape(-1), lower=1)
        return solved.reshape(*self._shape[::-1], 2).T

    def likeliest_stiffness(self) -> float:
        """The number of bends that the data determine, over how much bending there is."""
        xx, xy, yy = self._constraints[:3].astype(float)
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (2, *self._shape))
        root = np.sqrt(xx + 1e-9)
        probe = np.array(
            [
                root * signs[0],
                xy / root * signs[0] + np.sqrt(np.maximum(yy - (xy / root) ** 2, 0)) * signs[1],
            ]
        )
        freedom = float(np.sum(probe * self._solve(probe)))  # Hutchinson's estimate of a trace.
        bending = sum(
            float(np.sum(weights * _squares(_differences(self.flow, stencil))))
            for stencil, weights, _ in self._penalties[:3]
        )
        determined = max(freedom - _AFFINE_FREEDOM, 0.1 * freedom)
        return float(np.clip(determined * self._stiffness / max(bending, 1e-12), 1e2, _STIFFEST))

    def variance(self) -> np.ndarray:
        """(H, W), the expected squared error if the model held, from a few draws of the posterior."""
        noise = np.random.default_rng(0).standard_normal((_SAMPLES, self._factor.shape[1])).T
        draws, _ = lapack.dtbtrs(self._factor, noise, uplo="L", trans="T")
        return (draws**2).reshape(*self._shape[::-1], -1).sum(axis=-1).T / _SAMPLES
