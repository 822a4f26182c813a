"""Kinect decoding, alone and from file to subscriber, beside libfreenect2."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streamer.bench.harness import Figure, Setup, cost_of
from streamer.bench.inputs import kinect_folders
from streamer.bench.libfreenect2 import DepthProcessor
from streamer.bench.published import published
from streamer.core.graph_file import load
from streamer.running import stream
from streamer.tof.kinect2.decoder import KinectDecoder
from streamer.tof.kinect2.messages import KinectRaw

_PEER = "libfreenect2"


def figures(setup: Setup) -> Iterator[Figure]:
    with kinect_folders(setup) as folders:
        for name, folder in folders.items():
            (raw,) = stream(load("kinect-depth", folder), "input.raw", duration_s=0.01)
            assert isinstance(raw, KinectRaw)
            yield from _decoding(name, raw, "standard", setup)
            yield from (kde := list(_decoding(name, raw, "kde", setup)))
            yield from _publishing(name, folder, kde[0].theirs, setup)
            pooled = ("--set", "depth.method=pooled", "--loop", "--speed", "max", "--duration")
            run = published("kinect-depth", folder, *pooled, 5 * setup.seconds)
            yield Figure(f"{name}: pooled, file to subscriber", "frames/s", run.messages_per_s)


def _decoding(name: str, raw: KinectRaw, method: str, setup: Setup) -> Iterator[Figure]:
    decoder = KinectDecoder(raw.p0, raw.ir, method=method)
    ours = 1e3 * cost_of(lambda: decoder.decode(raw.packet), setup.seconds).cpu_s
    peer = DepthProcessor(setup.libfreenect2, method, raw) if setup.libfreenect2 else None
    theirs = 1e3 * cost_of(peer.decode, setup.seconds).cpu_s if peer else None
    yield Figure(f"{name}: {method}, CPU a frame", "ms", ours, theirs, _PEER)
    if peer:
        depth_mm = 1e3 * np.nan_to_num(decoder.decode(raw.packet).depth[:, ::-1])
        differing = float(np.sum(np.abs(depth_mm - peer.depth_mm) > 1))
        yield Figure(f"{name}: {method}, over 1 mm from {_PEER}", "pixels", differing)


def _publishing(name: str, folder: Path, peer_ms: float | None, setup: Setup) -> Iterator[Figure]:
    looped = ("kinect-depth", folder, "--loop", "--duration")
    flat_out = published(*looped, 5 * setup.seconds, "--speed", "max")
    cpu_ms = 1e3 * flat_out.cpu_s / flat_out.messages
    yield Figure(f"{name}: file to subscriber, CPU a frame", "ms", cpu_ms, peer_ms, _PEER)
    yield Figure(f"{name}: file to subscriber", "frames/s", flat_out.messages_per_s)
    live = published(*looped, 5 * setup.seconds, "--live")
    p99_ms = float(np.percentile(live.latencies_ms, 99))
    yield Figure(f"{name}: p99 latency at 30 frames/s", "ms", p99_ms)
