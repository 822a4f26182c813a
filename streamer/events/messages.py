"""What event cameras produce."""

from dataclasses import field
from typing import NamedTuple, Self

import numpy as np

from streamer.core.errors import UsageError
from streamer.core.message import Message

WORD_DTYPES = {"EVT3": "<u2", "EVT2": "<u4", "EVT21": "<u8", "EVT21_LEGACY": "<u8"}
"""The encodings that we decode. In the legacy one, the halves of each word are swapped."""
DECODED = "decoded"
"""The `encoding` of a driver that yields batches, for which no decoder need be compiled."""
LARGEST_SIDE = 2048
"""Prophesee's encodings have 11 bits for each coordinate."""


def _ceil_us(t_ns: int) -> int:
    return -(-t_ns // 1000)


def _check_columns(message: Message, *names: str) -> None:
    arrays = [vars(message)[name] for name in names]
    if not all(each.dtype.kind in "biu" for each in arrays):
        raise ValueError(f"{', '.join(names)} must be arrays of integers")
    if any(each.shape != (arrays[0].size,) for each in arrays):
        raise ValueError(f"{', '.join(names)} must be lists of one length")


class _Packet(Message):
    """Everything that happened in [start_us, end_us), in the order in which the sensor sent it."""

    t: np.ndarray
    """int64 microseconds on the camera's clock. It can step back by a few."""
    start_us: int
    end_us: int

    ragged = True

    def __len__(self) -> int:
        return len(self.t)

    def __bool__(self) -> bool:
        return True

    @property
    def end_ns(self) -> int:
        return 1000 * self.end_us

    def shifted(self, by_ns: int) -> Self:
        by_us = by_ns // 1000
        moved = {name: vars(self)[name] + by_us for name in ("t", "start_us", "end_us")}
        return super().shifted(by_ns).replace(**moved)

    def clipped(self, start_ns: int, stop_ns: int) -> Self | None:
        first_us, stop_us = _ceil_us(start_ns), _ceil_us(stop_ns)
        start_us, end_us = max(self.start_us, first_us), min(self.end_us, stop_us)
        if start_us >= end_us:
            return None
        if (start_us, end_us) == (self.start_us, self.end_us):
            return self
        kept = (self.t >= first_us) & (self.t < stop_us)
        later = Message.shifted(self, 1000 * (start_us - self.start_us))
        arrays = {name: array[kept] for name, array in self.arrays().items()}
        return later.replace(start_us=start_us, end_us=end_us, **arrays)

    def _validate(self, *names: str) -> None:
        _check_columns(self, "t", *names)
        if self.start_us > self.end_us:
            raise ValueError("start_us and end_us are in the wrong order")


class Events(_Packet):
    """A packet of changes in brightness. It is empty when the scene is quiet."""

    x: np.ndarray
    """uint16, from the left."""
    y: np.ndarray
    """uint16, from the top."""
    p: np.ndarray
    """uint8: 1 for brighter, 0 for darker."""
    width: int
    height: int
    frame_id: str

    def validate(self) -> None:
        self._validate("x", "y", "p")
        check_geometry(self.width, self.height)


class Triggers(_Packet):
    """A packet of edges on the camera's trigger inputs."""

    id: np.ndarray
    """uint8, the input's number."""
    value: np.ndarray
    """uint8: 1 for a rising edge, 0 for a falling one."""

    droppable = False

    def validate(self) -> None:
        self._validate("id", "value")


class EventPorts(NamedTuple):
    events: Events | None
    triggers: Triggers | None


class Voxels(Message):
    """The events of [start_us, end_us), stamped at the centre of the part that had a stream."""

    voxels: np.ndarray
    """float32 (bins, H, W). Each event adds ±1, shared between the two nearest bins."""
    start_us: int
    end_us: int
    index: int
    """The window's number: `start_us` over its length."""
    events: int
    frame_id: str


class EventWords(Message):
    """A piece of a camera's encoded stream, cut anywhere.

    A driver gives the first four fields. The input node adds the others before recording, which
    lets each piece decode without those before it. After a loss, a driver sets `gap` and goes on
    with whole words.
    """

    data: np.ndarray
    """uint8."""
    encoding: str
    width: int | None
    height: int | None
    state: list[int] | None = None
    """The decoder's state where the piece begins."""
    span_ns: int = 0
    offset_us: int = 0
    """Added to the camera's clock, by looping."""
    keep_ns: list[int] | None = None
    """The span that was played, if it was not everything."""

    @property
    def end_ns(self) -> int:
        return self.t_ns + self.span_ns

    def shifted(self, by_ns: int) -> Self:
        keep_ns = self.keep_ns and [min(each + by_ns, 2**63 - 1) for each in self.keep_ns]
        offset_us = self.offset_us + by_ns // 1000
        return super().shifted(by_ns).replace(offset_us=offset_us, keep_ns=keep_ns)

    def clipped(self, start_ns: int, stop_ns: int) -> Self | None:
        if self.keep_ns:
            start_ns, stop_ns = max(start_ns, self.keep_ns[0]), min(stop_ns, self.keep_ns[1])
        if self.end_ns < start_ns or self.t_ns >= stop_ns:
            return None
        skipped_ns = max(0, 1000 * _ceil_us(start_ns) - self.t_ns)
        later = Message.shifted(self, skipped_ns)
        return later.replace(span_ns=self.span_ns - skipped_ns, keep_ns=[start_ns, stop_ns])

    def validate(self) -> None:
        if self.data.dtype != np.uint8 or self.data.ndim != 1:
            raise ValueError("data must be a list of bytes")
        if self.keep_ns is not None and len(self.keep_ns) != 2:
            raise ValueError("keep_ns must be two integers")


class EventBatch(Message):
    """Events and triggers that a driver has decoded itself, cut anywhere.

    A driver gives the fields up to `complete_us`, and every trigger no later than the events that
    follow it. The input node records one batch for each packet, with the other fields filled in.
    """

    t: np.ndarray
    """Integer microseconds."""
    x: np.ndarray
    """Any integers. Events outside the sensor are left out and counted."""
    y: np.ndarray
    p: np.ndarray
    """Above 0 for brighter."""
    width: int | None
    height: int | None
    trigger_t: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    trigger_id: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))
    trigger_value: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))
    complete_us: int | None = None
    """Nothing that is yet to come is earlier than this. By default, the latest time so far."""
    span_us: list[int] | None = None
    """The packet's start and end, on the camera's clock like the times above."""
    offset_us: int = 0
    """Added to the camera's clock, by looping."""

    @property
    def end_ns(self) -> int:
        return 1000 * (self.span_us[1] + self.offset_us) if self.span_us else self.t_ns

    def shifted(self, by_ns: int) -> Self:
        return super().shifted(by_ns).replace(offset_us=self.offset_us + by_ns // 1000)

    def clipped(self, start_ns: int, stop_ns: int) -> Self | None:
        assert self.span_us
        first_us, stop_us = (_ceil_us(each) - self.offset_us for each in (start_ns, stop_ns))
        span_us = [max(self.span_us[0], first_us), min(self.span_us[1], stop_us)]
        if span_us[0] >= span_us[1]:
            return None
        if span_us == self.span_us:
            return self
        events, triggers = ((t >= first_us) & (t < stop_us) for t in (self.t, self.trigger_t))
        arrays = {
            name: array[triggers if name.startswith("trigger_") else events]
            for name, array in self.arrays().items()
        }
        later = Message.shifted(self, 1000 * (span_us[0] - self.span_us[0]))
        return later.replace(span_us=span_us, **arrays)

    def validate(self) -> None:
        for names in (("t", "x", "y", "p"), ("trigger_t", "trigger_id", "trigger_value")):
            _check_columns(self, *names)
        if self.span_us is not None and len(self.span_us) != 2:
            raise ValueError("span_us must be two integers")


def check_geometry(width: object, height: object) -> None:
    for side in (width, height):
        if not isinstance(side, int | np.integer) or not 0 < side <= LARGEST_SIDE:
            raise UsageError(
                f"A sensor cannot be {width}×{height}: each side is 1 to {LARGEST_SIDE} pixels."
            )
