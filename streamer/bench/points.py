"""Coloured clouds, fusion and two Kinects, from a recording to a subscriber."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from streamer.bench.harness import Figure, Setup, installed
from streamer.bench.published import published
from streamer.core.graph_file import load
from streamer.running import run


def figures(setup: Setup) -> Iterator[Figure]:
    graphs = {"kinect-points": 1, "two-kinects": 2}
    if installed("open3d"):
        graphs["kinect-fusion"] = 1
    with tempfile.TemporaryDirectory() as scratch:
        for scene in ("room", "hall"):
            take, settings = Path(scratch, f"{scene}.mcap"), {"input.scene": scene}
            graph = load("kinect-depth", set=settings | {"input.color": True})
            run(graph, record=take, duration_s=2 * setup.seconds)
            for name, cameras in graphs.items():
                done = published(name, take, "--speed", "max")
                what = f"simulated {scene}: {name}"
                yield Figure(f"{what}, each camera", "frames/s", done.messages_per_s / cameras)
                yield Figure(f"{what}, peak memory", "MB", done.peak_mb)
