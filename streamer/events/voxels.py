"""Voxel grids: each event's polarity, shared between the two nearest of a few instants."""

import logging

import numpy as np

from streamer.compute.buffers import BufferPool
from streamer.compute.jit import kernel
from streamer.core.errors import UsageError

log = logging.getLogger(__name__)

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
    if bins < 1:
        raise UsageError(f"A voxel grid needs at least one bin, not {bins}.")
    columns = tuple(np.asarray(column) for column in (t, x, y, p))
    if any(each.dtype.kind not in "biu" or each.shape != (np.size(t),) for each in columns):
        raise UsageError("t, x, y and p must be arrays of integers, all of one length.")
    grid = empty_grid(bins, *shape)
    if not np.size(t):
        return grid
    start_us, end_us = window_us or (int(columns[0].min()), int(columns[0].max()))
    stop_us = end_us if window_us else end_us + 1
    _, outside = accumulate(grid, columns, (start_us, end_us), (start_us, stop_us))
    if outside:
        log.warning("%d events lie outside the %d×%d sensor.", outside, shape[1], shape[0])
    return grid


def empty_grid(bins: int, height: int, width: int) -> np.ndarray:
    grid = _POOL.empty((bins, height, width))
    grid.view(np.uint8).fill(0)  # On bytes this is memset.
    return grid


def accumulate(
    grid: np.ndarray,
    columns: tuple[np.ndarray, ...],
    window_us: tuple[int, int],
    taken_us: tuple[int, int],
) -> tuple[int, int]:
    """Add the events with times in `taken_us`. Returns how many were added, and how many outside."""
    t, x, y, p = (column.view() for column in columns)
    for column in (t, x, y, p):
        column.setflags(write=False)  # Or there would be a second kernel to compile.
    start_us, end_us = window_us
    bins_per_us = (len(grid) - 1) / max(end_us - start_us, 1)
    return _accumulate(grid, t, x, y, p, start_us, bins_per_us, *taken_us)  # type: ignore[no-any-return]


@kernel
def _accumulate(
    grid: np.ndarray,
    t: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    p: np.ndarray,
    start_us: int,
    bins_per_us: float,
    from_us: int,
    until_us: int,
) -> tuple[int, int]:
    bins, height, width = grid.shape
    added = outside = 0
    for i in range(len(t)):
        t_us = np.int64(t[i])
        if not from_us <= t_us < until_us:
            continue
        row, column = np.uint64(y[i]), np.uint64(x[i])  # A negative one becomes huge.
        if row >= np.uint64(height) or column >= np.uint64(width):
            outside += 1
            continue
        position = np.float32(max(t_us - start_us, 0) * bins_per_us)
        before = min(np.int64(position), bins - 1)
        sign = np.float32(2 * np.int64(p[i] > 0) - 1)
        share = sign * (position - np.float32(before))
        grid[np.uint64(before), row, column] += sign - share
        grid[np.uint64(min(before + 1, bins - 1)), row, column] += share
        added += 1
    return added, outside
