"""Cuts decoded events into packets on a grid of stream time, however they arrived."""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamer.compute.buffers import BufferPool
from streamer.compute.jit import given
from streamer.core.errors import UsageError
from streamer.events.decoder import EventArrays, TriggerArrays
from streamer.events.words import first_at_or_after

MOST_EVENTS = 2**24
"""In one packet: 218 MB, and a sixth of a second at the fastest rate of any camera."""

Columns = tuple[np.ndarray, ...]


class Packet(NamedTuple):
    start_us: int
    end_us: int
    events: EventArrays
    triggers: TriggerArrays


class _Backlog:
    """Columns, the first of which is time, in the pieces in which they came."""

    def __init__(self) -> None:
        self.pieces: deque[Columns] = deque()
        self._empty: Columns = ()
        self._pool = BufferPool(spare=12)

    def add(self, columns: Columns) -> None:
        self._empty = self._empty or tuple(np.empty(0, column.dtype) for column in columns)
        if len(columns[0]):
            self.pieces.append(columns)

    def take_before(self, limit_us: int) -> Columns:
        """Everything up to the first time that reaches the limit. A view, if it is in one piece."""
        taken = []
        while self.pieces:
            piece = self.pieces.popleft()
            cut = first_at_or_after(given(piece[0], np.int64), limit_us)
            if cut:
                taken.append(tuple(column[:cut] for column in piece))
            if cut < len(piece[0]):
                self.pieces.appendleft(tuple(column[cut:] for column in piece))
                break
        if len(taken) > 1:
            return tuple(self._pool.joined(parts) for parts in zip(*taken, strict=True))
        return taken[0] if taken else self._empty


class Packetiser:
    """Packets end at multiples of `packet_us`. The first begins at the first event or trigger.

    A silence that is longer than `longest_silence_us` is skipped, not filled with empty packets.
    """

    def __init__(self, packet_us: int, longest_silence_us: float = math.inf) -> None:
        self._packet_us = packet_us
        self._longest_silence_us = longest_silence_us
        self._events, self._triggers = _Backlog(), _Backlog()
        self._start_us: int | None = None

    def begin_at(self, start_us: int) -> None:
        """Have the first packet begin here, even if nothing happens until later."""
        self._start_us = start_us

    def push(self, events: Columns, triggers: Columns, complete_us: int) -> Iterator[Packet]:
        """Add what was decoded, and yield each packet that ends by `complete_us`."""
        self._events.add(events)
        self._triggers.add(triggers)
        # Until the clock has passed it, an earlier one of the other kind may still come.
        if self._start_us is None and (first := self._first_us()) is not None:
            self._start_us = first if first < complete_us else None
        while self._start_us is not None and (end_us := self._next_end_us()) <= complete_us:
            first = self._first_us()
            if first is not None and first - end_us > self._longest_silence_us:
                self._start_us = first
            else:
                yield self._cut(end_us)
        if sum(len(piece[0]) for piece in self._events.pieces) > MOST_EVENTS:
            raise UsageError(
                f"More than {MOST_EVENTS} events fall in one packet. Lower packet_us, or check "
                "that the stream is what its header says."
            )

    def flush(self, last_us: int) -> Iterator[Packet]:
        """Yield the rest of a stream whose clock stopped at `last_us`, and start afresh."""
        pieces = [*self._events.pieces, *self._triggers.pieces]
        if self._start_us is None and not pieces:
            return
        end_us = max([last_us, *(int(piece[0].max()) for piece in pieces)]) + 1
        yield from self.push((np.empty(0),), (np.empty(0),), end_us)
        if self._start_us is not None and self._start_us < end_us:
            yield self._cut(end_us)
        self._start_us = None

    def _first_us(self) -> int | None:
        waiting = [each.pieces[0] for each in (self._events, self._triggers) if each.pieces]
        return min((int(piece[0][0]) for piece in waiting), default=None)

    def _next_end_us(self) -> int:
        assert self._start_us is not None
        return (self._start_us // self._packet_us + 1) * self._packet_us

    def _cut(self, end_us: int) -> Packet:
        assert self._start_us is not None
        start_us, self._start_us = self._start_us, end_us
        events = EventArrays(*self._events.take_before(end_us))
        return Packet(start_us, end_us, events, TriggerArrays(*self._triggers.take_before(end_us)))
