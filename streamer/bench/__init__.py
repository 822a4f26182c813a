"""The benchmarks behind `streamer bench`. Each times streamer and its peer in the same run."""

import importlib
from collections.abc import Iterator

from streamer.bench.harness import Figure, Setup

BENCHMARKS = (
    "kinect",
    "points",
    "itof",
    "decode",
    "voxels",
    "filters",
    "sync",
    "photon",
    "video",
    "bundled",
    "graph",
    "start",
)
ON_REQUEST = ("gpu",)
"""Those that need more than a CPU, and so run only when they are named."""


def measure(name: str, setup: Setup) -> Iterator[Figure]:
    # After freeing a large block, glibc keeps temporaries off mmap. That doubles peers' speed.
    bytearray(30 * 2**20)
    figures: Iterator[Figure] = importlib.import_module(f"{__name__}.{name}").figures(setup)
    return figures
