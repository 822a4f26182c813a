"""Copies between the host and the GPU, which are only fast from and to page-locked memory."""

import threading
from collections import deque
from collections.abc import Sequence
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
_PAGE_LOCKED = 1  # cudaMemoryTypeHost

_in_flight: deque[tuple[Any, np.ndarray]] = deque()
_in_flight_lock = threading.Lock()


def upload(array: np.ndarray, out: Array) -> None:
    """Queue a copy to `out`, of the same shape and type. `array` may change once this returns."""
    source, target = np.ascontiguousarray(array).reshape(-1), out.reshape(-1)
    if source.nbytes < _SMALL_BYTES:
        target.set(source.copy())
    elif cupy.cuda.runtime.pointerGetAttributes(source.ctypes.data).type == _PAGE_LOCKED:
        target.set(source)
        cupy.cuda.get_current_stream().synchronize()
    else:
        _upload_staged(source, target)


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
    """Each result is page-locked memory, which goes back to a pool with its last view."""
    arrays = [cupy.ascontiguousarray(each) for each in arrays]
    results = [cupyx.empty_pinned(each.shape, each.dtype) for each in arrays]
    stream = _side.after_queued_work()
    for array, result in zip(arrays, results, strict=True):
        array.get(stream, out=result, blocking=False)
    stream.synchronize()
    return results
