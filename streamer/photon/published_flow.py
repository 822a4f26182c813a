"""The paper's flow estimator, which takes each filter's tuning for the velocity that it saw.

That makes it 35 to 40 % too slow, and it gives a flow on only some of the pixels.
"""

import cv2
import numpy as np

from streamer.compute.jit import kernel
from streamer.compute.lanes import load, store
from streamer.compute.maths import magnitude
from streamer.compute.pixels import complex_at, each_column, each_row
from streamer.compute.processors import (
    Array,
    Processor,
    to_host,
)
from streamer.compute.separable import enlarged
from streamer.photon.bank import FilterBank, Responses
from streamer.photon.log_gabor import weight_of
from streamer.photon.settings import FlowSettings
from streamer.photon.temporal import weighted_sums

_WAVELENGTH = 4.0
_LEAST_Z = 6.0
_LEAST_CONDITION = 0.1


class PublishedFlow:
    """For windows of one shape."""

    def __init__(
        self, window_shape: tuple[int, ...], settings: FlowSettings, processor: Processor
    ) -> None:
        self._settings, self._shape = settings, window_shape[1:]
        self._bank = bank = FilterBank(
            window_shape, settings.wavelength or _WAVELENGTH, settings, processor
        )
        self._weights = processor.zeros((settings.scales, len(bank.directions), *bank.shape))
        self._sums = processor.zeros((6, *bank.shape))
        angle, speed = np.array([direction[:2] for direction in bank.directions]).T
        x, y = np.array([np.cos(angle), np.sin(angle)]) / np.hypot(1, speed)
        self._terms = np.array([x * x, x * y, y * y, speed * x, speed * y, np.ones_like(x)])

    def estimate(self, counts: Array, block: int) -> tuple[np.ndarray, np.ndarray]:
        self._bank.apply(counts, block, self._weigh, self._settings.repair)
        flow, reliability = (
            np.zeros((2, *self._bank.shape), np.float32),
            np.zeros(self._bank.shape, np.float32),
        )
        best = np.zeros_like(reliability)
        for weights in self._weights:
            xx, xy, yy, bx, by, total = to_host(weighted_sums(weights, self._terms, self._sums))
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
            enlarged(each, self._bank.binning, self._shape) for each in (*flow, reliability)
        )
        return cv2.merge([x_part, y_part]), reliability

    def _weigh(self, direction: int, responses: Responses) -> None:
        for place, scale in enumerate(self._bank.directions[direction].scales):
            out = self._weights[scale, direction]
            self._bank.processor.launch(_weigh, out.shape, *responses, place, out)


@kernel
def _weigh(
    parts: np.ndarray,
    margin: int,
    noise: np.ndarray,
    gains: np.ndarray,
    place: int,
    out: np.ndarray,
) -> None:
    for y in each_row(0, out.shape[0]):
        for x in each_column(out.shape[1]):
            re, im = complex_at(parts, (place, margin + y), margin + x)
            z = magnitude(re, im) / max(load(noise, (y, x)) * gains[place], 1e-20)
            store(out, (y, x), weight_of(z, _LEAST_Z))
