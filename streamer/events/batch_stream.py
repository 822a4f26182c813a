"""Turns a driver's decoded batches into the messages of an input node."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from streamer.core.input import Undecoded
from streamer.core.message import UNSET, Message
from streamer.events.decoder import EventArrays, TriggerArrays
from streamer.events.messages import EventBatch, EventPorts, Events, Triggers
from streamer.events.packets import Packet, Packetiser

LONGEST_STEP_BACK_US = 4096
"""Sensors' times step back by a few microseconds. More than this is a jump of the clock."""
LONGEST_SILENCE_US = 10_000_000
"""These inputs have no time words, so a longer one cannot be told from a jump of the clock."""

M = TypeVar("M", bound=Message)
Results = Iterator[EventPorts | Undecoded]


class BatchStream:
    """One pass over an input. A recording of what it yields as undecoded replays identically."""

    def __init__(
        self, size: tuple[int, int], packet_us: int, frame_id: str, counts: Counter[str]
    ) -> None:
        self._size = size
        self._packets = Packetiser(packet_us, LONGEST_SILENCE_US)
        self._frame_id = frame_id
        self._counts = counts
        self._offset_us = 0
        self._to_host_ns: int | None = None
        self._previous_us: int | None = None
        self._latest_us = UNSET
        self._end_us: int | None = None
        self._emitted = False
        self._owed_gaps: set[type] = set()
        self.began = False
        """Whether there has been an event or a trigger."""

    def push(self, batch: EventBatch) -> Results:
        if batch.gap:
            yield from self._break_off()
        self._offset_us = batch.offset_us
        if UNSET not in (batch.host_ns, batch.t_ns):
            self._to_host_ns = batch.host_ns - batch.t_ns
        events = self._inside(batch)
        triggers = TriggerArrays(
            np.ascontiguousarray(batch.trigger_t, np.int64),
            np.ascontiguousarray(batch.trigger_id, np.uint8),
            np.ascontiguousarray(batch.trigger_value, np.uint8),
        )
        self.began |= bool(batch.span_us or len(events.t) or len(triggers.t))
        if batch.span_us:
            yield from self._replay(batch, events, triggers)
            return
        for run, (first, stop) in enumerate(itertools.pairwise(self._run_bounds(events.t))):
            if run:
                self._counts["clock_jumps"] += 1
                yield from self._break_off()
                triggers = TriggerArrays(*(column[:0] for column in triggers))
            part = EventArrays(*(column[first:stop] for column in events))
            for t in (part.t, triggers.t):
                self._latest_us = int(t.max(initial=self._latest_us))
            complete_us = self._latest_us if batch.complete_us is None else batch.complete_us
            yield from self._messages(self._packets.push(part, triggers, complete_us))

    def finish(self) -> Results:
        return self._messages(self._packets.flush(self._latest_us))

    def _replay(self, batch: EventBatch, events: EventArrays, triggers: TriggerArrays) -> Results:
        assert batch.span_us
        start_us, end_us = batch.span_us
        if self._latest_us == UNSET:
            self._packets.begin_at(start_us)
        if batch.gap:
            self._owed_gaps = {Events, Triggers}
        self._latest_us = end_us - 1
        return self._messages(self._packets.push(events, triggers, end_us))

    def _inside(self, batch: EventBatch) -> EventArrays:
        width, height = self._size
        t, x, y, p = batch.t, batch.x, batch.y, batch.p
        if len(t) and (min(x.min(), y.min()) < 0 or x.max() >= width or y.max() >= height):
            kept = (x >= 0) & (x < width) & (y >= 0) & (y < height)
            t, x, y, p = t[kept], x[kept], y[kept], p[kept]
            self._counts["events_outside_the_sensor"] += len(kept) - len(t)
        return EventArrays(
            np.ascontiguousarray(t, np.int64),
            np.ascontiguousarray(x, np.uint16),
            np.ascontiguousarray(y, np.uint16),
            (p > 0).view(np.uint8),
        )

    def _run_bounds(self, t_us: np.ndarray) -> list[int]:
        """0, each index at which the clock has jumped back, and the length."""
        if not len(t_us):
            return [0, 0]
        jumps = (np.flatnonzero(np.diff(t_us) < -LONGEST_STEP_BACK_US) + 1).tolist()
        if self._previous_us is not None and t_us[0] - self._previous_us < -LONGEST_STEP_BACK_US:
            jumps.insert(0, 0)
        self._previous_us = int(t_us[-1])
        return [0, *jumps, len(t_us)]

    def _break_off(self) -> Results:
        yield from self.finish()
        self._latest_us, self._end_us = UNSET, None
        self._owed_gaps = {Events, Triggers} if self._emitted else set()

    def _messages(self, packets: Iterator[Packet]) -> Results:
        for start_us, end_us, (t, x, y, p), triggers in packets:
            if self._end_us not in (None, start_us):
                self._counts["clock_jumps"] += 1
                self._owed_gaps = {Events, Triggers}
            self._end_us, self._emitted = end_us, True
            batch = EventBatch(t, x, y, p, *self._size, *triggers, span_us=[start_us, end_us])
            yield Undecoded(self._placed(batch, start_us, Events in self._owed_gaps))
            events = Events(t, start_us, end_us, x, y, p, *self._size, self._frame_id)
            edges = Triggers(triggers.t, start_us, end_us, triggers.id, triggers.value)
            yield EventPorts(
                self._placed(events, start_us, self._pay_gap(Events)),
                self._placed(edges, start_us, self._pay_gap(Triggers)) if len(edges) else None,
            )

    def _pay_gap(self, kind: type) -> bool:
        owed = kind in self._owed_gaps
        self._owed_gaps.discard(kind)
        return owed

    def _placed(self, message: M, start_us: int, gap: bool) -> M:
        """Stamp a message, and repeat the looping that a recording went through."""
        message = message.replace(t_ns=1000 * start_us, gap=gap)
        if self._offset_us:
            message = message.shifted(1000 * self._offset_us)
        if self._to_host_ns is not None:
            message = message.replace(host_ns=message.t_ns + self._to_host_ns)
        return message
