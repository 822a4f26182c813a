"""One node's connection between two processes: msgpack on a socket, with arrays beside it."""

import asyncio
import itertools
import socket
import struct
from collections import OrderedDict, deque
from typing import Any

import msgpack
import numpy as np

from streamer.core.message import Foreign, Message
from streamer.core.registry import find_message_type
from streamer.workers.segments import Lease, Segment, Segments, lease_under

_LENGTH = struct.Struct("<I")
_SHARED_FROM_BYTES = 2**15
_MOST_MAPPED, _MOST_MAPPED_BYTES = 256, 2**29
MOST_NEW_SEGMENTS = 250
"""In one sending. Linux passes no more descriptors at once."""


class Link:
    """The two ends take turns. An array that was sent is held until the other end lets it go."""

    def __init__(self, connection: socket.socket, segments: Segments) -> None:
        self._socket, self._segments = connection, segments
        self._numbers = itertools.count()
        self._lent: dict[int, Lease] = {}
        self._let_go: deque[int] = deque()
        self._theirs: OrderedDict[int, int] = OrderedDict()
        """The size of each segment that the other end has mapped, least recently used first."""
        self._ours: dict[int, Segment] = {}
        self._new: list[Segment] = []
        self._unmapped: list[int] = []

    def close(self) -> None:
        self._socket.close()
        self._lent.clear()
        self._ours.clear()

    def packed(self, message: Message) -> list[Any]:
        """As part of what `send` takes."""
        fields = dict(vars(message))
        arrays = {name: self._packed(fields.pop(name)) for name in message.arrays()}
        return [message.type_name, fields, arrays]

    def unpacked(self, packed: list[Any]) -> Message:
        name, fields, arrays = packed
        message = object.__new__(find_message_type(name) or Foreign)
        vars(message).update(fields, **{key: self._unpacked(*e) for key, e in arrays.items()})
        return message

    def _packed(self, array: np.ndarray) -> list[Any]:
        if array.dtype.kind not in "biufc":
            raise TypeError(f"an array of {array.dtype} cannot go to another process")
        if array.nbytes < _SHARED_FROM_BYTES:
            return [array.dtype.str, array.shape, array.tobytes()]
        if (lease := lease_under(array)) is not None and array.flags.c_contiguous:
            offset = array.ctypes.data - lease.segment.address
        else:
            lease, offset = self._segments.lease(array.nbytes), 0
            np.ndarray(array.shape, array.dtype, lease)[...] = array
        segment = lease.segment
        if segment.key not in self._theirs:
            self._theirs[segment.key] = len(lease)
            self._new.append(segment)
        self._theirs.move_to_end(segment.key)
        self._lent[number := next(self._numbers)] = lease
        return [array.dtype.str, array.shape, [segment.key, offset, number]]

    def _unpacked(self, dtype: str, shape: list[int], place: Any) -> np.ndarray:
        if isinstance(place, bytes):
            return np.frombuffer(place, dtype).reshape(shape)
        key, offset, number = place
        array = np.ndarray(shape, dtype, Lease.of(self._ours[key], self._let_go, number), offset)
        array.setflags(write=False)
        return array

    def send(self, body: Any) -> None:
        new, self._new, unmapped = self._new, [], []
        while len(self._theirs) > _MOST_MAPPED or (
            new and len(self._theirs) > 1 and sum(self._theirs.values()) > _MOST_MAPPED_BYTES
        ):
            unmapped.append(self._theirs.popitem(last=False)[0])
        let_go = [self._let_go.popleft() for _ in range(len(self._let_go))]
        data = msgpack.packb([body, let_go, [each.key for each in new], unmapped], default=_plain)
        descriptors = [each.descriptor for each in new]
        data = _LENGTH.pack(len(data)) + data
        self._socket.sendall(data[socket.send_fds(self._socket, [data], descriptors) :])

    async def readable(self) -> None:
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._socket, ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(self._socket)

    def receive(self) -> Any:
        """Raises EOFError once the other end has gone. Unpack its messages before the next."""
        while self._unmapped:
            del self._ours[self._unmapped.pop()]
        data, descriptors, *_ = socket.recv_fds(self._socket, 2**16, MOST_NEW_SEGMENTS)
        received = bytearray(data)
        while len(received) < _LENGTH.size + int.from_bytes(received[: _LENGTH.size], "little"):
            if not (more := data and self._socket.recv(2**20)):
                raise EOFError
            received += more
        body, let_go, keys, self._unmapped = msgpack.unpackb(
            memoryview(received)[_LENGTH.size :], strict_map_key=False
        )
        for key, descriptor in zip(keys, descriptors, strict=True):
            self._ours[key] = self._segments.mapped(key, descriptor)
        for number in let_go:
            del self._lent[number]
        return body


def needs_no_copy(message: Message) -> bool:
    arrays = message.arrays().values()
    return all(each.nbytes < _SHARED_FROM_BYTES or lease_under(each) is not None for each in arrays)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"a {type(value).__name__} cannot go to another process")
