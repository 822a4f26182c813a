"""From taps to phasors, or straight to amplitude and phase."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from streamer.compute.bands import in_bands
from streamer.compute.buffers import BufferPool
from streamer.compute.jit import given, inline, kernel
from streamer.compute.lanes import LANES, Lanes, load, spread, store, to_float, where
from streamer.compute.maths import magnitude
from streamer.core.errors import UsageError
from streamer.tof.itof.messages import check_taps
from streamer.tof.itof.tap_plan import DEFAULT_DEGREES, TapPlan, tap_plan
from streamer.tof.phasor_noise import sample_grid

LARGEST_PHASE_RAD = 6.283185
"""The last float32 below 2π."""
_WORTH_A_THREAD = 2**18

_pool = BufferPool()


def demodulate(
    taps: np.ndarray,
    tap_degrees: Sequence[float] = DEFAULT_DEGREES,
    saturation: tuple[float, float] = (-math.inf, math.inf),
) -> tuple[np.ndarray, np.ndarray]:
    """Amplitude, and phase in radians from 0 to 2π, of one frequency's taps (taps, H, W).

    Both are float32 (H, W), and NaN where a tap is not strictly within `saturation`.
    """
    check_taps(taps)
    if len(tap_degrees) != len(taps):
        raise UsageError(f"{len(taps)} taps need as many tap_degrees, not {list(tap_degrees)}.")
    plan = tap_plan((1.0,) * len(taps), tuple(tap_degrees))
    out = _pool.empty((1, 2, *taps.shape[1:]))
    to_phasors(taps, plan, saturation, out, polar=True)
    return out[0, 0], out[0, 1]


def readable(taps: np.ndarray) -> np.ndarray:
    """The taps in one of the types that kernels are compiled for."""
    dtype = taps.dtype.newbyteorder("=")
    return given(taps, dtype if dtype in (np.int16, np.uint16) else np.float32)


def to_phasors(
    taps: np.ndarray,
    plan: TapPlan,
    limits: tuple[float, float],
    out: np.ndarray,
    polar: bool = False,
) -> None:
    """Fill `out`, float32 (frequencies, 2, H, W), with I and Q, or else amplitude and phase."""
    if min(plan.sizes) == 2 and taps.dtype.kind == "u":
        raise UsageError("Two taps give a phase only if they are differences, which are signed.")
    taps, limits = readable(taps), (float(limits[0]), float(limits[1]))
    if taps.dtype.kind == "f":  # An infinite tap is beyond these.
        limits = max(limits[0], -1e30), min(limits[1], 1e30)
    checked = None if limits == (-math.inf, math.inf) else limits
    for members, weights, planes in zip(plan.members, plan.weights, out, strict=True):
        work = partial(_demodulate, taps, members, weights, checked, polar, planes)
        if planes.size < _WORTH_A_THREAD:
            work(0, taps.shape[1])
        else:
            in_bands(work, taps.shape[1])


def residuals(taps: np.ndarray, plan: TapPlan) -> np.ndarray | None:
    """Samples of the phasors' noise, for `estimate_noise`, from what the taps have to spare."""
    if plan.checks is None:
        return None
    rows, columns = sample_grid(*taps.shape[1:])
    samples = taps[:, rows, columns].astype(np.float32)
    if (samples[:, :2] == np.rint(samples[:, :2])).all():  # A median of whole numbers is coarse.
        samples[0] += np.arange(samples.shape[2]) * 0.618034 % 1 - 0.5
    with np.errstate(invalid="ignore"):  # An infinite tap.
        if min(plan.sizes) == 3:
            beside = slice(columns.start + 1, columns.stop + 1, columns.step)
            samples = (samples - taps[:, rows, beside]) * math.sqrt(0.5)
        return np.einsum("ft,tyx->fyx", plan.checks.astype(np.float32), samples)


@inline
def _phase_rad(re: Lanes, im: Lanes) -> Lanes:
    """Within 3e-6, which takes half the time of `angle_turns`. NaN stays NaN."""
    # The tangent of the angle from the quadrant's diagonal, and a minimax fit to its arctangent.
    across = abs(re) + 1e-37  # Which gives zero a phase of 0.
    t = (abs(im) - across) / (abs(im) + across)
    r = t * t
    high = (0.19354034 - 0.11642638 * r) + r * r * (0.05264724 - 0.01171909 * r)
    angle = t * ((0.99997722 - 0.33262282 * r) + r * r * high) + math.pi / 4
    angle = where(re < 0.0, math.pi - angle, angle)
    return min(LARGEST_PHASE_RAD, abs(where(im < 0.0, 2 * math.pi - angle, angle)))


@kernel
def _demodulate(
    taps: np.ndarray,
    members: tuple[int, ...],
    weights: tuple[tuple[float, float], ...],
    limits: tuple[float, float] | None,
    polar: bool,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """One frequency. The tables are tuples, which unroll and stay in registers."""
    for y in range(start, stop):
        for x in range(0, out.shape[2], LANES):
            lowest = highest = first = load(taps, (members[0], y, x))
            re = im = spread(0.0)
            if len(members) == 2:  # Differences, which have no offset to cancel.
                re = to_float(first) * (weights[0][0] + weights[1][0])
                im = to_float(first) * (weights[0][1] + weights[1][1])
            for k in range(1, len(members)):
                tap = load(taps, (members[k], y, x))
                lowest, highest = min(lowest, tap), max(highest, tap)
                change = to_float(tap - first)  # So that a large offset costs no precision.
                re, im = re + change * weights[k][0], im + change * weights[k][1]
            if limits is not None:
                usable = (to_float(lowest) > limits[0]) & (to_float(highest) < limits[1])
                re, im = where(usable, re, math.nan), where(usable, im, math.nan)
            if polar:
                re, im = magnitude(re, im), _phase_rad(re, im)
            store(out, (0, y, x), re)
            store(out, (1, y, x), im)
