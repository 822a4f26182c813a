"""Cuts a stream of events into windows of time, or of a number of events."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamer.core.errors import UsageError
from streamer.events.columns import checked, joined, sliced
from streamer.events.decoder import EventArrays
from streamer.events.words import first_at_or_after


class EventWindow(NamedTuple):
    start_us: int
    end_us: int
    events: EventArrays


class Part(NamedTuple):
    """What is newly known to belong to the window [start_us, end_us), in order of arrival."""

    start_us: int
    end_us: int
    pieces: list[EventArrays]
    covered_us: tuple[int, int] | None
    """Set in a window's last part: the span of it that had a stream."""


class TimeWindows:
    """Windows that begin at multiples of `window_us`, handed out in parts as their events come.

    An event goes to the window of its own time. So a window stays open until the clock is
    `step_back_us` past its end, and an event that is later still goes to the oldest open one.
    """

    def __init__(self, window_us: int, step_back_us: int) -> None:
        if not (window_us >= 1 and step_back_us >= 0):
            raise UsageError(
                f"window_us is 1 or more and step_back_us 0 or more, not {window_us} and "
                f"{step_back_us}."
            )
        self._window_us, self._step_back_us = int(window_us), int(step_back_us)
        self._held: deque[EventArrays] = deque()
        self._from_us = self._until_us = 0
        """The span of the stream whose windows are still open."""

    def push(self, events: EventArrays, start_us: int, end_us: int) -> Iterator[Part]:
        """Add the `checked` events of [start_us, end_us). None may be later than that."""
        if start_us != self._until_us and not self._from_us <= start_us < self._end_us():
            yield from self.flush()
        if self._from_us >= self._until_us:
            self._from_us = start_us
        self._until_us = end_us
        if len(events.t):
            self._held.append(events)
        while self._end_us() + self._step_back_us <= end_us:
            yield self._part(last=True)
        if self._held:
            yield self._part(last=False)

    def flush(self) -> Iterator[Part]:
        """Close every window that has had any of the stream."""
        while self._from_us < self._until_us or self._held:
            yield self._part(last=True)

    def _end_us(self) -> int:
        return (self._from_us // self._window_us + 1) * self._window_us

    def _part(self, last: bool) -> Part:
        end_us, covered_us = self._end_us(), None
        if last:
            covered_us = (self._from_us, max(self._from_us, min(end_us, self._until_us)))
            self._from_us = end_us
        return Part(end_us - self._window_us, end_us, self._take_before(end_us), covered_us)

    def _take_before(self, end_us: int) -> list[EventArrays]:
        taken: list[EventArrays] = []
        left: list[EventArrays] = []
        while self._held:
            piece = self._held.popleft()
            cut = first_at_or_after(piece.t, end_us)
            closed = cut + first_at_or_after(piece.t[cut:], end_us + self._step_back_us)
            taken.append(sliced(piece, 0, cut))
            if closed > cut and (late := piece.t[cut:closed] < end_us).any():
                taken.append(checked(*(column[cut:closed][late] for column in piece)))
                left.append(checked(*(column[cut:closed][~late] for column in piece)))
                cut = closed
            if cut < len(piece.t):
                left.append(sliced(piece, cut))
            if closed < len(piece.t):
                break
        self._held.extendleft(reversed(left))
        return [piece for piece in taken if len(piece.t)]


class CountWindows:
    """Windows of `count` events. Each ends just after its latest event, where the next begins.

    One that has not filled after `longest_us` ends there, so that a quiet scene holds nothing up.
    """

    def __init__(self, count: int, longest_us: int) -> None:
        if count < 1:
            raise UsageError(f"A window holds 1 event or more, not {count}.")
        self._count, self._longest_us = int(count), longest_us
        self._held: list[EventArrays] = []
        self._missing = self._count
        self._from_us = self._until_us = 0

    def push(self, events: EventArrays, start_us: int, end_us: int) -> Iterator[EventWindow]:
        """Add the `checked` events of [start_us, end_us). None may be later than that."""
        if start_us != self._until_us:
            yield from self.flush()
            self._from_us = start_us
        self._until_us = end_us
        while True:
            limit_us = self._from_us + self._longest_us
            if cut := first_at_or_after(events.t[: self._missing], limit_us):
                self._held.append(sliced(events, 0, cut))
                self._missing -= cut
                events = sliced(events, cut)
            if not self._missing:
                latest_us = max(int(piece.t.max()) for piece in self._held)
                yield self._window(max(latest_us + 1, self._from_us))
            elif limit_us <= end_us:
                yield self._window(limit_us)
            else:
                return

    def flush(self) -> Iterator[EventWindow]:
        """The events that are left over, if there are any."""
        if self._held:
            yield self._window(self._until_us)

    def _window(self, end_us: int) -> EventWindow:
        window = EventWindow(self._from_us, end_us, joined(self._held))
        self._held, self._missing, self._from_us = [], self._count, end_us
        return window


def windows_by_time(
    t: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    p: np.ndarray,
    window_us: int,
    step_back_us: int = 32,
) -> Iterator[EventWindow]:
    """Each window from the earliest event's to the latest's, empty ones too. See `TimeWindows`."""
    windows, events = TimeWindows(window_us, step_back_us), checked(t, x, y, p)
    start_us, end_us = _span_us(events)
    # Told of a stream that ends with a window and its wait, it gives each window in one part.
    closed_us = end_us + -end_us % window_us + step_back_us
    for part in windows.push(events, start_us, closed_us):
        yield EventWindow(part.start_us, part.end_us, joined(part.pieces))


def windows_by_count(
    t: np.ndarray, x: np.ndarray, y: np.ndarray, p: np.ndarray, count: int
) -> Iterator[EventWindow]:
    """Windows of `count` events, and then one of the rest."""
    events = checked(t, x, y, p)
    start_us, end_us = _span_us(events)
    windows = CountWindows(count, longest_us=end_us - start_us + 1)
    yield from windows.push(events, start_us, end_us)
    yield from windows.flush()


def _span_us(events: EventArrays) -> tuple[int, int]:
    return (int(events.t.min()), int(events.t.max()) + 1) if len(events.t) else (0, 0)
