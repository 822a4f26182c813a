"""The mean of several cycles."""

import math
from functools import partial

import numpy as np

from streamer.compute.bands import in_bands
from streamer.compute.jit import kernel
from streamer.compute.lanes import LANES, load, spread, store, to_float, where
from streamer.tof.itof.demodulation import readable
from streamer.tof.itof.saturation import saturation_limits

NO_SATURATION = [-1e38, 1e38]
"""The limits of a mean, in which saturation has become NaN."""


def mean_taps(cycles: np.ndarray, saturation: list[float] | None = None) -> np.ndarray:
    """float32 (taps, H, W) from (cycles, taps, H, W). NaN where any of them is saturated.

    Demodulation is linear, so this is the mean of the phasors, which a phase wrap cannot upset.
    """
    mean = np.empty(cycles.shape[1:], np.float32)
    limits = saturation_limits(cycles, saturation)
    in_bands(partial(_mean, readable(cycles), *limits, mean), cycles.shape[2])
    return mean


@kernel
def _mean(
    cycles: np.ndarray, low: float, high: float, mean: np.ndarray, start: int, stop: int
) -> None:
    for tap in range(len(mean)):
        for y in range(start, stop):
            for x in range(0, mean.shape[2], LANES):
                total = spread(0.0)
                for cycle in range(len(cycles)):
                    value = to_float(load(cycles, (cycle, tap, y, x)))
                    total += where((value > low) & (value < high), value, math.nan)
                store(mean, (tap, y, x), total / len(cycles))
