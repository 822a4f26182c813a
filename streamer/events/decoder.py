"""A streaming decoder for Prophesee's encodings, on plain arrays."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streamer.compute.buffers import BufferPool
from streamer.compute.jit import given
from streamer.compute.lanes import LANES
from streamer.core.errors import UsageError, unknown
from streamer.events import words as kernels
from streamer.events.messages import LARGEST_SIDE, WORD_DTYPES, check_geometry
from streamer.events.words import BEFORE_JUMP_US, EVENTS, HIGH_US, LOW_US, NO_JUMP, TRIGGERS

_KERNELS = {
    "EVT3": (kernels.count_evt3, kernels.decode_evt3),
    "EVT2": (kernels.count_evt2, kernels.decode_evt2),
    "EVT21": (kernels.count_evt21, kernels.decode_evt21),
    "EVT21_LEGACY": (kernels.count_evt21, kernels.decode_evt21),
}
_NO_CLOCK = -1
_CARRIED = EVENTS  # The fields of the state before this one carry over from piece to piece.
_LIMITS = (4096, LARGEST_SIDE, 2**52, 2)
"""Of the low time bits, the row, the base and the polarity."""
_POOL = BufferPool(spare=8)


class EventArrays(NamedTuple):
    t: np.ndarray
    """int64 microseconds."""
    x: np.ndarray
    y: np.ndarray
    p: np.ndarray


class TriggerArrays(NamedTuple):
    t: np.ndarray
    id: np.ndarray
    value: np.ndarray


class Jump(NamedTuple):
    """A place where the clock stepped back, or on by over a second."""

    events_before: int
    triggers_before: int
    last_us: int


class Decoded(NamedTuple):
    events: EventArrays
    triggers: TriggerArrays
    jumps: list[Jump]

    def runs(self) -> Iterator[tuple[Any, Any, int | None]]:
        """The events and triggers between jumps, each run with its last time if a jump ends it."""
        first_event = first_trigger = 0
        for events, triggers, last_us in [*self.jumps, (None, None, None)]:
            yield (
                EventArrays(*(column[first_event:events] for column in self.events)),
                TriggerArrays(*(column[first_trigger:triggers] for column in self.triggers)),
                last_us,
            )
            first_event, first_trigger = events or 0, triggers or 0


class EventDecoder:
    """Decodes a stream piece by piece. Where it is cut, even inside a word, makes no difference.

    Events outside the sensor are left out, and counted in `outside`.
    """

    def __init__(
        self, encoding: str, width: int = LARGEST_SIDE, height: int = LARGEST_SIDE
    ) -> None:
        if encoding not in _KERNELS:
            raise unknown("encoding", encoding, _KERNELS)
        check_geometry(width, height)
        self.encoding = encoding
        self.size = (int(width), int(height))
        self.outside = 0
        self._word_bytes = np.dtype(WORD_DTYPES[encoding]).itemsize
        self.state = [_NO_CLOCK, 0, 0, 0, 0]

    @property
    def state(self) -> list[int]:
        """All that the next piece's decoding depends on, with the bytes of an unfinished word."""
        return [*self._state[:_CARRIED].tolist(), *self._unfinished]

    @state.setter
    def state(self, state: list[int]) -> None:
        fields, unfinished = state[:_CARRIED], state[_CARRIED:]
        if not (
            all(type(each) is int for each in state)
            and _CARRIED <= len(state) < _CARRIED + self._word_bytes
            and _NO_CLOCK <= fields[0] < 2**52
            and all(0 <= each < limit for each, limit in zip(fields[1:], _LIMITS, strict=True))
            and all(0 <= each < 256 for each in unfinished)
        ):
            raise UsageError(f"{state} is not the state of an {self.encoding} decoder.")
        self._state = np.zeros(kernels.STATE_SIZE, np.int64)
        self._state[:_CARRIED] = fields
        self._unfinished = bytes(unfinished)

    @property
    def complete_us(self) -> int:
        """Unless the clock jumps, nothing that is yet to come is earlier than this."""
        return int(self._state[HIGH_US])

    @property
    def now_us(self) -> int:
        return self.complete_us + int(self._state[LOW_US])

    def decode(self, data: np.ndarray | bytes) -> Decoded:
        words = self._whole_words(np.frombuffer(data, np.uint8))
        if self._state[HIGH_US] == _NO_CLOCK:
            words = self._from_first_clock(words)
        count, decode = _KERNELS[self.encoding]
        event_count, trigger_count = count(words)
        events = _event_columns(event_count + LANES)
        triggers = tuple(np.empty(trigger_count, dtype) for dtype in ("i8", "u1", "u1"))
        state, jumps = self._state, []
        state[EVENTS] = state[TRIGGERS] = 0
        while True:
            state[BEFORE_JUMP_US] = NO_JUMP
            words = words[decode(words, state, self.size, events, triggers) :]
            if state[BEFORE_JUMP_US] == NO_JUMP:
                break
            jumps.append(Jump(*state[[EVENTS, TRIGGERS, BEFORE_JUMP_US]].tolist()))
        kept = int(state[EVENTS])
        self.outside += event_count - kept
        return Decoded(
            EventArrays(*(column[:kept] for column in events)), TriggerArrays(*triggers), jumps
        )

    def resume(self, data: np.ndarray) -> np.ndarray | None:
        """Find the clock again in the bytes that follow a loss, which begin with a whole word.

        Returns the rest of them, to decode, or None if they hold no time. The loss is taken to be
        shorter than one turn of the clock. Until the stream names a row and a vector's base again,
        events count as outside the sensor, so that none is put in the wrong place.
        """
        before_us, self._unfinished = self.complete_us, b""
        words = self._whole_words(data)
        skipped = len(words) - len(self._from_first_clock(words))
        if skipped == len(words):
            return None
        high_us = self.complete_us
        if before_us != _NO_CLOCK:
            high_us = before_us + (high_us - before_us) % 2 ** (24 if self._word_bytes == 2 else 34)
        self.state = [high_us, 0, LARGEST_SIDE - 1, LARGEST_SIDE, 0]
        return data[skipped * self._word_bytes :]

    def _whole_words(self, data: np.ndarray) -> np.ndarray:
        if self._unfinished:
            data = np.concatenate([np.frombuffer(self._unfinished, np.uint8), data])
        whole = len(data) - len(data) % self._word_bytes
        self._unfinished = data[whole:].tobytes()
        if self._word_bytes < 8:
            return given(data[:whole].view(WORD_DTYPES[self.encoding]), f"u{self._word_bytes}")
        halves = data[:whole].view("<u4").reshape(-1, 2)
        return given(halves[:, ::-1] if self.encoding == "EVT21_LEGACY" else halves, np.uint32)

    def _from_first_clock(self, words: np.ndarray) -> np.ndarray:
        """Drop what comes before the first time-high word, since its time is unknown."""
        heads = words[:, 1] if words.ndim == 2 else words
        field_bits, low_bits = (12, 12) if self.encoding == "EVT3" else (28, 6)
        for start in range(0, len(heads), 4096):
            found = np.flatnonzero(heads[start : start + 4096] >> field_bits == kernels.TIME_HIGH)
            if len(found):
                first = start + found[0]
                self._state[HIGH_US] = int(heads[first]) % 2**field_bits << low_bits
                return words[first:]
        return words[:0]


def _event_columns(length: int) -> tuple[np.ndarray, ...]:
    memory = _POOL.empty((13 * length,), np.uint8)
    t, x, y, p = (memory[a * length : b * length] for a, b in ((0, 8), (8, 10), (10, 12), (12, 13)))
    return t.view(np.int64), x.view(np.uint16), y.view(np.uint16), p
