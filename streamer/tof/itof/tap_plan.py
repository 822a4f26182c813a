"""Which frequency and angle each tap has, and so how taps add up to phasors."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamer.core.errors import UsageError

DEFAULT_DEGREES = (0.0, 90.0, 180.0, 270.0)
_WORST_CONDITION = 1e3


def for_each_tap(
    taps: int, frequency_hz: float | Sequence[float], tap_degrees: Sequence[float]
) -> tuple[list[float], list[float]]:
    """Each list gives either every tap or, for frequencies that take turns, one round."""
    frequencies = [float(each) for each in np.atleast_1d(frequency_hz)]
    degrees = [float(each) for each in tap_degrees]
    if not frequencies or taps % len(frequencies):
        raise UsageError(f"{taps} taps cannot be shared among {len(frequencies)} frequencies.")
    if len(degrees) != taps and len(degrees) * len(frequencies) != taps:
        each = taps // len(set(frequencies))
        even = [round(360 * tap / each, 3) for tap in range(each)]
        raise UsageError(
            f"A cycle has {taps} taps, which does not fit {len(set(frequencies))} frequency(s) "
            f"with tap_degrees {degrees}. Give a frequency_hz for each round of taps, or their "
            f"angles: evenly spaced, tap_degrees is {even}."
        )
    whole = np.repeat(frequencies, taps // len(frequencies)).tolist()
    degrees *= taps // len(degrees)
    tap_plan(tuple(whole), tuple(degrees))
    return whole, degrees


class TapPlan(NamedTuple):
    frequencies_hz: tuple[float, ...]
    """In the order in which they first come."""
    members: list[tuple[int, ...]]
    """Each frequency's taps."""
    weights: list[tuple[tuple[float, float], ...]]
    """What each of those adds to I and to Q."""
    checks: np.ndarray | None
    """(frequencies, taps): sums in which signal and offset cancel, scaled to I's noise.

    With three taps there is none, and they give the offset, which is as a rule smooth."""
    sizes: tuple[int, ...]
    """How many taps each frequency has."""


@functools.lru_cache(maxsize=16)
def tap_plan(frequency_hz: tuple[float, ...], tap_degrees: tuple[float, ...]) -> TapPlan:
    """Least squares, which for evenly spaced taps is the first bin of their DFT."""
    frequencies = tuple(dict.fromkeys(frequency_hz))
    groups = [np.flatnonzero(np.array(frequency_hz) == each) for each in frequencies]
    sizes = tuple(map(len, groups))
    members, weights = [tuple(group.tolist()) for group in groups], []
    checks = np.zeros((len(groups), len(tap_degrees)))
    for row, group in enumerate(groups):
        degrees = np.array(tap_degrees)[group]
        angles = np.radians(degrees)
        # Two taps cannot also give the offset, so they must be differences, which have none.
        model = np.stack([np.cos(angles), np.sin(angles), np.ones(len(group))], 1)[:, : len(group)]
        if len(group) < 2 or not np.linalg.cond(model) < _WORST_CONDITION:
            raise UsageError(
                f"Taps at {degrees.tolist()} degrees cannot tell the phase. That takes three "
                "different angles, or two at which the sensor reads differences, such as 0 and 90."
            )
        inverse = np.linalg.pinv(model).round(12)
        weights.append(tuple((i, q) for i, q in inverse[:2].T.astype(np.float32)))
        check = np.linalg.svd(model)[0][:, -1] if len(group) > 3 else inverse[-1]
        checks[row, group] = check * np.sqrt(np.sum(inverse[:2] ** 2) / 2 / np.sum(check**2))
    return TapPlan(frequencies, members, weights, checks if min(sizes) > 2 else None, sizes)
