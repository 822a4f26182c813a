"""Weighted sums over the blocks of a window, which is how every filter here treats time."""

from functools import partial

import numpy as np

from streamer.compute.bands import in_bands
from streamer.compute.buffers import aligned_zeros
from streamer.compute.jit import given, kernel
from streamer.compute.lanes import LANES, load, load_padded, prefetch, spread, store, to_float

_RUN = 32 * LANES
"""Pixels read from one block before going on to the next, which is far away in memory."""


def weighted_sums(window: np.ndarray, taps: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Fill and return `out` (K, H, W) with `taps` (K, N) times `window` (N, H, W)."""
    blocks = given(window, window.dtype).reshape(len(window), -1)
    by_block = given(np.pad(taps, [(0, -len(taps) % 4), (0, 0)]).T, np.float32)
    work = partial(_band, blocks, by_block, out.reshape(len(taps), -1))
    in_bands(work, -(-blocks.shape[1] // _RUN))
    return out


def _band(blocks: np.ndarray, taps: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    floats = aligned_zeros((_RUN // (2 * LANES), len(blocks), 2 * LANES))
    _weighted_sums(blocks, taps, floats, out, start * _RUN, min(stop * _RUN, blocks.shape[1]))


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
                a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = spread(0.0)
                for n in range(len(blocks)):
                    a = load_padded(floats, (x // (2 * LANES), n, 0))
                    b = load_padded(floats, (x // (2 * LANES), n, LANES))
                    t = taps[np.uint64(n), k : k + 4]
                    a0, a1, a2, a3 = a0 + a * t[0], a1 + a * t[1], a2 + a * t[2], a3 + a * t[3]
                    b0, b1, b2, b3 = b0 + b * t[0], b1 + b * t[1], b2 + b * t[2], b3 + b * t[3]
                for row in range(min(4, len(out) - k)):
                    store(out, (k + row, first + x), (a0, a1, a2, a3)[row])
                    if x + LANES < length:
                        store(out, (k + row, first + x + LANES), (b0, b1, b2, b3)[row])
