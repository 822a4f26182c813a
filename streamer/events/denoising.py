"""Filters that judge each event by what the eight pixels around it did before.

Their maps have a border of one pixel, which never fires, so that every pixel has eight neighbours.
"""

import numpy as np

from streamer.compute.jit import inline, kernel
from streamer.core.errors import UsageError
from streamer.events.columns import checked, selected
from streamer.events.decoder import EventArrays
from streamer.events.messages import check_geometry
from streamer.events.pixel_times import origin_for, since, unfired

LONGEST_SUPPORT_US = 60_000_000
REVIEW_EVENTS = 16
"""A pixel is judged each time that it has fired this often. A power of two."""
_ONE, _TWO = np.uint64(1), np.uint64(2)  # Unsigned, or numba would test for an index from the end.


class NeighbourFilter:
    """Call it on each piece of a stream in turn, and it returns the events that it keeps."""

    def __init__(self, shape: tuple[int, int]) -> None:
        check_geometry(*shape[::-1])
        self.shape = (int(shape[0]), int(shape[1]))
        self._cells = (self.shape[0] + 2) * (self.shape[1] + 2)
        self.removed = 0
        """How many events it has judged to be noise."""
        self.outside = 0
        """How many it has left out because they lie outside the sensor."""

    def __call__(self, t: np.ndarray, x: np.ndarray, y: np.ndarray, p: np.ndarray) -> EventArrays:
        events = checked(t, x, y, p)
        kept = np.empty(len(events.t), bool)
        outside = self._judge(events, kept)
        result = selected(events, kept)
        self.outside += outside
        self.removed += len(kept) - len(result.t) - outside
        return result

    def _judge(self, events: EventArrays, kept: np.ndarray) -> int:
        """Fill `kept`, and return how many events lie outside."""
        raise NotImplementedError


class BackgroundFilter(NeighbourFilter):
    """Keeps an event if a neighbour's last event, kept or not, is less than `support_us` older.

    This is Delbruck's background-activity filter, for a sensor of `shape` (H, W).
    """

    def __init__(self, shape: tuple[int, int], support_us: int = 10_000) -> None:
        super().__init__(shape)
        if not 1 <= support_us <= LONGEST_SUPPORT_US:
            raise UsageError(f"support_us takes 1 to {LONGEST_SUPPORT_US}, not {support_us}.")
        self._support_us = int(support_us)
        self._last = unfired(self._cells)

    def _judge(self, events: EventArrays, kept: np.ndarray) -> int:
        return _mark_supported(*events[:3], self.shape, self._support_us, *self._last, kept)


class HotPixelFilter(NeighbourFilter):
    """Silences pixels that fire more than `ratio` times as often as their neighbours do on average.

    A limit on the rate cannot do that: one recording's hot pixels are slower than another's edges.
    A pixel is judged at every 16th of its events, on what happened since it was last judged.
    """

    def __init__(self, shape: tuple[int, int], ratio: float = 16.0) -> None:
        super().__init__(shape)
        if not 1 <= ratio < np.inf:
            raise UsageError(f"ratio takes a number of 1 or more, not {ratio}.")
        self._fewest = int(np.ceil(8 * REVIEW_EVENTS / ratio))
        # A tally is twice the pixel's events, modulo 2³², plus one while it is hot.
        self._tallies, self._reviewed = np.zeros((2, self._cells), np.uint32)

    @property
    def hot(self) -> np.ndarray:
        """bool (H, W): the pixels that are silenced now."""
        return self._tallies.reshape(self.shape[0] + 2, -1)[1:-1, 1:-1] & 1 == 1

    def _judge(self, events: EventArrays, kept: np.ndarray) -> int:
        state = (self._tallies, self._reviewed)
        return _mark_not_hot(events.x, events.y, self.shape, self._fewest, *state, kept)


@inline
def _cell(x: int, y: int, shape: tuple[int, int]) -> np.uint64:
    return np.uint64((np.int64(y) + 1) * (shape[1] + 2) + np.int64(x) + 1)


@inline
def _neighbours(cells: np.ndarray, cell: np.uint64, shape: tuple[int, int]) -> tuple[int, ...]:
    row, left = np.uint64(shape[1] + 2), cell - _ONE
    above, below = left - row, left + row
    return (
        cells[above], cells[above + _ONE], cells[above + _TWO],
        cells[left], cells[left + _TWO],
        cells[below], cells[below + _ONE], cells[below + _TWO],
    )  # fmt: skip


@kernel
def _mark_supported(
    t: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    shape: tuple[int, int],
    support_us: int,
    last_us: np.ndarray,
    origin: np.ndarray,
    kept: np.ndarray,
) -> int:
    origin_us, outside = origin[0], 0
    for i in range(len(kept)):
        if x[i] >= shape[1] or y[i] >= shape[0]:
            kept[i] = False
            outside += 1
            continue
        origin_us = origin_for(t[i], origin_us, last_us)
        cell, now_us = _cell(x[i], y[i], shape), since(origin_us, t[i])
        a, b, c, d, e, f, g, h = _neighbours(last_us, cell, shape)
        kept[i] = max(max(a, b, c, d), max(e, f, g, h)) > now_us - support_us
        last_us[cell] = now_us
    origin[0] = origin_us
    return outside


@kernel
def _mark_not_hot(
    x: np.ndarray,
    y: np.ndarray,
    shape: tuple[int, int],
    fewest: int,
    tallies: np.ndarray,
    reviewed: np.ndarray,
    kept: np.ndarray,
) -> int:
    """A pixel is hot if its neighbours fired under `fewest` times in all since its last review."""
    outside = 0
    for i in range(len(kept)):
        if x[i] >= shape[1] or y[i] >= shape[0]:
            kept[i] = False
            outside += 1
            continue
        cell = _cell(x[i], y[i], shape)
        tally = np.int64(tallies[cell]) + 2
        if (tally >> 1) & (REVIEW_EVENTS - 1) == 0:
            around = np.int64(0)
            for neighbour in _neighbours(tallies, cell, shape):
                around += np.int64(neighbour) >> 1
            fired = (around - np.int64(reviewed[cell])) & 0x7FFFFFFF
            reviewed[cell] = around
            tally = tally & ~1 | np.int64(fired < fewest)
        tallies[cell] = tally
        kept[i] = tally & 1 == 0
    return outside
