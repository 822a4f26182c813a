"""Elementary functions on lanes. The coefficients are minimax fits over the reduced range."""

import math

from streamer.compute.jit import inline
from streamer.compute.lanes import (
    Lanes,
    bits_of,
    floor,
    from_bits,
    rint,
    sqrt,
    to_float,
    truncate,
    where,
)

_LOG2_E = math.log2(math.e)
_LN_2 = math.log(2)
_BITS_OF_ROOT_HALF = 0x3F3504F3


@inline
def exp(x: Lanes) -> Lanes:
    """e^x within 2e-7 of itself, plus the rounding of x. It never falls below 1e-30."""
    power = min(max(x * _LOG2_E, -100.0), 126.0)
    whole = rint(power)
    f = power - whole
    p = 0.0013264757 * f + 0.0096715231
    p = (((p * f + 0.055507338) * f + 0.24022242) * f + 0.69314698) * f + 1.0
    return from_bits(bits_of(p) + (truncate(whole) << 23))


@inline
def log(x: Lanes) -> Lanes:
    """ln x within 1e-7, plus the rounding of the result. x is positive and finite."""
    biased = (bits_of(x) + ((127 << 23) - _BITS_OF_ROOT_HALF)) >> 23
    mantissa = from_bits(bits_of(x) - ((biased - 127) << 23))
    r = (mantissa - 1.0) / (mantissa + 1.0)
    return to_float(biased - 127) * _LN_2 + r * (
        (0.41517903 * r * r + 0.66644072) * r * r + 2.0000008
    )


@inline
def angle_turns(re: Lanes, im: Lanes) -> Lanes:
    """The argument of re + i im in turns, from 0 to 1, within 1e-7 turn. That of zero is 0."""
    larger = max(abs(re), abs(im))
    ratio = min(abs(re), abs(im)) / max(larger, 1e-37)
    r = ratio * ratio
    p = ((0.0010840727 * r - 0.0053481073) * r + 0.012672310) * r - 0.021061416
    turns = ratio * (((p * r + 0.031525092) * r - 0.053026235) * r + 0.15915432)
    turns = where(abs(im) > abs(re), 0.25 - turns, turns)
    turns = where(re < 0.0, 0.5 - turns, turns)
    return where(im < 0.0, 1.0 - turns, turns)


@inline
def cos_turns(turns: Lanes) -> Lanes:
    """cos(2 pi turns) within 1e-6."""
    x = 0.25 - abs(turns - rint(turns))
    r = x * x
    return x * (((-70.993004 * r + 81.340729) * r - 41.337141) * r + 6.2831640)


@inline
def magnitude(re: Lanes, im: Lanes) -> Lanes:
    return sqrt(re * re + im * im)


@inline
def clamp(x: Lanes, low: float, high: float) -> Lanes:
    """NaN gives `low`."""
    return min(max(x, low), high)


@inline
def nearest(x: Lanes) -> Lanes:
    """The nearest whole number, with halves going up."""
    return floor(x + 0.5)
