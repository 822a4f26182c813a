"""The paper's flow estimator, which takes each filter's tuning for the velocity that it saw.

That makes it 35 to 40 % too slow, and it gives a flow on only some of the pixels.
"""

import cv2
import numpy as np

from streamer.compute.buffers import aligned_zeros
from streamer.compute.jit import kernel
from streamer.compute.lanes import LANES, load, store
from streamer.compute.maths import magnitude
from streamer.photon.bank import FilterBank, Responses
from streamer.photon.log_gabor import complex_at, weight_of
from streamer.photon.settings import FlowSettings
from streamer.photon.temporal import weighted_sums

_WAVELENGTH = 4.0
_LEAST_Z = 6.0
_LEAST_CONDITION = 0.1


class PublishedFlow:
    """For windows of one shape."""

    def __init__(self, window_shape: tuple[int, ...], settings: FlowSettings) -> None:
        self._settings, self._shape = settings, window_shape[1:]
        self._bank = bank = FilterBank(window_shape, settings.wavelength or _WAVELENGTH, settings)
        self._weights = aligned_zeros((settings.scales, len(bank.directions), *bank.shape))
        self._sums = aligned_zeros((6, *bank.shape))
        angle, speed = np.array([direction[:2] for direction in bank.directions]).T
        x, y = np.array([np.cos(angle), np.sin(angle)]) / np.hypot(1, speed)
        self._terms = np.array([x * x, x * y, y * y, speed * x, speed * y, np.ones_like(x)])

    def estimate(self, counts: np.ndarray, block: int) -> tuple[np.ndarray, np.ndarray]:
        self._bank.apply(counts, block, self._weigh, self._settings.repair)
        flow, reliability = (
            np.zeros((2, *self._bank.shape), np.float32),
            np.zeros(self._bank.shape, np.float32),
        )
        best = np.zeros_like(reliability)
        for weights in self._weights:
            xx, xy, yy, bx, by, total = weighted_sums(weights, self._terms, self._sums)
            determinant = xx * yy - xy * xy
            solvable = (determinant > _LEAST_CONDITION * (xx + yy) ** 2) & (total > 1)
            trust = np.where(solvable, -np.expm1(1 - total), 0)
            own = np.array([yy * bx - xy * by, xx * by - xy * bx]) / np.where(
                solvable, determinant, np.inf
            )
            score = np.hypot(*own) * trust
            wins = (score > best) | ((best == 0) & (trust > reliability))
            flow, reliability, best = (
                np.where(wins, own, flow),
                np.where(wins, trust, reliability),
                np.maximum(score, best),
            )
        x_part, y_part, reliability = (
            self._bank.at_full_size(each, self._shape) for each in (*flow, reliability)
        )
        return cv2.merge([x_part, y_part]), reliability

    def _weigh(self, direction: int, responses: Responses) -> None:
        for place, scale in enumerate(self._bank.directions[direction].scales):
            _weigh(*responses, place, self._weights[scale, direction])


@kernel
def _weigh(
    parts: np.ndarray,
    margin: int,
    noise: np.ndarray,
    gains: np.ndarray,
    place: int,
    out: np.ndarray,
) -> None:
    for y in range(out.shape[0]):
        for x in range(0, out.shape[1], LANES):
            re, im = complex_at(parts, (place, margin + y), margin + x)
            z = magnitude(re, im) / max(load(noise, (y, x)) * gains[place], 1e-20)
            store(out, (y, x), weight_of(z, _LEAST_Z))
