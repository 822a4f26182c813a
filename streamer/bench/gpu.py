"""The CUDA device beside the CPU. Every figure begins and ends in the host's memory."""

import functools
import itertools
import math
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from streamer.bench.arrivals import arrivals, steady_rate_hz
from streamer.bench.harness import Figure, Setup, cost_of
from streamer.bench.inputs import kinect_folders
from streamer.bench.published import published
from streamer.compute.processors import processor_for, to_host
from streamer.core.devices import Device, choose_device
from streamer.core.graph_file import load
from streamer.photon.edges import EdgeDetector
from streamer.photon.flow import FlowEstimator
from streamer.photon.nodes import FindEdges
from streamer.running import stream
from streamer.tof.kinect2.decoder import KinectDecoder

_RATE_HZ, _SIDE, _BLOCK = 100_000, 512, 100
_CUBE_S = 1.0
"""3.3 GB. Each seam of the loop costs a window of 96 blocks, in which nothing is output."""
_CPU_STREAM_S = 0.15
"""Enough for 55 outputs at a stride of one block, which take the CPU about a second."""


def figures(setup: Setup) -> Iterator[Figure]:
    choose_device("cuda")
    with kinect_folders(setup) as folders:
        for name, folder in folders.items():
            yield from _kinect_arrays(name, folder, setup)
        yield from _kinect_graph(name, folder, setup)
    with tempfile.TemporaryDirectory() as scratch:
        cube = Path(scratch, "cube.npy")
        for photons in (1, 20):
            _write_cube(cube, photons)
            yield from _photon_arrays(f"light {photons}", cube, setup)
            yield from _edges_graph(f"light {photons}: spad-edges", cube, setup)


def _both(what: str, unit: str, measure: Callable[[Device], float]) -> Figure:
    return Figure(what, unit, measure("cuda"), measure("cpu"), "CPU")


def _median_ms(call: Callable[[Any], object], inputs: list[Any], setup: Setup) -> float:
    in_turn = itertools.cycle(inputs)
    call(inputs[0])  # A GPU records on its second call, which `cost_of` makes to warm up.
    return 1e3 * cost_of(lambda: call(next(in_turn)), setup.seconds / 2).wall_s


def _kinect_arrays(name: str, folder: Path, setup: Setup) -> Iterator[Figure]:
    raws: list[Any] = list(stream(load("kinect-depth", folder), "input.raw", duration_s=1))

    def frame_ms(method: str, device: Device) -> float:
        decoder = KinectDecoder(raws[0].p0, raws[0].ir, device=device, method=method)
        return _median_ms(decoder.decode, [np.array(raw.packet) for raw in raws], setup)

    for method in ("kde", "standard", "pooled"):
        yield _both(f"{name}: {method}, decode", "ms", functools.partial(frame_ms, method))
    decoder = KinectDecoder(raws[0].p0, raws[0].ir, device="cuda")
    locked = [to_host(processor_for("cuda").put(raw.packet)) for raw in raws]
    locked_ms = _median_ms(decoder.decode, locked, setup)
    yield Figure(f"{name}: kde, decode from page-locked memory", "ms", locked_ms)


def _kinect_graph(name: str, folder: Path, setup: Setup) -> Iterator[Figure]:
    def arguments(device: Device) -> tuple[object, ...]:
        stream_s = setup.seconds * (40 if device == "cuda" else 5)
        return folder, "--loop", "--speed", "max", "--duration", stream_s, "--device", device

    def to_a_node(device: Device) -> float:
        return 1e3 / steady_rate_hz(arrivals("kinect-depth", "depth", *arguments(device)).host_s)

    def to_a_subscriber(device: Device) -> float:
        run = published("kinect-depth", *arguments(device))
        return 1e3 * run.elapsed_s / run.messages

    yield _both(f"{name}: kinect-depth, file to a node", "ms", to_a_node)
    yield _both(f"{name}: kinect-depth, file to a subscriber", "ms", to_a_subscriber)


def _write_cube(path: Path, photons: float) -> None:
    sensor = {"width": _SIDE, "height": _SIDE, "flux": photons / _BLOCK, "hot_pixels": 0.04}
    settings = {f"input.{name}": value for name, value in (sensor | {"rate_hz": _RATE_HZ}).items()}
    shape = (round(_CUBE_S * _RATE_HZ), _SIDE, _SIDE // 8)
    chunks: Any = stream(load("spad-counts", set=settings), "input.frames", duration_s=_CUBE_S)
    with path.open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for chunk in chunks:
            chunk.frames.tofile(file)


def _photon_arrays(name: str, cube: Path, setup: Setup) -> Iterator[Figure]:
    blocks: Any = stream(load("spad-counts", cube, set={"input.rate_hz": _RATE_HZ}), duration_s=0.2)
    counts = np.array([each.counts for each in blocks])

    def window_ms(find: Callable[[np.ndarray, int], object], length: int) -> float:
        windows = [counts[start : start + length] for start in range(0, 100, 25)]
        return _median_ms(lambda window: find(window, _BLOCK), windows, setup)

    yield _both(f"{name}: detect", "ms", lambda on: window_ms(EdgeDetector(device=on).detect, 96))
    yield _both(f"{name}: flow", "ms", lambda on: window_ms(FlowEstimator(device=on).estimate, 32))


def _edges_graph(name: str, cube: Path, setup: Setup) -> Iterator[Figure]:
    gpu_stream_s = _CUBE_S * (2 + math.ceil(setup.seconds))
    settings = {"input.rate_hz": _RATE_HZ, "edges.stride": 1}
    options = [each for pair in settings.items() for each in ("--set", "{}={}".format(*pair))]

    def arguments(device: Device) -> tuple[object, ...]:
        stream_s = gpu_stream_s if device == "cuda" else _CPU_STREAM_S
        return cube, *options, "--loop", "--duration", stream_s, "--device", device

    def to_a_node(device: Device) -> float:
        return steady_rate_hz(arrivals("spad-edges", "edges", *arguments(device)).host_s)

    yield _both(f"{name}, file to a node", "outputs/s", to_a_node)
    graph = load("spad-edges", cube, set=settings)
    outputs = stream(graph, loop=True, duration_s=gpu_stream_s, device="cuda")
    rate_hz = steady_rate_hz(np.array([time.perf_counter() for _ in outputs]))
    yield Figure(f"{name}, file to a Python loop", "outputs/s", rate_hz)
    run = published("spad-edges", *arguments("cuda"), "--speed", "max")
    yield Figure(f"{name}, file to a subscriber", "outputs/s", run.messages / run.elapsed_s)
    live = arrivals("spad-edges", "edges", *arguments("cuda"), "--live")
    windows = round(_CUBE_S * _RATE_HZ / _BLOCK) - FindEdges.window + 1
    came = np.sum(live.stream_s > gpu_stream_s - _CUBE_S)
    yield Figure(f"{name}, live: of the last pass's {windows} windows", "outputs", float(came))
    yield Figure(f"{name}, live: median latency", "ms", live.median_latency_ms)
