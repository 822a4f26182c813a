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
from streamer.events.places import located

LONGEST_SUPPORT_US = 60_000_000
REVIEW_EVENTS = 16
"""A pixel is judged each time that it has fired this often. A power of two."""
_ONE = np.uint64(1)  # Unsigned, or numba would test for an index from the end.


class NeighbourFilter:
    """Call it on each piece of a stream in turn, and it returns the events that it keeps."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        check_geometry(*shape[::-1])
        self.shape = (int(shape[0]), int(shape[1]))
        self._row = self.shape[1] + 2
        self._cells = (self.shape[0] + 2) * self._row
        self.removed = 0
        """How many events it has judged to be noise."""
        self.outside = 0
        """How many it has left out because they lie outside the sensor."""

    def __call__(self, t: np.ndarray, x: np.ndarray, y: np.ndarray, p: np.ndarray) -> EventArrays:
        events, places = located(checked(t, x, y, p), self.shape, self._row, first=self._row + 1)
        kept = np.empty(len(places), bool)
        self._judge(places, events.t, kept)
        result = selected(events, kept)
        self.outside += len(t) - len(places)
        self.removed += len(places) - len(result.t)
        return result

    def _judge(self, places: np.ndarray, t: np.ndarray, kept: np.ndarray) -> None:
        raise NotImplementedError


class BackgroundFilter(NeighbourFilter):
    """Keeps an event if the last event beside it, kept or not, is less than `support_us` older.

    This is Delbruck's background-activity filter, for a sensor of `shape` (H, W).
    """

    def __init__(self, shape: tuple[int, int], support_us: int = 10_000) -> None:
        super().__init__(shape)
        if not 1 <= support_us <= LONGEST_SUPPORT_US:
            raise UsageError(f"support_us takes 1 to {LONGEST_SUPPORT_US}, not {support_us}.")
        self._support_us = int(support_us)
        self._last = unfired(self._cells)

    def _judge(self, places: np.ndarray, t: np.ndarray, kept: np.ndarray) -> None:
        _mark_supported(places, t, self._row, self._support_us, *self._last, kept)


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
        # `full` touches each page now, where `zeros` would fault in the middle of the stream.
        self._tallies, self._reviewed = np.full((2, self._cells), 0, np.uint32)

    @property
    def hot(self) -> np.ndarray:
        """bool (H, W): the pixels that are silenced now."""
        return self._tallies.reshape(self.shape[0] + 2, -1)[1:-1, 1:-1] & 1 == 1

    def _judge(self, places: np.ndarray, t: np.ndarray, kept: np.ndarray) -> None:
        _mark_not_hot(places, self._row, self._fewest, self._tallies, self._reviewed, kept)


class MaskFilter(NeighbourFilter):
    """Silences the pixels where `mask` (H, W) is true, such as hot ones that are already known."""

    def __init__(self, mask: np.ndarray) -> None:
        super().__init__(mask.shape)
        # As bits, the whole sensor fits in the second-level cache.
        self._live = np.packbits(~np.pad(mask.astype(bool), 1).reshape(-1), bitorder="little")

    def _judge(self, places: np.ndarray, t: np.ndarray, kept: np.ndarray) -> None:
        _mark_live(places, self._live, kept)


@kernel
def _mark_live(places: np.ndarray, live: np.ndarray, kept: np.ndarray) -> None:
    for i in range(len(places)):
        kept[i] = (live[np.uint32(places[i] >> 3)] >> (places[i] & 7)) & 1


@inline
def _neighbours(place: np.uint32, row: int) -> tuple[np.uint64, ...]:
    level = np.uint64(place)
    above, below = level - np.uint64(row), level + np.uint64(row)
    return (
        above - _ONE, above, above + _ONE,
        level - _ONE, level + _ONE,
        below - _ONE, below, below + _ONE,
    )  # fmt: skip


@kernel
def _mark_supported(
    places: np.ndarray,
    t: np.ndarray,
    row: int,
    support_us: int,
    beside_us: np.ndarray,
    origin: np.ndarray,
    kept: np.ndarray,
) -> None:
    """An event writes its time to its neighbours, which is twice as fast as reading theirs."""
    origin_us = origin[0]
    for i in range(len(places)):
        origin_us = origin_for(t[i], origin_us, beside_us)
        now_us = since(origin_us, t[i])
        a, b, c, d, e, f, g, h = _neighbours(places[i], row)
        kept[i] = beside_us[places[i]] > now_us - support_us
        beside_us[a] = beside_us[b] = beside_us[c] = beside_us[d] = now_us
        beside_us[e] = beside_us[f] = beside_us[g] = beside_us[h] = now_us
    origin[0] = origin_us


@inline
def _review(place: np.uint32, row: int, tallies: np.ndarray, reviewed: np.ndarray) -> int:
    """How often the neighbours have fired in all since the last call for this pixel."""
    a, b, c, d, e, f, g, h = _neighbours(place, row)
    around = (tallies[a] >> 1) + (tallies[b] >> 1) + (tallies[c] >> 1) + (tallies[d] >> 1)
    around += (tallies[e] >> 1) + (tallies[f] >> 1) + (tallies[g] >> 1) + (tallies[h] >> 1)
    before, reviewed[place] = np.int64(reviewed[place]), around
    return int((np.int64(around) - before) & 0x7FFFFFFF)


@kernel
def _mark_not_hot(
    places: np.ndarray,
    row: int,
    fewest: int,
    tallies: np.ndarray,
    reviewed: np.ndarray,
    kept: np.ndarray,
) -> None:
    """A pixel is hot if its neighbours fired under `fewest` times in all since its last review."""
    for i in range(len(places)):
        place = places[i]
        tally = np.int64(tallies[place]) + 2
        if (tally >> 1) & (REVIEW_EVENTS - 1) == 0:
            tally = tally & ~1 | np.int64(_review(place, row, tallies, reviewed) < fewest)
        tallies[place] = tally
        kept[i] = tally & 1 == 0
