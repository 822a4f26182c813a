"""The four arrays of a list of events: checking, slicing, joining and thinning them."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamer.compute.buffers import BufferPool
from streamer.compute.jit import inline, kernel
from streamer.compute.lanes import (
    LANES,
    compress,
    count_ones,
    lane_numbers,
    load,
    mask_bits,
    spread,
    store,
)
from streamer.core.errors import UsageError
from streamer.events.decoder import EventArrays

log = logging.getLogger(__name__)

DTYPES = tuple(np.dtype(each) for each in (np.int64, np.uint16, np.uint16, np.uint8))
_OUTSIDE = 0xFFFF
"""Stands for a coordinate that uint16 cannot hold. No sensor reaches it."""
_POOL = BufferPool(spare=4)

NO_EVENTS = EventArrays(*(np.frombuffer(b"", dtype) for dtype in DTYPES))


def checked(t: Any, x: Any, y: Any, p: Any) -> EventArrays:
    """Any integers as read-only int64, uint16, uint16 and uint8, which kernels are compiled for."""
    columns = [np.asarray(column) for column in (t, x, y, p)]
    for index, (column, dtype) in enumerate(zip(columns, DTYPES, strict=True)):
        if column.shape != (columns[0].size,) or (column.size and column.dtype.kind not in "biu"):
            raise UsageError("t, x, y and p must be arrays of integers, all of one length.")
        if column.dtype != dtype:
            column = _narrowed(column, dtype)
        flags = column.flags
        columns[index] = column.view() if flags.c_contiguous and flags.aligned else column.copy()
        columns[index].setflags(write=False)
    return EventArrays(*columns)


def _narrowed(column: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    if dtype == np.uint8:
        return (column > 0).view(dtype)
    narrow = column.astype(dtype)
    if dtype == np.uint16:
        narrow[(column < 0) | (narrow != column)] = _OUTSIDE
    return narrow


def sliced(events: EventArrays, start: int, stop: int | None = None) -> EventArrays:
    t, x, y, p = events
    return EventArrays(t[start:stop], x[start:stop], y[start:stop], p[start:stop])


def joined(pieces: Sequence[EventArrays]) -> EventArrays:
    """A single piece is not copied."""
    if len(pieces) < 2:
        return pieces[0] if pieces else NO_EVENTS
    return EventArrays(*(np.concatenate(parts) for parts in zip(*pieces, strict=True)))


def selected(
    events: EventArrays, kept: np.ndarray, origin: tuple[int, int] = (0, 0)
) -> EventArrays:
    """The `checked` events where the bool array `kept` is true, with `origin` (x, y) taken off."""
    count = int(np.count_nonzero(kept))
    room = -(-count // 64) * 64  # So that each column starts on a cache line.
    memory = _POOL.empty((13 * room,), np.uint8)
    t = memory[: 8 * count].view(np.int64)
    x, y = (memory[at * room : at * room + 2 * count].view(np.uint16) for at in (8, 10))
    p = memory[12 * room : 12 * room + count]
    source = (events.t.view(np.int32), *events[1:])
    _select(source, kept.view(np.uint8), origin, (t.view(np.int32), x, y, p))
    return EventArrays(t, x, y, p)


def warn_of_outside(count: int, shape: tuple[int, int]) -> None:
    if count:
        log.warning("%d events lie outside the %d×%d sensor.", count, shape[1], shape[0])


@inline
def _copy_times(source: np.ndarray, i: int, bits: int, target: np.ndarray, n: int) -> int:
    """Copy those of eight times whose bit is set. Each fills two lanes."""
    if 2 * i < len(source) and 2 * n < len(target):
        kept = (spread(bits) >> (lane_numbers() >> 1)) & 1 != 0
        store(target, (2 * n,), compress(kept, load(source, (2 * i,))))
    return n + count_ones(bits)


@kernel
def _select(
    source: tuple[np.ndarray, ...],
    keep: np.ndarray,
    origin: tuple[int, int],
    target: tuple[np.ndarray, ...],
) -> None:
    """With no branch on what is kept, which cannot be predicted."""
    t, x, y, p = source
    n = 0
    for i in range(0, len(keep), LANES):
        if n == len(target[3]):
            break
        kept = load(keep, (i,)) != 0
        store(target[1], (n,), compress(kept, load(x, (i,))) - origin[0])
        store(target[2], (n,), compress(kept, load(y, (i,))) - origin[1])
        store(target[3], (n,), compress(kept, load(p, (i,))))
        bits = mask_bits(kept)
        n = _copy_times(t, i, bits & 0xFF, target[0], n)
        n = _copy_times(t, i + LANES // 2, bits >> 8, target[0], n)
