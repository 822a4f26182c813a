"""Fits a calibration to views of a flat wall, seen square on from known distances."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize

from streamer.core.errors import UsageError
from streamer.tof.itof.calibration import ItofCalibration, cyclic_terms
from streamer.tof.itof.decoder import noisy_phasors, plan_of
from streamer.tof.itof.messages import Taps
from streamer.tof.itof.still_scene import as_complex
from streamer.tof.itof.tap_plan import TapPlan
from streamer.tof.kde import SPEED_OF_LIGHT_M_S
from streamer.tof.lens import pixel_rays, whole_intrinsics

_FEWEST_DISTANCES = 4
_SAMPLED_PIXELS = 3000
_MULTIPLES = 8
"""Of the number of taps. A square wave's cyclic error has corners, so it dies away slowly."""
_LEAST_SNR = 10.0
_LEAST_WARMING_C = 2.0
_RIDGE = 1e-5
_WORST_FIT_RAD = 0.05
_WIDEST_UNSEEN = 0.25
"""Of a period of the cyclic error."""


class Wall(NamedTuple):
    distance_m: float
    temperature_c: float | None
    plan: TapPlan
    phase: np.ndarray
    """(frequencies, H, W), of the mean phasor."""
    weight: np.ndarray
    """The same shape: one over the phase's variance, or 0 where the wall was not seen."""


def mean_wall(distance_m: float, cycles: Iterable[Taps]) -> Wall:
    total, variance, temperatures = np.zeros((), complex), np.zeros(()), []
    for cycle in cycles:
        phasors, noise = noisy_phasors(cycle)
        total = total + as_complex(phasors)
        variance = variance + noise.variance * noise.shares[:, None, None]
        temperatures.append(cycle.temperature_c)
    if not temperatures:
        raise UsageError(f"The recording at {distance_m:g} m holds no cycle.")
    weight = np.nan_to_num(np.abs(total) ** 2 / variance)
    weight = np.where(weight > _LEAST_SNR**2, np.minimum(weight, 1e7), 0)
    if (weight > 0).mean() < 0.1:
        raise UsageError(f"The wall at {distance_m:g} m is saturated or too dim nearly everywhere.")
    known = [each for each in temperatures if each is not None]
    temperature_c = sum(known) / len(known) if known else None
    return Wall(distance_m, temperature_c, plan_of(cycle), np.nan_to_num(np.angle(total)), weight)


def fit_walls(
    walls: Sequence[Wall], intrinsics: dict[str, float] | None = None
) -> tuple[ItofCalibration, np.ndarray]:
    """The calibration, and the mean error in metres that it leaves on each wall."""
    fit = _Fit(walls)
    lens = whole_intrinsics(intrinsics) if intrinsics else fit.find_lens()
    return fit.calibration(lens)


def _wrapped(angle: np.ndarray) -> np.ndarray:
    return (angle + np.pi) % (2 * np.pi) - np.pi


def _mean(values: np.ndarray, weight: np.ndarray, axis: int | tuple[int, ...] = 0) -> np.ndarray:
    return (values * weight).sum(axis) / np.maximum(weight.sum(axis), 1e-30)


class _Fit:
    """The lens enters through how fast a pixel's range grows as the wall recedes.

    For a given lens the rest is linear, once each pixel's offset has been taken out as its mean.
    """

    def __init__(self, walls: Sequence[Wall]) -> None:
        if len({wall.distance_m for wall in walls}) < _FEWEST_DISTANCES:
            raise UsageError(f"Calibration takes {_FEWEST_DISTANCES} distances or more.")
        if len({(wall.plan.frequencies_hz, wall.phase.shape) for wall in walls}) > 1:
            raise UsageError("The recordings differ in their frequencies or their size.")
        self._walls, plan = walls, walls[0].plan
        self._size = walls[0].phase.shape[1:]
        self._frequencies_hz = np.array(plan.frequencies_hz)
        self._rad_per_m = 4 * np.pi * self._frequencies_hz / SPEED_OF_LIGHT_M_S
        self._distances_m = np.array([wall.distance_m for wall in walls])
        self._harmonics = np.outer(plan.sizes, np.arange(1, _MULTIPLES + 1))
        temperatures = np.array([wall.temperature_c for wall in walls], float)  # None gives NaN.
        warms = np.ptp(temperatures) >= _LEAST_WARMING_C
        self._reference_c = float(temperatures.mean()) if warms else None
        self._warming_c = temperatures - temperatures.mean() if warms else np.zeros(len(walls))
        drawn = np.random.default_rng(0).integers(np.prod(self._size), size=_SAMPLED_PIXELS)
        self._at = rows, columns = np.unravel_index(drawn, self._size)
        # (frequencies, walls, pixels)
        self._phase = np.stack([wall.phase[:, rows, columns] for wall in walls], axis=1)
        self._weight = np.stack([wall.weight[:, rows, columns] for wall in walls], axis=1)
        self._terms = [self._centred_terms(index) for index in range(len(self._phase))]

    def _centred_terms(self, index: int) -> np.ndarray:
        phase, weight = self._phase[index], self._weight[index]
        harmonics = self._harmonics[index]
        seen = np.sort(phase[weight > 0] * harmonics[0] / (2 * np.pi) % 1)
        if np.diff(seen, append=seen[0] + 1).max() > _WIDEST_UNSEEN:
            period_m = 2 * np.pi / self._rad_per_m[index] / harmonics[0]
            raise UsageError(
                f"The cyclic error repeats every {period_m:.2f} m, and these distances leave much "
                "of that unseen. Spread them evenly over at least one such period."
            )
        cyclic = cyclic_terms(phase, harmonics).reshape(*phase.shape, -1)
        warming = np.broadcast_to(self._warming_c[:, None, None], (*phase.shape, 1))
        terms = np.concatenate([cyclic, warming], axis=-1)
        return (terms - _mean(terms, weight[..., None])).reshape(phase.size, -1)

    def _solve(self, index: int, stretch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients and the weighted residuals, given each pixel's range over its depth."""
        terms, weight = self._terms[index], self._weight[index]
        excess = self._phase[index] - self._rad_per_m[index] * np.outer(self._distances_m, stretch)
        excess = _wrapped(excess - np.angle(_mean(np.exp(1j * excess), weight)))
        excess = (excess - _mean(excess, weight)).ravel()
        weighted = terms.T * (share := weight.ravel() / weight.sum())
        normal = weighted @ terms + _RIDGE * np.eye(terms.shape[1])
        coefficients = np.linalg.solve(normal, weighted @ excess)
        return coefficients, (excess - terms @ coefficients) * np.sqrt(share)

    def find_lens(self) -> dict[str, float]:
        """Square pixels, a centre and one term of distortion."""
        (height, width), (rows, columns) = self._size, self._at

        def residuals(lens: Sequence[float]) -> np.ndarray:
            focal, cx, cy, k1 = lens
            seen = ((columns - cx) ** 2 + (rows - cy) ** 2) / focal**2
            ideal = seen
            for _ in range(20):
                ideal = seen / np.maximum(1 + k1 * ideal, 0.3) ** 2
            stretch = np.sqrt(1 + ideal)
            return np.concatenate([self._solve(f, stretch)[1] for f in range(len(self._terms))])

        focals = max(self._size) * np.geomspace(0.3, 5, 40)
        starts = itertools.product(focals, [(width - 1) / 2], [(height - 1) / 2], [0.0])
        start = min(starts, key=lambda lens: np.square(residuals(lens)).sum())
        scales = (start[0], width, height, 1.0)
        focal, cx, cy, k1 = optimize.least_squares(residuals, start, x_scale=scales).x
        return whole_intrinsics({"fx": abs(focal), "fy": abs(focal), "cx": cx, "cy": cy, "k1": k1})

    def calibration(self, lens: dict[str, float]) -> tuple[ItofCalibration, np.ndarray]:
        stretch = np.sqrt(1 + np.square(pixel_rays(lens, *self._size), dtype=float).sum(axis=0))
        count = len(self._terms)
        solved = np.array([self._solve(index, stretch[self._at])[0] for index in range(count)])
        found = ItofCalibration(
            self._frequencies_hz, np.empty((count, *self._size), np.float32), self._harmonics,
            solved[:, :-1].reshape(count, -1, 2), solved[:, -1], self._reference_c, lens,
        )  # fmt: skip
        errors_rad = np.array([self._fill_offsets(found, f, stretch) for f in range(count)])
        if np.abs(errors_rad).max() > _WORST_FIT_RAD:
            worst = self._walls[np.abs(errors_rad).max(axis=0).argmax()]
            raise UsageError(
                f"The walls do not fit, and that at {worst.distance_m:g} m least: its phase is "
                f"{np.abs(errors_rad).max():.2f} rad off. Check the distances and frequency_hz. If "
                "depth falls as the wall recedes, change the signs of tap_degrees."
            )
        return found, (errors_rad / self._rad_per_m[:, None]).mean(axis=0)

    def _fill_offsets(self, found: ItofCalibration, index: int, stretch: np.ndarray) -> np.ndarray:
        """Returns the mean phase error that is left on each wall."""
        knots = np.linspace(-np.pi, np.pi, 4097)
        cyclic = found.cyclic_error_rad(index, knots)
        excess = np.array([wall.phase[index] for wall in self._walls])
        excess -= np.interp(excess, knots, cyclic)
        excess -= self._rad_per_m[index] * np.multiply.outer(self._distances_m, stretch)
        excess -= (found.drift_rad_per_c[index] * self._warming_c)[:, None, None]
        weight = np.array([wall.weight[index] for wall in self._walls])
        offset = np.angle(_mean(np.exp(1j * excess), weight))
        found.offset_rad[index] = np.where(weight.any(axis=0), offset, np.nan)
        return _mean(_wrapped(excess - offset), weight, axis=(1, 2))
