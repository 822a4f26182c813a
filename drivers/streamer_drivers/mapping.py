"""Arrays that are read from a file without a copy, a chunk at a time."""

import math
import mmap
import os
from collections.abc import Iterator
from typing import IO

import numpy as np

from streamer.core.errors import UsageError

CHUNK_BYTES = 2**23
_LEAST_MAPPED_BYTES = 2**20
"""Less is copied: a map holds a file descriptor, and a queue can hold many small chunks."""


def spans(frames: int, frame_bytes: int, chunk_bytes: int = CHUNK_BYTES) -> Iterator[range]:
    """The frame numbers of each chunk."""
    step = max(1, chunk_bytes // frame_bytes)
    return (range(start, min(start + step, frames)) for start in range(0, frames, step))


def mapped(file: IO[bytes], offset: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """A read-only array with a memory map of its own, which goes when the array does.

    One map of the whole file would stay resident as far as it had been read.
    """
    size = math.prod(shape) * dtype.itemsize
    if os.fstat(file.fileno()).st_size < offset + size:
        raise UsageError(f"{file.name} became shorter while it was being read.")
    if size < _LEAST_MAPPED_BYTES:
        file.seek(offset)
        return np.frombuffer(file.read(size), dtype).reshape(shape)
    if hasattr(os, "posix_fadvise"):  # The disk then works while the chunk waits in its queue.
        os.posix_fadvise(file.fileno(), offset, size, os.POSIX_FADV_WILLNEED)
    lead = offset % mmap.ALLOCATIONGRANULARITY
    memory = mmap.mmap(file.fileno(), lead + size, access=mmap.ACCESS_READ, offset=offset - lead)
    return np.frombuffer(memory, dtype, offset=lead).reshape(shape)
