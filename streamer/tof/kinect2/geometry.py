"""From fused phase to depth along the optical axis."""

import math

import numpy as np

from streamer.compute.jit import inline, kernel
from streamer.compute.lanes import Lanes, load_padded, store, where
from streamer.compute.pixels import each_column, each_row
from streamer.tof.kinect2.sensor import EMITTER_OFFSET_M, METRES_PER_FUSED_TURN, WIDTH


def depth_table(rays: np.ndarray) -> np.ndarray:
    """(2, H, W): the cosine between each ray and the axis, and the emitter's share of the path."""
    x, y = rays
    cosine = 1 / np.sqrt(1 + x * x + y * y)
    return np.stack([cosine, cosine * x * (EMITTER_OFFSET_M / 2)])


@inline
def depth_m(fused: Lanes, table: np.ndarray, y: int, x: int) -> Lanes:
    """0 where there is none. The light starts from beside the lens, which skews the path."""
    range_m = METRES_PER_FUSED_TURN * fused
    cosine, skew_m = load_padded(table, (0, y, x)), load_padded(table, (1, y, x))
    return where(fused > 0.0, max(cosine * range_m * range_m / (range_m + skew_m), 0.0), 0.0)


@kernel
def confident_depth(
    fused: np.ndarray,
    variance: np.ndarray,
    table: np.ndarray,
    limits: tuple[float, float, float],
    confidence: np.ndarray,
    depth: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill rows of `depth`. `limits` are min_m, max_m and min_confidence."""
    min_m, max_m, min_confidence = limits
    for y in each_row(start, stop):
        for x in each_column(WIDTH):
            z = depth_m(load_padded(fused, (y, x)), table, y, x)
            has_data = load_padded(variance, (y, x)) >= 0.0
            trust = where(has_data, load_padded(confidence, (y, x)), 0.0)
            known = has_data & (trust >= min_confidence) & (z > 0.0) & (z >= min_m) & (z <= max_m)
            store(confidence, (y, x), trust)
            store(depth, (y, x), where(known, z, math.nan))
