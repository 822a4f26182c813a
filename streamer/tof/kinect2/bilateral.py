"""libfreenect2's 3×3 bilateral filter on phasors, and their conversion to phase and amplitude."""

import numpy as np

from streamer.compute.jit import inline, kernel
from streamer.compute.lanes import LANES, Lanes, lane_numbers, load_padded, spread, store, where
from streamer.compute.maths import angle_turns, exp, magnitude
from streamer.compute.pixels import each_column, each_row
from streamer.tof.kinect2.demodulation import AMPLITUDE_PER_MAGNITUDE
from streamer.tof.kinect2.sensor import HEIGHT, WIDTH

_SPATIAL_WEIGHTS = (0.1195716, 0.1131098, 0.1069973)  # Centre, side and corner.
_STRONG_MAGNITUDE = 4.5
_PER_DISAGREEMENT = 5 * 1.442695
_MOST_DISAGREEMENT = 2.5


@inline
def _polar(phasors: np.ndarray, y: int, f: int, x: int) -> tuple[Lanes, Lanes, Lanes]:
    return (
        load_padded(phasors, (y, f, 0, LANES + x)),
        load_padded(phasors, (y, f, 1, LANES + x)),
        load_padded(phasors, (y, f, 2, LANES + x)),
    )


@inline
def _filtered(phasors: np.ndarray, y: int, f: int, x: int) -> tuple[Lanes, Lanes, Lanes]:
    """The filtered phasor, and whether the neighbours agree enough to rule out an edge."""
    cos, sin, size = _polar(phasors, y, f, x)
    weak = size < _STRONG_MAGNITUDE
    total = spread(_SPATIAL_WEIGHTS[0])
    re, im = total * size * cos, total * size * sin
    disagreements = spread(0.0)
    smallest = size
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            if dy == 0 and dx == 0:
                continue
            other_cos, other_sin, other_size = _polar(phasors, y + dy, f, x + dx)
            disagreement = 0.5 - 0.5 * (cos * other_cos + sin * other_sin)
            used = weak | (other_size >= _STRONG_MAGNITUDE)
            likeness = where(weak, 1.0, exp(-_PER_DISAGREEMENT * disagreement))
            weight = where(used, _SPATIAL_WEIGHTS[abs(dy) + abs(dx)] * likeness, 0.0)
            total += weight
            re += weight * other_size * other_cos
            im += weight * other_size * other_sin
            disagreements += where(used, disagreement, 0.0)
            smallest = min(smallest, other_size)
    void = weak & (smallest == 0.0)
    scale = where(void, 0.0, 1.0 / total)
    return re * scale, im * scale, ~void & (disagreements < _MOST_DISAGREEMENT)


@kernel
def filter_phasors(
    phasors: np.ndarray,
    enabled: bool,
    turns: np.ndarray,
    amplitude: np.ndarray,
    smooth: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill rows of `turns` and `amplitude` (3, H, W), and of `smooth` (H, W), which is 0 or 1."""
    for y in each_row(start, stop):
        for x in each_column(WIDTH):
            columns = lane_numbers() + x
            border = (columns == 0) | (columns == WIDTH - 1)
            all_agree = spread(True)
            for f in range(3):
                if enabled and 0 < y < HEIGHT - 1:
                    re, im, agree = _filtered(phasors, y, f, x)
                    all_agree &= agree | border
                else:
                    cos, sin, size = _polar(phasors, y, f, x)
                    re, im = size * cos, size * sin
                store(turns, (f, y, x), angle_turns(re, im))
                store(amplitude, (f, y, x), AMPLITUDE_PER_MAGNITUDE * magnitude(re, im))
            store(smooth, (y, x), where(all_agree, 1, 0))
