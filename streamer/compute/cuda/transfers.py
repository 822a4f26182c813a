"""Copies between the host and the GPU, which are only fast from and to page-locked memory."""

import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cupy
import cupyx
import numpy as np

from streamer.compute.bands import in_bands
from streamer.compute.processors import Array

_SMALL_BYTES = 2**16
"""The driver takes up to this much along with the command, and so does not wait."""
_PIECE_BYTES, _MOST_PIECES = 2**20, 3
"""One thread fills page-locked memory at a fifth of the bus's rate, but each costs a wake-up."""
_ALIGNMENT = 64

_in_flight: deque[tuple[Any, np.ndarray]] = deque()
_in_flight_lock = threading.Lock()


def upload(array: np.ndarray, out: Array) -> None:
    """Queue a copy to `out`, of the same shape and type. `array` may change once this returns."""
    source, target = np.ascontiguousarray(array).reshape(-1), out.reshape(-1)
    if source.nbytes < _SMALL_BYTES:
        target.set(source.copy())
    elif _is_page_locked(source):
        target.set(source)
        cupy.cuda.get_current_stream().synchronize()
    else:
        _upload_staged(source, target)


def _is_page_locked(array: np.ndarray) -> bool:
    runtime = cupy.cuda.runtime
    return bool(runtime.pointerGetAttributes(array.ctypes.data).type == runtime.memoryTypeHost)


def _upload_staged(source: np.ndarray, target: Array) -> None:
    staging = cupyx.empty_pinned(source.shape, source.dtype)
    pieces = max(1, min(source.nbytes // _PIECE_BYTES, _MOST_PIECES))

    def send(start: int, stop: int) -> None:
        piece = slice(len(source) * start // pieces, len(source) * stop // pieces)
        staging[piece] = source[piece]
        target[piece].set(staging[piece])

    in_bands(send, pieces)
    sent = cupy.cuda.Event(disable_timing=True)
    sent.record()
    with _in_flight_lock:  # The staging memory must not go back to its pool until it is read.
        _in_flight.append((sent, staging))
        while _in_flight and _in_flight[0][0].done:
            _in_flight.popleft()


class _Side(threading.local):
    """A stream for each thread's downloads, so that the GPU computes for other nodes meanwhile."""

    def __init__(self) -> None:
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self._queued = cupy.cuda.Event(disable_timing=True)

    def after_queued_work(self) -> Any:
        self._queued.record()
        self._stream.wait_event(self._queued)
        return self._stream


_side = _Side()


def download(arrays: Sequence[Array]) -> list[np.ndarray]:
    """The results share page-locked memory, which goes back to a pool with the last view of it."""
    arrays = [cupy.ascontiguousarray(each) for each in arrays]
    runs: list[_Run] = []
    offsets, size = [], 0
    for array in arrays:
        if not (runs and runs[-1].continues_with(array)):
            size += -size % _ALIGNMENT
            runs.append(_Run(array.data, size))
        offsets.append(size)
        runs[-1].size += array.nbytes
        size += array.nbytes
    memory = cupyx.empty_pinned((max(size, 1),), np.uint8)
    stream = cupy.cuda.get_current_stream() if size < _SMALL_BYTES else _side.after_queued_work()
    for run in runs:
        run.source.copy_to_host_async(memory.ctypes.data + run.offset, run.size, stream)
    stream.synchronize()
    return [
        np.ndarray(array.shape, array.dtype, memory, offset)
        for array, offset in zip(arrays, offsets, strict=True)
    ]


@dataclass
class _Run:
    """Arrays that lie end to end, as the images of a stack do, and so take one copy."""

    source: Any
    offset: int
    size: int = 0

    def continues_with(self, array: Array) -> bool:
        return array.data.mem is self.source.mem and array.data.ptr == self.source.ptr + self.size
