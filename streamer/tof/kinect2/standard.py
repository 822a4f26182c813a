"""libfreenect2's default unwrapping, pixel by pixel, and its filter for flying pixels.

The rounded constants are the library's own, kept so that the results agree.
"""

import math

import numpy as np

from streamer.compute.jit import inline, kernel
from streamer.compute.lanes import LANES, Lanes, floor, load_padded, spread, sqrt, store, where
from streamer.compute.maths import clamp, exp, log, nearest
from streamer.compute.pixels import each_column, each_row
from streamer.tof.kinect2.geometry import depth_m
from streamer.tof.kinect2.sensor import HEIGHT, WIDTH

_LEAST_AMPLITUDE, _LEAST_BRIGHTNESS = 3.0, 10.0
_AGREEMENT = (0.551318, 0.110264, 0.826977)  # The unit vector along the three frequencies.


@inline
def _unwrapped(turns0: Lanes, turns1: Lanes, turns2: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """In units of 625 mm the periods are 3, 15 and 2. Returns turns again."""
    t0, t1, t2 = 3.0 * turns0, 15.0 * turns1, 2.0 * turns2
    t0 += 3.0 * nearest(0.333333 * (t1 - t0))
    apart = abs(t0 - t2)
    apart -= 2.0 * floor(0.5 * apart)
    far_half = where((apart > 0.5) & (apart < 1.5), 15.0, 0.0)
    t0 += far_half
    t1 += far_half
    t2 += 2.0 * nearest(0.5 * (t0 - t2))
    return 0.333333 * t0, 0.066667 * t1, 0.5 * t2


@inline
def _inconsistency_rad(q0: Lanes, q1: Lanes, q2: Lanes) -> Lanes:
    u0, u1, u2 = _AGREEMENT
    a, b, c = q1 * u2 - q2 * u1, q2 * u0 - q0 * u2, q0 * u1 - q1 * u0
    return 2 * math.pi * sqrt(a * a + b * b + c * c)


@inline
def _tolerance_rad(amplitude: Lanes) -> Lanes:
    power = 3.321928 * (0.7694894 - 0.5330578 * 0.301030 * log(max(amplitude, 1e-6)))
    return clamp(exp(power), 0.3490659, 0.6108653)


@kernel
def unwrap_standard(
    turns: np.ndarray,
    amplitude: np.ndarray,
    table: np.ndarray,
    unfiltered: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill rows of `unfiltered` (H, 2, LANES + W + LANES) with depth, or 0, and brightness."""
    for y in each_row(start, stop):
        for x in each_column(WIDTH):
            a0 = load_padded(amplitude, (0, y, x))
            a1 = load_padded(amplitude, (1, y, x))
            a2 = load_padded(amplitude, (2, y, x))
            q0, q1, q2 = _unwrapped(
                load_padded(turns, (0, y, x)),
                load_padded(turns, (1, y, x)),
                load_padded(turns, (2, y, x)),
            )
            brightness = a0 + a1 + a2
            lit = (min(min(a0, a1), a2) >= _LEAST_AMPLITUDE) & (brightness >= _LEAST_BRIGHTNESS)
            agree = _inconsistency_rad(q0, q1, q2) <= _tolerance_rad(max(max(a0, a1), a2))
            fused = where(lit & agree, 0.333333 * (q0 + q1 + q2), 0.0)
            store(unfiltered, (y, 0, LANES + x), depth_m(fused, table, y, x))
            store(unfiltered, (y, 1, LANES + x), brightness)


@inline
def _flying(unfiltered: np.ndarray, y: int, x: int, z: Lanes) -> Lanes:
    """Whether a pixel lies between a nearer and a farther surface that differ in brightness."""
    closest = farthest = z
    total = squares = spread(0.0)
    for row in range(y - 1, y + 2):
        for column in range(LANES + x - 1, LANES + x + 2):
            other = load_padded(unfiltered, (row, 0, column))
            closest = min(closest, where(other > 0.0, other, z))
            farthest = max(farthest, other)
            brightness = load_padded(unfiltered, (row, 1, column))
            total += brightness
            squares += brightness * brightness
    mean = total * (1 / 9)
    contrast = sqrt(max(squares * (1 / 9) - mean * mean, 0.0)) / max(mean, 50.0)
    near_m, far_m = z - closest, farthest - z
    return (contrast >= 0.05) & (near_m > 0.05) & (far_m > 0.03) & (max(near_m, far_m) > 0.1)


@kernel
def filter_edges(
    unfiltered: np.ndarray,
    smooth: np.ndarray,
    enabled: bool,
    limits_m: tuple[float, float],
    depth: np.ndarray,
    confidence: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill rows of `depth`, and of `confidence` with 1 where there is a depth and 0 elsewhere."""
    for y in each_row(start, stop):
        for x in each_column(WIDTH):
            z = load_padded(unfiltered, (y, 0, LANES + x))
            known = (z > 0.0) & (z >= limits_m[0]) & (z <= limits_m[1])
            if enabled and 0 < y < HEIGHT - 1:
                known &= (load_padded(smooth, (y, x)) != 0) & ~_flying(unfiltered, y, x, z)
            store(depth, (y, x), where(known, z, math.nan))
            store(confidence, (y, x), where(known, 1.0, 0.0))
