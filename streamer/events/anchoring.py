"""Finds, from the first frames and pulses, which pulse belongs to which frame."""

from typing import NamedTuple

import numpy as np

TOLERANCE = 0.35
"""How far a pulse may be from where it is expected, as a share of the time between pulses."""
MOST_SHIFT = 6
"""By how many frames the two streams' beginnings are tried against each other."""
_LEAST_MATCHED = 0.6
_LEAST_FRAMES_FOR_EVIDENCE = 10
_ROUNDING_US = 3.0


class Anchor(NamedTuple):
    offset_us: int
    """The event clock less the frame clock."""
    misfit: float
    """For choosing between trigger inputs: lower is better."""
    assumed: bool
    """True if only the order of arrival speaks for it."""


def usual_step_us(times_us: np.ndarray) -> float:
    """Infinite for fewer than two times. The lower median, since losses only lengthen steps."""
    steps = np.sort(np.diff(times_us))
    return float(steps[(len(steps) - 1) // 2]) if len(steps) else np.inf


def _misses_us(frames_us: np.ndarray, starts_us: np.ndarray, offset_us: int) -> np.ndarray:
    """From each frame to its nearest pulse, for the frames that the pulses span."""
    expected = frames_us + offset_us
    slack = min(usual_step_us(starts_us), usual_step_us(frames_us)) / 2
    expected = expected[(expected >= starts_us[0] - slack) & (expected <= starts_us[-1] + slack)]
    misses = starts_us[None] - expected[:, None]
    return misses[np.arange(len(expected)), np.abs(misses).argmin(axis=1)]


def _fits(misses_us: np.ndarray, tolerance_us: float) -> bool:
    return bool(len(misses_us) and np.mean(np.abs(misses_us) <= tolerance_us) >= _LEAST_MATCHED)


def _scatter_us(misses_us: np.ndarray) -> float:
    """From one frame to the next, so that drift does not count."""
    enough = len(misses_us) >= _LEAST_FRAMES_FOR_EVIDENCE
    return float(np.percentile(np.abs(np.diff(misses_us)), 60)) if enough else np.inf


def anchor(
    frames_us: np.ndarray, starts_us: np.ndarray, offset_us: int | None, first_pulse: int | None
) -> Anchor | None:
    """None if these pulses do not go with these frames.

    The first frame goes with the first pulse, unless the offset or its pulse is given, or the
    intervals are irregular and clearly agree at another shift.
    """
    pulse_step_us, frame_step_us = usual_step_us(starts_us), usual_step_us(frames_us)
    tolerance_us = TOLERANCE * min(pulse_step_us, frame_step_us)
    if offset_us is not None:
        misses = _misses_us(frames_us, starts_us, offset_us)
        if not _fits(misses, tolerance_us):
            return None
        return Anchor(offset_us, float(np.median(np.abs(misses))), assumed=False)

    chosen = starts_us[0] - frames_us[0]
    if first_pulse:
        steps = round(first_pulse * (pulse_step_us if np.isfinite(pulse_step_us) else 0))
        chosen += (
            steps if not 0 < first_pulse < len(starts_us) else starts_us[first_pulse] - starts_us[0]
        )
    assumed = first_pulse is None
    if assumed:
        others = [
            *(starts_us[1 : MOST_SHIFT + 1] - frames_us[0]),
            *(starts_us[0] - frames_us[1 : MOST_SHIFT + 1]),
        ]
        scatter = {
            each: _scatter_us(_misses_us(frames_us, starts_us, each)) for each in (chosen, *others)
        }
        best, *rest = sorted(scatter, key=scatter.__getitem__)
        if (
            rest
            and np.isfinite(scatter[rest[0]])
            and scatter[rest[0]] > 3 * max(scatter[best], _ROUNDING_US / 3)
        ):
            chosen, assumed = best, False
    if not _fits(_misses_us(frames_us, starts_us, chosen), tolerance_us):
        return None
    known = np.isfinite(pulse_step_us) and np.isfinite(frame_step_us)
    misfit = abs(np.log(pulse_step_us / max(frame_step_us, 1))) if known else np.inf
    return Anchor(int(chosen), float(misfit), assumed)
