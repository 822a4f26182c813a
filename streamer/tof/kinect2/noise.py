"""The KDE paper's model of phase noise as a function of amplitude."""

import math

import numpy as np

from streamer.compute.jit import inline, kernel
from streamer.compute.lanes import (
    Lanes,
    lane_numbers,
    load_padded,
    spread,
    sqrt,
    store,
    where,
)
from streamer.compute.maths import angle_turns
from streamer.compute.pixels import each_column, each_row
from streamer.tof.kinect2.sensor import MAX_IR, WIDTH

# For each frequency, the signal-to-noise ratio is |A a + B a² + C|. The last figure is the knee.
_MODEL = (
    (0.8211288451, -0.002601348899, -3.549793908, 5.64173671),
    (1.259642407, -0.005478390508, -4.335841127, 4.31705182),
    (0.6447928035, -0.0009627273649, -3.368205575, 6.84453530),
)
_LEAST_SIGMA_RAD = 0.001
_TOO_BRIGHT = 0.4 * MAX_IR


@inline
def _sigma_rad(amplitude: Lanes, model: tuple[float, float, float, float]) -> Lanes:
    linear, square, constant, knee = model
    ratio = abs((square * amplitude + linear) * amplitude + constant)
    arcsine = 2 * math.pi * angle_turns(sqrt(max(ratio * ratio - 1.0, 0.0)), spread(1.0))
    sigma = where(ratio > 1.0, arcsine, (math.pi / 2 * knee) / max(amplitude, knee))
    return max(sigma, _LEAST_SIGMA_RAD)


@kernel
def phase_variance(
    amplitude: np.ndarray, ir: np.ndarray, variance: np.ndarray, start: int, stop: int
) -> None:
    """Fill rows of `variance` (H, W) with the sum over frequencies.

    It is infinite for a pixel that must not vote, and NaN for one that has no phase at all.
    """
    for y in each_row(start, stop):
        for x in each_column(WIDTH):
            total = brightness = spread(0.0)
            faintest = spread(math.inf)
            for f in range(3):
                own = load_padded(amplitude, (f, y, x))
                sigma = _sigma_rad(own, _MODEL[f])
                total += sigma * sigma
                brightness += own
                faintest = min(faintest, own)
            # libfreenect2 leaves the top row out of every window, and we give what it gives.
            total = where(spread(y > 0) & (brightness < _TOO_BRIGHT), total, math.inf)
            # Taken at their word, the zeros of a saturated patch agree on a depth that is wrong.
            saturated = (faintest == 0.0) & (load_padded(ir, (y, x)) == MAX_IR)
            columns = lane_numbers() + x
            no_phase = saturated | (columns == 0) | (columns == WIDTH - 1)
            store(variance, (y, x), where(no_phase, math.nan, total))
