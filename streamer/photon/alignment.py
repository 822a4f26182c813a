"""Temporal filters that follow a flow field, and so are tuned to each pixel's own velocity."""

import numpy as np

from streamer.compute.jit import inline, kernel
from streamer.compute.lanes import (
    Lanes,
    floor,
    lane_numbers,
    load,
    look_up,
    spread,
    store,
    to_float,
    truncate,
    where,
)
from streamer.compute.maths import clamp
from streamer.compute.pixels import each_column, each_row


@inline
def _sample(image: np.ndarray, height: int, width: int, x: Lanes, y: Lanes) -> tuple[Lanes, Lanes]:
    """The bilinear value in a flattened image, and whether the place is inside it."""
    inside = (x >= -0.5) & (x <= width - 0.5) & (y >= -0.5) & (y <= height - 0.5)
    x, y = clamp(x, 0.0, width - 1.001), clamp(y, 0.0, height - 1.001)
    left, top = floor(x), floor(y)
    place = truncate(top) * width + truncate(left)
    a, b = look_up(image, place), look_up(image, place + 1)
    c, d = look_up(image, place + width), look_up(image, place + width + 1)
    upper, lower = a + (x - left) * (b - a), c + (x - left) * (d - c)
    return upper + (y - top) * (lower - upper), inside


@kernel
def follow(frames: np.ndarray, times: np.ndarray, flow: np.ndarray, out: np.ndarray) -> None:
    """Fit a line in time along each pixel's path through `frames` (G, H × W), of 2×2 or more.

    `times` are symmetric about zero, and `flow` (2, H, W) is in pixels per unit of them. `out`
    (4, H, W) gets the mean, the slope, the sum of t² over the frames that were used, and their
    variance. Frames are used in pairs, so that a path which leaves the image stays centred.
    """
    _, height, width = flow.shape
    pairs = len(frames) // 2
    for y in each_row(0, height):
        for x in each_column(width):
            u, v = load(flow, (0, y, x)), load(flow, (1, y, x))
            columns = to_float(lane_numbers() + x)
            total = squares = moment = count = leverage = spread(0.0)
            for pair in range(pairs):
                early, late = pairs - 1 - pair, len(frames) - pairs + pair
                t = times[late]
                before, seen_before = _sample(
                    frames[early], height, width, columns - t * u, y - t * v
                )
                after, seen_after = _sample(frames[late], height, width, columns + t * u, y + t * v)
                used = where((seen_before & seen_after) | spread(pair == 0), 1.0, 0.0)
                total, count = total + used * (after + before), count + 2.0 * used
                squares += used * (after * after + before * before)
                moment, leverage = (
                    moment + used * t * (after - before),
                    leverage + used * (2 * t * t),
                )
            store(out, (3, y, x), (squares - total * total / count) / (count - 1.0))
            store(out, (0, y, x), total / count)
            store(out, (1, y, x), moment / leverage)
            store(out, (2, y, x), leverage)
