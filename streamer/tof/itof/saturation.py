"""The limits at which taps saturate."""

import math
import re
from collections.abc import Sequence

import numpy as np

_FULL_SCALE = re.compile(r"0b1{10,}0{0,6}")
"""A converter's highest code, in the low or the high bits of a word."""


def saturation_limits(taps: np.ndarray, stated: Sequence[float] | None) -> tuple[float, float]:
    """Taps at or beyond these are saturated.

    Where none are stated, a cycle's extreme counts if a converter would end there: at the limit
    of its type, or at 1023, 2047, 4095 and so on. By chance that costs one pixel now and then.
    """
    if stated is not None:
        return float(stated[0]), float(stated[1])
    highest = float(np.fmax.reduce(taps, axis=None))
    full = taps.dtype.kind != "f" and highest == np.iinfo(taps.dtype).max
    high = highest if full or _is_full_scale(highest) else math.inf
    if taps.dtype.kind == "u":  # Zero is a true reading of no light.
        return -math.inf, high
    lowest = float(np.fmin.reduce(taps, axis=None))
    full = taps.dtype.kind != "f" and lowest == np.iinfo(taps.dtype).min
    clipped = full or _is_full_scale(-lowest) or _is_full_scale(-lowest - 1)
    return lowest if clipped else -math.inf, high


def _is_full_scale(value: float) -> bool:
    return value.is_integer() and bool(_FULL_SCALE.fullmatch(bin(int(value))))
