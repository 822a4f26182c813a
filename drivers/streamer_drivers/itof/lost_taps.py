"""Finds lost taps in a file, which has no sequence numbers, by comparing neighbouring cycles.

Demodulated as it stands, everything after a lost tap is wrong by a fraction of the range. No
check within one cycle shows that: four taps shifted by one are those of a farther scene.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

_THUMBNAIL = 12
_SAMPLED_SIDE = 128
# A fault is believed where it fits this much better than a change of scene does.
_CLEARLY = 20.0
# Changes under this share of the signal's power move the phase by no more than a few degrees.
_NEGLIGIBLE = 0.005


class Cycle(NamedTuple):
    number: int
    planes: list[np.ndarray]
    """Fewer than a cycle's at the end of a file that was cut. None at all if a tap was lost."""


def cycles_of(planes: Iterable[np.ndarray], taps: int, checked: bool) -> Iterator[Cycle]:
    source = iter(planes)
    held: list[np.ndarray] = []
    small: list[np.ndarray] = []
    before = None
    for index in itertools.count():
        for plane in itertools.islice(source, (3 if checked else 1) * taps - len(held)):
            held.append(plane)
            small.append(_thumbnail(plane) if checked else np.zeros(1))
        if not held:
            return
        ahead = np.array(small)
        spoiled = _spoiled(before, ahead, taps) if checked and len(held) >= taps else 0
        yield Cycle(index, [] if spoiled else held[:taps])
        if not spoiled:
            before = ahead[:taps]
        del held[: spoiled or taps], small[: spoiled or taps]


def _thumbnail(plane: np.ndarray) -> np.ndarray:
    """Means of large blocks, which hide noise and modest motion."""
    sampled = plane[
        :: max(1, len(plane) // _SAMPLED_SIDE), :: max(1, len(plane.T) // _SAMPLED_SIDE)
    ]
    values = np.nan_to_num(sampled.astype(np.float32), posinf=0, neginf=0)
    size = (min(_THUMBNAIL, values.shape[1]), min(_THUMBNAIL, values.shape[0]))
    return cv2.resize(values, size, interpolation=cv2.INTER_AREA).ravel().astype(float)


def _changes(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The mean squared difference of each pair of planes."""
    count = min(len(a), len(b))
    return np.mean((a[:count] - b[:count]) ** 2, axis=1)


def _spoiled(before: np.ndarray | None, ahead: np.ndarray, taps: int) -> int:
    """How many of the planes ahead make up a faulty cycle, or 0."""
    other = ahead[taps : 2 * taps] if before is None else before
    if len(other) < taps:
        return 0
    changes = _changes(other, ahead)
    if changes.max() <= _NEGLIGIBLE * other.var(axis=0).mean():
        return 0
    if skipped := _shift(before, ahead, taps) if before is not None else _first_shift(ahead, taps):
        return skipped
    if before is None:  # The next cycle could be the faulty one.
        third = ahead[2 * taps :]
        if len(third) < taps or _CLEARLY * _changes(other, third).max() > changes.max():
            return 0
    # A change of range or light moves several taps, so one alone is blank or repeated.
    second, worst = np.sort(changes)[-2:]
    return taps if taps > 2 and worst > _CLEARLY * second else 0


def _shift(before: np.ndarray, ahead: np.ndarray, taps: int) -> int:
    """Where the last good cycle's pattern resumes, if it does so early and then carries on."""
    unshifted = _changes(before, ahead[taps:] if len(ahead) > taps + 1 else ahead).mean()
    for start in range(taps - 1, 0, -1):
        resumed, later = ahead[start : start + taps], ahead[start + taps :]
        if len(resumed) < 2:
            continue
        misfit = _changes(before, resumed).mean()
        usual = _changes(resumed, later).mean() if len(later) else misfit
        # The allowance keeps a scene that really jumped, and so also changed its brightness, out.
        floor = 1e-4 * unshifted
        if _CLEARLY * max(misfit, usual) < unshifted and misfit <= _CLEARLY * usual + floor:
            return start
    return 0


def _first_shift(ahead: np.ndarray, taps: int) -> int:
    """With no cycle before: whether the first planes are the next cycle's, less one."""
    following = ahead[taps - 1 : 2 * taps - 1]
    misfit = min(_changes(np.delete(following, k, 0), ahead).mean() for k in range(1, taps))
    usual = _changes(following, ahead[2 * taps - 1 :]).mean()
    unshifted = _changes(ahead[:taps], ahead[taps:]).mean()
    return taps - 1 if taps > 2 and _CLEARLY * max(misfit, usual) < unshifted else 0
