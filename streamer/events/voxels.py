"""Voxel grids: each event's polarity, shared between the two nearest of a few instants."""

import numpy as np

from streamer.compute.buffers import BufferPool
from streamer.compute.jit import kernel
from streamer.core.errors import UsageError
from streamer.events.columns import checked, warn_of_outside
from streamer.events.decoder import EventArrays

MOST_VOXELS = 2**28
_BLOCK = 512
_ALWAYS_US = (-(2**63), 2**63 - 1)
_POOL = BufferPool(spare=2)


def voxel_grid(
    t: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    p: np.ndarray,
    shape: tuple[int, int],
    bins: int = 5,
    window_us: tuple[int, int] | None = None,
) -> np.ndarray:
    """float32 (bins, H, W) for a sensor of `shape` (H, W). All four arrays hold integers.

    An event counts +1 if `p` is positive and -1 otherwise. The first and last bins lie at the ends
    of `window_us`, [start, end), and events outside it are left out. By default the bins run from
    the earliest event to the latest, and every event counts.
    """
    events = checked(t, x, y, p)
    grid = empty_grid(bins, *shape)
    if len(events.t):
        span_us = window_us or (int(events.t.min()), int(events.t.max()))
        warn_of_outside(accumulate(grid, events, span_us, window_us or _ALWAYS_US), shape)
    return grid


def empty_grid(bins: int, height: int, width: int) -> np.ndarray:
    if not (min(bins, height, width) > 0 and bins * height * width <= MOST_VOXELS):
        raise UsageError(
            f"A voxel grid cannot have {bins} bins of {width}×{height} pixels. It takes at least "
            "one of each, and at most 1 GiB."
        )
    grid = _POOL.empty((bins, height, width))
    grid.view(np.uint8).fill(0)  # On bytes this is memset.
    return grid


def accumulate(
    grid: np.ndarray,
    events: EventArrays,
    window_us: tuple[int, int],
    taken_us: tuple[int, int] = _ALWAYS_US,
) -> int:
    """Add the `checked` events with times in `taken_us`. Returns how many of them lie outside."""
    start_us, end_us = window_us
    bins_per_us = (len(grid) - 1) / max(end_us - start_us, 1)
    scratch = (np.empty(_BLOCK, np.uint32), np.empty((2, _BLOCK), np.float32))
    cells = grid.reshape(-1)
    return _accumulate(cells, grid.shape, *events, start_us, bins_per_us, taken_us, *scratch)


@kernel
def _accumulate(
    cells: np.ndarray,
    shape: tuple[int, int, int],
    t: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    p: np.ndarray,
    start_us: int,
    bins_per_us: float,
    taken_us: tuple[int, int],
    places: np.ndarray,
    shares: np.ndarray,
) -> int:
    """The arithmetic is apart from the sums, so that it vectorises and many cells load at once."""
    bins, height, width = shape
    to_next_bin = np.uint32(height * width if bins > 1 else 0)
    added = taken = np.int64(0)
    for first in range(0, len(t), _BLOCK):
        count = min(_BLOCK, len(t) - first)
        added_before = added
        for i in range(count):
            event = np.uint64(first + i)
            t_us, row, column = np.int64(t[event]), np.int64(y[event]), np.int64(x[event])
            in_time = (taken_us[0] <= t_us) & (t_us < taken_us[1])
            counts = in_time & (row < height) & (column < width)
            position = np.float32(min(np.maximum(t_us - start_us, 0) * bins_per_us, bins - 1))
            before = max(min(np.int32(position), np.int32(bins - 2)), np.int32(0))
            sign = np.float32((1 if p[event] > 0 else -1) if counts else 0)
            places[i] = (before * height + row) * width + column if counts else 0
            shares[1, i] = later = sign * (position - np.float32(before))
            shares[0, i] = sign - later
            added += counts
            taken += in_time
        for i in range(count if added > added_before else 0):
            cells[places[i]] += shares[0, i]
            cells[np.uint32(places[i] + to_next_bin)] += shares[1, i]
    return int(taken - added)
