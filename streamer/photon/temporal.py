"""Weighted sums over the blocks of a window, which is how every filter here treats time."""

from functools import partial
from typing import Any

import numpy as np

from streamer.compute.bands import in_bands
from streamer.compute.buffers import aligned_zeros
from streamer.compute.jit import given, inline, kernel
from streamer.compute.lanes import (
    LANES,
    Lanes,
    load,
    load_padded,
    prefetch,
    spread,
    store,
    to_float,
)
from streamer.compute.pixels import each_column, each_layer
from streamer.compute.processors import (
    Array,
    processor_of,
)

_RUN = 32 * LANES
"""Pixels read from one block before going on to the next, which is far away in memory."""


def weighted_sums(window: Array, taps: Array, out: Array) -> Array:
    """Fill and return `out` (K, H, W) with `taps` (K, N) times `window` (N, H, W)."""
    processor = processor_of(out)
    blocks = processor.given(window, window.dtype).reshape(len(window), -1)
    if processor.is_gpu:
        extent = (-(-len(taps) // 4), 1, -(-blocks.shape[1] // 2))
        taps = processor.given(taps, np.float32)
        processor.launch(_sums_by_thread, extent, blocks, taps, out.reshape(len(taps), -1))
        return out
    by_block = given(np.pad(taps, [(0, -len(taps) % 4), (0, 0)]).T, np.float32)
    work = partial(_band, blocks, by_block, out.reshape(len(taps), -1))
    in_bands(work, -(-blocks.shape[1] // _RUN))
    return out


def _band(blocks: np.ndarray, taps: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    floats = aligned_zeros((_RUN // (2 * LANES), len(blocks), 2 * LANES))
    _weighted_sums(blocks, taps, floats, out, start * _RUN, min(stop * _RUN, blocks.shape[1]))


@inline
def _no_sums() -> tuple[Lanes, ...]:
    return spread(0.0), spread(0.0), spread(0.0), spread(0.0)


@inline
def _plus(sums: tuple[Lanes, ...], x: Lanes, t: Any) -> tuple[Lanes, ...]:
    return sums[0] + x * t[0], sums[1] + x * t[1], sums[2] + x * t[2], sums[3] + x * t[3]


@kernel
def _weighted_sums(
    blocks: np.ndarray, taps: np.ndarray, floats: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """Four sums of 32 pixels at a time, which keeps both multipliers busy."""
    for first in range(start, stop, _RUN):
        length = min(_RUN, stop - first)
        for n in range(len(blocks)):
            for x in range(0, length, LANES):
                prefetch(blocks, (min(n + 4, len(blocks) - 1), first + x))
                counts = to_float(load(blocks, (n, first + x)))
                store(floats, (x // (2 * LANES), n, x % (2 * LANES)), counts)
        for x in range(0, length, 2 * LANES):
            for k in range(0, len(out), 4):
                first_sums = second_sums = _no_sums()
                for n in range(len(blocks)):
                    a = load_padded(floats, (x // (2 * LANES), n, 0))
                    b = load_padded(floats, (x // (2 * LANES), n, LANES))
                    t = taps[np.uint64(n), k : k + 4]
                    first_sums, second_sums = _plus(first_sums, a, t), _plus(second_sums, b, t)
                for row in range(min(4, len(out) - k)):
                    store(out, (k + row, first + x), first_sums[row])
                    if x + LANES < length:
                        store(out, (k + row, first + x + LANES), second_sums[row])


@kernel
def _sums_by_thread(blocks: np.ndarray, taps: np.ndarray, out: np.ndarray) -> None:
    """For a GPU: four sums of two pixels, half an image apart, with nothing staged."""
    half, last = (blocks.shape[1] + 1) // 2, len(out) - 1
    for group in each_layer(last // 4 + 1):
        k = 4 * group
        for x in each_column(half):
            first_sums = second_sums = _no_sums()
            other = min(half + x, blocks.shape[1] - 1)
            for n in range(len(blocks)):
                t = (
                    load_padded(taps, (k, n)),
                    load_padded(taps, (min(k + 1, last), n)),
                    load_padded(taps, (min(k + 2, last), n)),
                    load_padded(taps, (min(k + 3, last), n)),
                )
                first_sums = _plus(first_sums, to_float(load_padded(blocks, (n, x))), t)
                second_sums = _plus(second_sums, to_float(load_padded(blocks, (n, other))), t)
            for row in range(4):
                if k + row <= last:
                    store(out, (k + row, x), first_sums[row])
                    store(out, (k + row, half + x), second_sums[row])
