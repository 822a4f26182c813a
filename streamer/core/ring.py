"""A fixed amount of history, readable as one array."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from streamer.core.limits import WINDOW_BYTES, check_limit


class Ring:
    """The last `length` arrays of one shape, in memory that is allocated once.

    Each array is stored twice, `length` slots apart, so that every window is contiguous and
    reading one copies nothing. The memory is on the device of the array `like`.
    """

    def __init__(
        self, length: int, shape: tuple[int, ...], dtype: DTypeLike, like: Any = None
    ) -> None:
        self.length = length
        size = 2 * length * math.prod(shape) * np.dtype(dtype).itemsize
        check_limit(size, WINDOW_BYTES, "A window that takes {} bytes")
        self._slots = np.empty((2 * length, *shape), dtype, like=like)
        self._next = 0
        self._held = 0

    def __len__(self) -> int:
        return self._held

    def fits(self, array: np.ndarray) -> bool:
        alike = array.shape == self._slots.shape[1:] and array.dtype == self._slots.dtype
        return alike and self._beside(array)

    def _beside(self, array: np.ndarray) -> bool:
        return isinstance(array, np.ndarray) == isinstance(self._slots, np.ndarray)

    def holds(self, array: np.ndarray) -> bool:
        """Whether `array` is a view of this ring, which a later push would overwrite."""
        return self._beside(array) and bool(np.may_share_memory(array, self._slots))

    def push(self, array: np.ndarray) -> None:
        self._slots[self._next :: self.length] = array
        self._next = (self._next + 1) % self.length
        self._held = min(self._held + 1, self.length)

    def window(self) -> np.ndarray:
        """A read-only view (held, *shape), oldest first, that is valid until the next push."""
        stop = self._next + self.length
        view = self._slots[stop - self._held : stop]
        if isinstance(view, np.ndarray):
            view.setflags(write=False)
        return view

    def clear(self) -> None:
        self._held = 0
