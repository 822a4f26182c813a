"""Finds, from the first frames and one train of edges, which edge belongs to which frame."""

from typing import NamedTuple

import numpy as np

TOLERANCE = 0.35
"""How far a pulse may be from where it is expected, as a share of the time between pulses."""
MOST_SHIFT = 6
"""By how many frames the two streams' beginnings are tried against each other."""
_LEAST_MATCHED = 0.4
_MOST_SCATTER = 0.15
"""Of a period. Pulses at another rate also fall near most frames, but by amounts that wander."""
_LEAST_FRAMES_FOR_EVIDENCE = 10
_ROUNDING_US = 1.0
_OFF_THE_BEAT = 0.02
"""Of a period, beyond the scatter."""


class Anchor(NamedTuple):
    offset_us: int
    """The event clock less the frame clock."""
    misfit: float
    """For choosing between trigger inputs: lower is better."""
    assumed: bool
    """True if only the order of arrival speaks for it."""


def usual_step_us(times_us: np.ndarray) -> float:
    """Infinite for fewer than two times. A low percentile, since losses only lengthen steps."""
    steps = np.sort(np.diff(times_us))
    return float(steps[len(steps) // 3]) if len(steps) else np.inf


class _Trial:
    """How well the edges go with the frames at one offset."""

    def __init__(self, frames_us: np.ndarray, edges_us: np.ndarray, offset_us: int) -> None:
        self.offset_us = int(offset_us)
        self.step_us = step_us = min(usual_step_us(edges_us), usual_step_us(frames_us))
        expected = frames_us + offset_us
        spanned = (expected >= edges_us[0] - step_us / 2) & (expected <= edges_us[-1] + step_us / 2)
        misses = edges_us[None] - expected[spanned, None]
        misses = misses[np.arange(len(misses)), np.abs(misses).argmin(axis=1)]
        matched = np.abs(misses) <= TOLERANCE * step_us
        self.misses_us, self._times_us = misses[matched], expected[spanned][matched]
        self.fits = bool(matched.any() and matched.mean() >= _LEAST_MATCHED)

    def scatter_us(self, least_frames: int) -> float:
        """From one frame to the next, so that drift does not count."""
        if len(self.misses_us) < least_frames:
            return np.inf
        return max(float(np.median(np.abs(np.diff(self.misses_us)))), _ROUNDING_US)

    def steady(self) -> bool:
        return len(self.misses_us) < 4 or self.scatter_us(4) <= _MOST_SCATTER * self.step_us

    def on_the_beat(self) -> bool:
        """Whether the edge that gave the offset is in line with the next few, unlike a stray."""
        if len(self.misses_us) < 4:
            return self.fits
        allowed_us = _OFF_THE_BEAT * self.step_us + 4 * self.scatter_us(4)
        return self.fits and abs(float(np.median(self.misses_us[1:6]))) <= allowed_us

    def drift(self) -> float:
        if len(self.misses_us) < 3:
            return 0.0
        return abs(float(np.polyfit(self._times_us - self._times_us[0], self.misses_us, 1)[0]))


def anchor_at(frames_us: np.ndarray, edges_us: np.ndarray, offset_us: int) -> Anchor | None:
    """For a known offset. None if these edges do not go with these frames."""
    trial = _Trial(frames_us, edges_us, offset_us)
    if not (trial.fits and trial.steady()):
        return None
    return Anchor(offset_us, float(np.median(np.abs(trial.misses_us))), assumed=False)


def anchor(frames_us: np.ndarray, edges_us: np.ndarray, first_pulse: int | None) -> Anchor | None:
    """None if these edges do not go with these frames.

    The first frame goes with the first edge that is on the beat of the others, unless its pulse is
    given, or the intervals are irregular and clearly agree at another shift.
    """
    later = [_Trial(frames_us, edges_us, t - frames_us[0]) for t in edges_us[: MOST_SHIFT + 1]]
    chosen, assumed = next((each for each in later if each.on_the_beat()), None), True
    if first_pulse is not None:
        first_us = frames_us[0] + (chosen or later[0]).offset_us
        start_us = _beat_us(edges_us[edges_us >= first_us], first_pulse)
        chosen, assumed = _Trial(frames_us, edges_us, start_us - frames_us[0]), False
    else:
        earlier = [_Trial(frames_us, edges_us, edges_us[0] - t) for t in frames_us[1:][:MOST_SHIFT]]
        ranked = sorted((*later, *earlier), key=lambda t: t.scatter_us(_LEAST_FRAMES_FOR_EVIDENCE))
        scatters_us = [each.scatter_us(_LEAST_FRAMES_FOR_EVIDENCE) for each in ranked[:2]]
        if 4 * scatters_us[0] < scatters_us[-1] < np.inf:
            chosen, assumed = ranked[0], False
    if chosen is None or not (chosen.fits and chosen.steady()):
        return None
    steps_us = usual_step_us(edges_us), usual_step_us(frames_us)
    if np.inf in steps_us:
        return Anchor(chosen.offset_us, np.inf, assumed)
    pulses_per_frame = max(steps_us[1], 1) / steps_us[0]
    return Anchor(chosen.offset_us, abs(round(pulses_per_frame) - 1) + chosen.drift(), assumed)


def _beat_us(edges_us: np.ndarray, number: int) -> int:
    """The time of an edge by its number, counting those that were lost or came before the first."""
    step_us = usual_step_us(edges_us)
    if step_us == np.inf:
        return int(edges_us[0])
    numbers = np.concatenate([[0], np.cumsum(np.rint(np.diff(edges_us) / step_us))])
    nearest = np.abs(numbers - number).argmin()
    return int(edges_us[nearest] + round((number - numbers[nearest]) * step_us))
