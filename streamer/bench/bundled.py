"""Every bundled graph as it comes, with its simulator on the same cores, to a subscriber."""

from collections.abc import Iterator

from streamer.bench.harness import Figure, Setup
from streamer.bench.published import published
from streamer.core.graph_file import bundled_graphs, load

_TIMED_ELSEWHERE = ("kinect-fusion", "event-interpolate")


def figures(setup: Setup) -> Iterator[Figure]:
    for name in bundled_graphs():
        if name in _TIMED_ELSEWHERE or not load(name).input_names():
            continue
        for seconds in (setup.seconds, 10 * setup.seconds):
            done = published(name, "--speed", "max", "--duration", seconds)
            yield Figure(f"{name}, {seconds:g} s", "seconds/s", seconds / done.elapsed_s)
            yield Figure(f"{name}, {seconds:g} s: peak memory", "MB", done.peak_mb)
