"""Memory for arrays, aligned for SIMD and reused once nobody holds it."""

import math
import weakref
from collections import deque
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

_ALIGNMENT = 64


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """Zeros that start on a cache line, so that whole vectors load from one line each."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)


class BufferPool:
    """Lends out arrays, and takes the memory back when the last view of one is gone.

    Fresh memory costs a page fault for every 4 kB, which can be more than the kernel that fills
    it. Nobody returns an array by hand, so one that ZeroMQ or a user still holds is never reused.
    """

    def __init__(self, spare: int = 4) -> None:
        self._free: deque[memoryview] = deque(maxlen=spare)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
        count = math.prod(shape)
        size = count * np.dtype(dtype).itemsize
        memory = self._take(size)
        # An array made from a memoryview is the base of every view of it, so it dies last.
        owner = np.frombuffer(memory, dtype, count)
        weakref.finalize(owner, self._free.append, memory).atexit = False
        return owner.reshape(shape)

    def joined(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """Vectors of one type, end to end."""
        return np.concatenate(parts, out=self.empty((sum(map(len, parts)),), parts[0].dtype))

    def _take(self, size: int) -> memoryview:
        for _ in range(len(self._free)):
            try:
                memory = self._free.pop()
            except IndexError:  # Another thread took the last one.
                break
            if size <= len(memory) <= 2 * size + _ALIGNMENT:
                return memory
            self._free.appendleft(memory)
        # Some slack lets the next, slightly larger, request reuse it. Untouched pages cost nothing.
        return aligned_zeros((size + size // 4 + _ALIGNMENT,), np.uint8).data
