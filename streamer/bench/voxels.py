"""A five-bin voxel grid of 50 ms of events, beside tonic."""

import functools
from collections.abc import Iterator

import numpy as np

from streamer.bench.harness import Figure, Setup, cost_of, installed
from streamer.bench.inputs import raw_files
from streamer.events.decoder import EventArrays
from streamer.events.raw_file import read_header, read_raw
from streamer.events.voxels import voxel_grid

_BINS, _WINDOW_US = 5, 50_000


def figures(setup: Setup) -> Iterator[Figure]:
    with raw_files(setup) as files:
        for name, path in files.items():
            header, (everything, _) = read_header(path), read_raw(path)
            shape = (header.height or 2048, header.width or 2048)
            first = everything.t < everything.t[0] + _WINDOW_US
            window = EventArrays(*(column[first] for column in everything))
            for events in (window, everything)[: 1 if first.all() else 2]:
                grid = functools.partial(voxel_grid, *events, shape, _BINS)
                ours = 1e3 * cost_of(grid, setup.seconds / 2).cpu_s
                theirs = _tonic_ms(events, shape, setup.seconds / 2) if installed("tonic") else None
                yield Figure(f"{name}: {len(events.t):,} events", "ms", ours, theirs, "tonic")


def tonic_table(events: EventArrays) -> np.ndarray:
    table = np.rec.fromarrays(events, dtype=[("t", "i8"), ("x", "i2"), ("y", "i2"), ("p", "i1")])
    return np.asarray(table)


def _tonic_ms(events: EventArrays, shape: tuple[int, int], seconds: float) -> float:
    from tonic.functional import to_voxel_grid_numpy

    grid = functools.partial(to_voxel_grid_numpy, tonic_table(events), (*shape[::-1], 2), _BINS)
    return 1e3 * cost_of(grid, seconds).cpu_s
