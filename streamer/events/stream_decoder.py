"""Turns a driver's encoded words into the messages of an input node."""

from collections import Counter
from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from streamer.compute.jit import given
from streamer.core.input import Undecoded
from streamer.core.message import UNSET
from streamer.events.decoder import Decoded, EventDecoder
from streamer.events.messages import DECODED, WORD_DTYPES, EventPorts, Events, EventWords, Triggers
from streamer.events.packets import Packet, Packetiser
from streamer.events.words import first_at_or_after

P = TypeVar("P", Events, Triggers)


def warm_up(encoding: str | None) -> None:
    """Compile what a stream of this encoding needs, or of any if it is not yet known."""
    for each in [encoding] if encoding else WORD_DTYPES:
        if each != DECODED:
            EventDecoder(each).decode(b"")
    first_at_or_after(given([], np.int64), 0)


class StreamDecoder:
    """One pass over an input. A recording of what it yields as undecoded replays identically."""

    def __init__(
        self, decoder: EventDecoder, packet_us: int, frame_id: str, counts: Counter[str]
    ) -> None:
        self._decoder = decoder
        self._packets = Packetiser(packet_us)
        self._frame_id = frame_id
        self._counts = counts
        self._words: EventWords | None = None
        self._emitted = False
        self._lost = False
        self._owed_gaps: set[type] = set()

    @property
    def began(self) -> bool:
        """Whether there has been an event or a trigger."""
        return self._words is not None

    def push(self, words: EventWords) -> Iterator[EventPorts | Undecoded]:
        decoder = self._decoder
        if words.gap:
            yield from self._break_off(decoder.now_us)
        if words.state is not None:
            decoder.state = words.state
        elif words.gap or self._lost:
            rest = decoder.resume(words.data)
            self._lost = rest is None
            if rest is None:
                return
            words = words.replace(data=rest, gap=True)
        state, before_us = decoder.state, decoder.complete_us
        decoded = decoder.decode(words.data)
        self._counts["events_outside_the_sensor"] += decoder.outside
        decoder.outside = 0
        if words.state is None:
            if not (self.began or len(decoded.events.t) or len(decoded.triggers.t)):
                return
            words = self._stamped(words.replace(state=state), decoded, before_us)
        self._words = words
        yield Undecoded(words)
        for events, triggers, last_us in decoded.runs():
            complete_us = decoder.complete_us if last_us is None else UNSET
            yield from self._messages(self._packets.push(events, triggers, complete_us))
            if last_us is not None:
                self._counts["clock_jumps"] += 1
                yield from self._break_off(last_us)

    def finish(self) -> Iterator[EventPorts]:
        return self._messages(self._packets.flush(self._decoder.now_us))

    def _break_off(self, last_us: int) -> Iterator[EventPorts]:
        yield from self._messages(self._packets.flush(last_us))
        self._owed_gaps = {Events, Triggers} if self._emitted else set()

    def _stamped(self, words: EventWords, decoded: Decoded, before_us: int) -> EventWords:
        """Give the words the span in which all that they hold must lie."""
        if not self.began:
            before_us = int(min(each.t[0] for each in decoded[:2] if len(each.t)))
        after_us = self._decoder.complete_us + 4096  # The low bits of any encoding's clock.
        latest_us = max([after_us, *(jump.last_us for jump in decoded.jumps)])
        return words.replace(t_ns=1000 * before_us, span_ns=1000 * max(0, latest_us - before_us))

    def _messages(self, packets: Iterator[Packet]) -> Iterator[EventPorts]:
        for start_us, end_us, (t, x, y, p), triggers in packets:
            self._emitted = True
            events = Events(t, start_us, end_us, x, y, p, *self._decoder.size, self._frame_id)
            edges = Triggers(triggers.t, start_us, end_us, triggers.id, triggers.value)
            yield EventPorts(self._placed(events), self._placed(edges) if len(edges) else None)

    def _placed(self, packet: P) -> P | None:
        """Stamp a packet, and repeat the looping and cutting that a recording went through."""
        words = self._words
        assert words is not None
        packet = packet.replace(t_ns=1000 * packet.start_us)
        if words.offset_us:
            packet = packet.shifted(1000 * words.offset_us)
        if words.host_ns != UNSET:
            packet = packet.replace(host_ns=words.host_ns + packet.t_ns - words.t_ns)
        if type(packet) in self._owed_gaps:
            self._owed_gaps.remove(type(packet))
            packet = packet.replace(gap=True)
        return packet.clipped(*words.keep_ns) if words.keep_ns else packet
