"""Keeps the events of a rectangle."""

import numpy as np

from streamer.compute.jit import kernel
from streamer.core.errors import UsageError
from streamer.events.columns import checked, selected
from streamer.events.decoder import EventArrays
from streamer.events.messages import LARGEST_SIDE


def crop(
    t: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    p: np.ndarray,
    *,
    left: int = 0,
    top: int = 0,
    width: int,
    height: int,
) -> EventArrays:
    """The events inside the rectangle, whose top left pixel becomes (0, 0)."""
    for start, length in ((left, width), (top, height)):
        if not 0 <= start < start + length <= LARGEST_SIDE:
            raise UsageError(
                f"A crop cannot be {width}×{height} from ({left}, {top}). It takes at least one "
                f"pixel, and coordinates run from 0 to {LARGEST_SIDE - 1}."
            )
    events, origin = checked(t, x, y, p), (int(left), int(top))
    kept = np.empty(len(events.t), bool)
    _mark_inside(events.x, events.y, origin, (int(width), int(height)), kept)
    return selected(events, kept, origin)


@kernel
def _mark_inside(
    x: np.ndarray, y: np.ndarray, origin: tuple[int, int], size: tuple[int, int], kept: np.ndarray
) -> None:
    width, height = np.uint16(size[0]), np.uint16(size[1])
    for i in range(len(kept)):  # Left of the origin, an unsigned difference is large.
        kept[i] = (np.uint16(x[i] - origin[0]) < width) & (np.uint16(y[i] - origin[1]) < height)
