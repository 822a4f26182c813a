"""How soon the command answers once its kernels are cached, and how much memory it takes."""

import functools
import subprocess
from collections.abc import Iterator

from streamer.bench.harness import Figure, Setup, cost_of
from streamer.bench.inputs import kinect_folders, raw_files
from streamer.bench.published import COMMAND, published


def figures(setup: Setup) -> Iterator[Figure]:
    ask = functools.partial(subprocess.run, [*COMMAND, "--help"], check=True, capture_output=True)
    yield Figure("--help", "s", cost_of(ask, setup.seconds).wall_s)
    with kinect_folders(setup) as folders, raw_files(setup) as files:
        for graph, inputs in [("kinect-depth", folders), ("event-voxels", files)]:
            name, path = next(iter(inputs.items()))
            arguments = (graph, path, "--loop", "--speed", "max", "--duration")
            published(*arguments, 0.1)  # Fills the cache.
            short, long = (published(*arguments, times * setup.seconds) for times in (2, 20))
            yield Figure(f"{graph} on {name}: first message", "s", short.first_s)
            yield Figure(f"{graph} on {name}: peak memory", "MB", short.peak_mb)
            yield Figure(f"{graph} on {name}: on ten times as much", "MB", long.peak_mb)
