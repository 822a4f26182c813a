"""What event cameras produce."""

from typing import NamedTuple, Self

import numpy as np

from streamer.core.errors import UsageError
from streamer.core.message import Message

WORD_DTYPES = {"EVT3": "<u2", "EVT2": "<u4", "EVT21": "<u8", "EVT21_LEGACY": "<u8"}
"""The encodings that we decode. In the legacy one, the halves of each word are swapped."""
LARGEST_SIDE = 2048
"""Prophesee's encodings have 11 bits for each coordinate."""


def _ceil_us(t_ns: int) -> int:
    return -(-t_ns // 1000)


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
        arrays = [vars(self)[name] for name in ("t", *names)]
        if not all(isinstance(each, np.ndarray) and each.dtype.kind in "biu" for each in arrays):
            raise ValueError(f"t, {', '.join(names)} must be arrays of integers")
        if any(each.shape != (self.t.size,) for each in arrays):
            raise ValueError(f"t, {', '.join(names)} must be lists of one length")
        if not (type(self.start_us) is type(self.end_us) is int and self.start_us <= self.end_us):
            raise ValueError("start_us and end_us must be integers, in that order")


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
    lets each piece decode without those before it.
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
        if not isinstance(self.data, np.ndarray) or self.data.dtype != np.uint8:
            raise ValueError("data must be an array of bytes")


def check_geometry(width: object, height: object) -> None:
    for side in (width, height):
        if not isinstance(side, int | np.integer) or not 0 < side <= LARGEST_SIDE:
            raise UsageError(
                f"A sensor cannot be {width}×{height}: each side is 1 to {LARGEST_SIDE} pixels."
            )
