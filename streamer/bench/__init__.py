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
    figures: Iterator[Figure] = importlib.import_module(f"{__name__}.{name}").figures(setup)
    return figures
