"""Shared memory that has no name, and so goes with the last process that holds it."""

import contextlib
import itertools
import mmap
import os
import resource
import tempfile
import weakref
from collections import deque
from typing import Any

import numpy as np

_BYTE = np.dtype(np.uint8)
_SPARE_BYTES = 2**28
"""Of each size."""


class Segment:
    """One mapping. `key` is the same in every process."""

    def __init__(self, key: int, descriptor: int) -> None:
        self.key, self.descriptor = key, descriptor
        weakref.finalize(self, os.close, descriptor).atexit = False
        self.memory = mmap.mmap(descriptor, 0)
        self.address = np.frombuffer(self.memory, np.uint8).ctypes.data


class Lease(np.ndarray[Any, Any]):
    """A segment's bytes, and the base of every array in them. When it dies, they are free."""

    segment: Segment
    returned: tuple[Any, Any]
    """A list or deque, and what to add to it then."""

    @classmethod
    def of(cls, segment: Segment, to: Any, token: Any) -> "Lease":
        lease = cls(len(segment.memory), _BYTE, segment.memory)
        lease.segment, lease.returned = segment, (to, token)
        return lease

    def __del__(self) -> None:
        if returned := vars(self).get("returned"):
            returned[0].append(returned[1])


def lease_under(array: np.ndarray) -> Lease | None:
    base: Any = array
    while isinstance(base := base.base, np.ndarray):
        if isinstance(base, Lease) and "segment" in vars(base):
            return base
    return None


class Segments:
    """Those of one process, and those that it has been sent."""

    def __init__(self) -> None:
        # Each segment takes descriptors, and a user may keep thousands of messages.
        with contextlib.suppress(ValueError):
            most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self._keys = itertools.count(os.getpid() << 32)
        self._free: dict[int, deque[Segment]] = {}
        self._mapped: weakref.WeakValueDictionary[int, Segment] = weakref.WeakValueDictionary()

    def lease(self, size: int) -> Lease:
        size = 1 << (size - 1).bit_length()  # Pages that are never touched cost nothing.
        free = self._free.setdefault(size, deque(maxlen=max(2, min(256, _SPARE_BYTES // size))))
        try:
            segment = free.pop()
        except IndexError:
            os.ftruncate(descriptor := _nameless_file(), size)
            segment = self.mapped(next(self._keys), descriptor)
        return Lease.of(segment, free, segment)

    def mapped(self, key: int, descriptor: int) -> Segment:
        if segment := self._mapped.get(key):
            os.close(descriptor)
            return segment
        self._mapped[key] = segment = Segment(key, descriptor)
        return segment


def _nameless_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("streamer")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
