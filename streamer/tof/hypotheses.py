"""The ways in which the phases of several modulation frequencies can be unwrapped.

After Lawin, Forssén and Ovrén, "Efficient Multi-Frequency Phase Unwrapping using Kernel Density
Estimation", ECCV 2016.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np

from streamer.core.errors import UsageError

MOST_HYPOTHESES = 1024
# The paper weighs the residual of periods p and q by 1 / (p² + q²). This factor puts that on the
# scale for which its likelihood was tuned, where the Kinect's periods of 3 and 15 weigh 1.
_RESIDUAL_SCALE = 3**2 + 15**2


class Hypotheses:
    """Every set of wrap counts that a range within the unambiguous one can give.

    Ranges are measured in a unit that makes each frequency's period a whole number.
    `residual_weights` replaces the weight of chosen pairs of frequencies, by their indices.
    """

    def __init__(
        self,
        frequencies_hz: Sequence[float],
        residual_weights: Mapping[tuple[int, int], float] | None = None,
    ) -> None:
        if not len(frequencies_hz) or not all(1 <= each < math.inf for each in frequencies_hz):
            raise UsageError(f"Modulation frequencies must be positive, not {frequencies_hz}.")
        whole_hz = [round(each) for each in frequencies_hz]
        self.beat_hz = math.gcd(*whole_hz)
        """The frequency whose period is the unambiguous range."""
        self.cycles = [each // self.beat_hz for each in whole_hz]
        if max(self.cycles) > MOST_HYPOTHESES or len(whole_hz) > 8:
            raise _too_many(frequencies_hz)
        self.periods = np.array([math.lcm(*self.cycles) // each for each in self.cycles], float)
        self.wraps = np.array(_wrap_counts(self.cycles))
        """(hypotheses, frequencies), in order of range."""
        if len(self.wraps) > MOST_HYPOTHESES:
            raise _too_many(frequencies_hz)
        self.weights = {
            (i, j): _RESIDUAL_SCALE / (self.periods[i] ** 2 + self.periods[j] ** 2)
            for i, j in itertools.combinations(range(len(whole_hz)), 2)
        } | dict(residual_weights or {})

    @property
    def fused_span(self) -> float:
        """The fused phase, the mean of the unwrapped phases in turns, at the unambiguous range."""
        return float(np.mean(self.cycles))

    def whitening(self) -> np.ndarray:
        """W of shape (frequencies - 1, frequencies), such that a cost is |W (turns + wraps)|².

        The cost, a weighted sum over pairs of frequencies, is a quadratic form that is zero along
        the line on which they all agree. So it needs one term fewer than there are frequencies.
        """
        form = np.zeros((len(self.periods),) * 2)
        for (i, j), weight in self.weights.items():
            residual = np.zeros(len(self.periods))
            residual[[i, j]] = self.periods[i], -self.periods[j]
            form += weight * np.outer(residual, residual)
        values, vectors = np.linalg.eigh(form)
        return np.asarray((vectors[:, 1:] * np.sqrt(values[1:])).T)


def _wrap_counts(cycles: list[int]) -> list[tuple[int, ...]]:
    """Walk along the range. Where frequencies wrap together, noise can make any go first."""
    places = sorted({Fraction(wrap, each) for each in cycles for wrap in range(1, each)})
    found = [(0,) * len(cycles)]
    for place in places:
        before = found[-1]
        steps = [(0, 1) if (place * each).denominator == 1 else (0,) for each in cycles]
        for step in list(itertools.product(*steps))[1:]:
            found.append(tuple(count + more for count, more in zip(before, step, strict=True)))
    return found


def _too_many(frequencies_hz: Sequence[float]) -> UsageError:
    return UsageError(
        f"The frequencies {list(frequencies_hz)} Hz give more than {MOST_HYPOTHESES} ways to "
        "unwrap. Give them exactly, as multiples of one common frequency."
    )
