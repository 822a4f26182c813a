"""Temporal phase congruency: where the filters of all scales agree in phase, there is an edge."""

import math

import numpy as np

from streamer.compute.jit import inline, kernel
from streamer.compute.lanes import Lanes, load, spread, sqrt, store, where
from streamer.compute.maths import angle_turns, clamp, cos_turns, exp, magnitude
from streamer.compute.pixels import complex_at, each_column, each_row
from streamer.photon.log_gabor import weight_of

_LEAST_Z = 2.0
_HALF_TRUSTED_Z_SQUARED = 8.0
_TINY = 1e-20

Vector = tuple[Lanes, Lanes, Lanes]


@inline
def _arccos_turns(cosine: Lanes) -> Lanes:
    cosine = clamp(cosine, -1.0, 1.0)
    return angle_turns(cosine, sqrt(1.0 - cosine * cosine))


@kernel
def measure_direction(
    parts: np.ndarray,
    margin: int,
    noise: np.ndarray,
    gains: np.ndarray,
    out: np.ndarray,
    step: np.ndarray,
) -> None:
    """From one direction's `Responses`, fill `out` (H, W) with the square of the congruency.

    `step` gets the odd part of the responses, which is the signed height of an edge. It is in units
    of the noise, and each scale is shrunk by how likely it is to be only noise.
    """
    all_gains = np.float32(0)
    for gain in gains:
        all_gains += gain
    per_gain, per_scale = 1 / all_gains, 1 / max(len(parts) - 1, 1)
    for y in each_row(0, out.shape[0]):
        for x in each_column(out.shape[1]):
            re = im = amplitudes = largest = odd = spread(0.0)
            per_noise = 1.0 / max(load(noise, (y, x)), _TINY)
            for scale in range(len(parts)):
                a, b = complex_at(parts, (scale, margin + y), margin + x)
                size = magnitude(a, b)
                z = size * per_noise * (1 / gains[scale])
                odd += b * z * z / (z * z + _HALF_TRUSTED_Z_SQUARED)
                re, im, amplitudes, largest = re + a, im + b, amplitudes + size, max(largest, size)
            energy = magnitude(re, im)
            trust = weight_of(energy * per_gain * per_noise, _LEAST_Z)
            agreement = max(1.0 - 3 * math.pi * _arccos_turns(energy / max(amplitudes, _TINY)), 0.0)
            breadth = (amplitudes / max(largest, _TINY) - 1.0) * per_scale
            congruency = trust * agreement / (1.0 + exp(10.0 * (0.5 - breadth)))
            store(out, (y, x), congruency * congruency)
            store(step, (y, x), odd * per_noise)


@inline
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def _longer(a: Vector, b: Vector) -> Vector:
    first = a[0] * a[0] + a[1] * a[1] + a[2] * a[2] >= b[0] * b[0] + b[1] * b[1] + b[2] * b[2]
    return where(first, a[0], b[0]), where(first, a[1], b[1]), where(first, a[2], b[2])


@inline
def _eigen(
    xx: Lanes, yy: Lanes, tt: Lanes, xy: Lanes, xt: Lanes, yt: Lanes
) -> tuple[Lanes, Lanes, Vector]:
    """The two largest eigenvalues and the first eigenvector of a symmetric matrix of trace 1."""
    a, b, c = xx - 1 / 3, yy - 1 / 3, tt - 1 / 3
    size = sqrt((a * a + b * b + c * c + 2.0 * (xy * xy + xt * xt + yt * yt)) * (1 / 6))
    determinant = a * (b * c - yt * yt) - xy * (xy * c - yt * xt) + xt * (xy * yt - b * xt)
    turns = _arccos_turns(0.5 * determinant / max(size * size * size, _TINY)) * (1 / 3)
    first = 1 / 3 + 2.0 * size * cos_turns(turns)
    second = 1 / 3 + 2.0 * size * cos_turns(turns - 1 / 3)
    rows = ((xx - first, xy, xt), (xy, yy - first, yt), (xt, yt, tt - first))
    vector = _longer(_cross(rows[0], rows[1]), _cross(rows[0], rows[2]))
    return first, second, _longer(vector, _cross(rows[1], rows[2]))


@kernel
def describe_edges(
    tensor: np.ndarray, most_speed: float, out: np.ndarray, start: int, stop: int
) -> None:
    """Fill rows of `out` with strength, normal, normal velocity in pixels per block, and coherence.

    `tensor` (6, H, W) holds xx, yy, tt, xy, xt and yt.
    """
    for y in each_row(start, stop):
        for x in each_column(tensor.shape[2]):
            xx, yy, tt = load(tensor, (0, y, x)), load(tensor, (1, y, x)), load(tensor, (2, y, x))
            xy, xt, yt = load(tensor, (3, y, x)), load(tensor, (4, y, x)), load(tensor, (5, y, x))
            trace = xx + yy + tt
            seen, unit = trace > _TINY, 1.0 / max(trace, _TINY)
            first, second, (across, down, later) = _eigen(
                xx * unit, yy * unit, tt * unit, xy * unit, xt * unit, yt * unit
            )
            sense = where(across < 0.0, -1.0, 1.0)
            turns = angle_turns(sense * across, sense * down)
            speed = -sense * later / max(magnitude(across, down), _TINY)
            store(out, (0, y, x), first * trace)
            store(
                out,
                (1, y, x),
                where(seen, 2 * math.pi * where(turns > 0.5, turns - 1.0, turns), 0.0),
            )
            store(out, (2, y, x), where(seen, clamp(speed, -most_speed, most_speed), 0.0))
            store(
                out,
                (3, y, x),
                where(seen, clamp((first - second) / (first + second), 0.0, 1.0), 0.0),
            )
