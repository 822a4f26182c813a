"""Photon video and event interpolation, from a recording to a subscriber."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from streamer.bench.harness import Figure, Setup
from streamer.bench.published import published
from streamer.core.graph_file import load
from streamer.running import run


def figures(setup: Setup) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        take = Path(scratch, "take.mcap")
        for bits, rate_hz, flux in [(1, 1000, 0.3), (4, 1000, 0.3), (1, 96_800, 0.01)]:
            camera = {"bits": bits, "rate_hz": rate_hz, "flux": flux, "hot_pixels": 0.04}
            graph = load("spad-counts", set={f"input.{k}": v for k, v in camera.items()})
            seconds = min(1.0, 50_000 / rate_hz)
            run(graph, record=take, duration_s=seconds, overwrite=True)
            what = f"512×256, {bits} bit(s) at {rate_hz} Hz"
            yield from _timed(what, "spad-video", take, ("learned", "merge"), 2 * setup.seconds)
        for width, height, seconds in [(346, 260, 0.4), (1280, 720, 0.2)]:
            sizes = {"width": width, "height": height, "frame_width": width, "frame_height": height}
            for colours in ("mono", "rgb"):
                rig = {f"*.{k}": v for k, v in (sizes | {"frame_format": colours}).items()}
                graph = load("event-sync", set=rig)
                run(graph, record=take, duration_s=seconds * setup.seconds + 0.04, overwrite=True)
                what = f"{width}×{height} {colours}, 8 times"
                yield from _timed(what, "event-interpolate", take, ("learned", "blend"), None)


def _timed(
    what: str, graph: str, take: Path, methods: tuple[str, ...], looped_s: float | None
) -> Iterator[Figure]:
    looping = ("--loop", "--duration", looped_s) if looped_s else ()
    for method in methods:
        done = published(graph, take, f"--set=video.method={method}", "--speed=max", *looping)
        yield Figure(f"{what}: {method}", "frames/s", done.messages_per_s)
        yield Figure(f"{what}: {method}, peak memory", "MB", done.peak_mb)
