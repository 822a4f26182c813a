"""Decoding RAW files on one core, beside evutils."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path

from streamer.bench.harness import Figure, Setup, cost_of, installed
from streamer.bench.inputs import raw_files
from streamer.core.graph_file import load
from streamer.events.raw_file import read_raw
from streamer.running import run


def figures(setup: Setup) -> Iterator[Figure]:
    with raw_files(setup) as files:
        for name, path in files.items():
            millions = len(read_raw(path)[0].t) / 1e6
            ours = millions / cost_of(functools.partial(read_raw, path), setup.seconds).cpu_s
            theirs = millions / _evutils_s(path, setup.seconds) if installed("evutils") else None
            yield Figure(f"{name}: read_raw", "Mev/s", ours, theirs, "evutils")
            graph = load("events", path)
            once_s = run(graph).elapsed_s
            length_s = (int(read_raw(path)[0].t[-1]) - int(read_raw(path)[0].t[0])) / 1e6
            passes = max(1, round(setup.seconds / once_s))
            looped = run(graph, loop=True, duration_s=passes * length_s)
            yield Figure(f"{name}: the events graph", "Mev/s", passes * millions / looped.cpu_s)


def _evutils_s(path: Path, seconds: float) -> float:
    """The least CPU time among its ways to read a file, with or without triggers."""
    from evutils.io import EventReader

    def whole() -> None:
        with EventReader(path) as reader:
            reader.read_all()

    def in_chunks(events: int) -> None:
        with EventReader(path, n_events=events, reuse_buffers=True) as reader:
            for _ in reader:
                pass

    ways: list[Callable[[], None]] = [whole]
    ways += [functools.partial(in_chunks, 2**power) for power in (14, 16, 18)]
    return min(cost_of(way, seconds / len(ways)).cpu_s for way in ways)
