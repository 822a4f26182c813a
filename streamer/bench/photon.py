"""Block sums beside numpy, and the single-photon graphs at a SwissSPAD2's full rate."""

import functools
import itertools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from streamer.bench.harness import Figure, Setup, cost_of
from streamer.bench.published import published
from streamer.photon.block_sums import sum_frames
from streamer.photon.input import PhotonInput, PhotonPorts

_RATE_HZ = 96_800
_PLANES = 97 * 32 * 32
"""A second, 1.6 GB. Each seam of the loop costs a window, so a shorter cube would flatter."""
_GRAPHS = ("spad-counts", "spad-edges", "spad-flow", "spad-motion")


def figures(setup: Setup) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "cube.npy")
        for flux, graphs in [(0.01, _GRAPHS), (0.2, _GRAPHS[1:2])]:
            cube = _write_cube(path, flux)
            if graphs is _GRAPHS:
                yield from _block_sums(cube, setup)
            for graph in graphs:
                name = f"{graph} at {flux * _RATE_HZ / 1000:.0f} photons a block"
                yield from _graph(name, setup, graph, path, "--set", f"input.rate_hz={_RATE_HZ}")
    for graph in _GRAPHS[1:3]:
        yield from _graph(f"{graph} on the simulator", setup, graph, "sim")


def _write_cube(path: Path, flux: float) -> np.ndarray:
    node = PhotonInput(flux=flux, hot_pixels=0.04)  # type: ignore[call-arg]
    node.open()
    chunks = (each.frames for each in node.read() if isinstance(each, PhotonPorts) and each.frames)
    cube = np.lib.format.open_memmap(path, "w+", np.uint8, (_PLANES, 256, 64))
    for chunk in itertools.takewhile(lambda chunk: chunk.index < _PLANES, chunks):
        cube[chunk.index : chunk.index + len(chunk.frames)] = chunk.frames[: _PLANES - chunk.index]
    cube.flush()
    return np.asarray(cube)


def _block_sums(cube: np.ndarray, setup: Setup) -> Iterator[Figure]:
    def with_numpy(block: np.ndarray) -> np.ndarray:
        return np.unpackbits(block, axis=2).sum(axis=0, dtype=np.uint8)

    for length in (32, 97):
        blocks = itertools.cycle(cube.reshape(-1, length, *cube.shape[1:]))
        ours, theirs = (
            length / cost_of(functools.partial(_next_sum, way, blocks), setup.seconds / 2).cpu_s
            for way in (sum_frames, with_numpy)
        )
        yield Figure(f"sums of {length} planes", "planes/s", ours, theirs, "numpy")


def _next_sum(way: Callable[[np.ndarray], np.ndarray], blocks: Iterator[np.ndarray]) -> None:
    way(next(blocks))


def _graph(name: str, setup: Setup, *arguments: object) -> Iterator[Figure]:
    seconds = 2 * setup.seconds
    run = published(*arguments, "--loop", "--speed", "max", "--duration", seconds)
    yield Figure(f"{name}: speed", "x real time", seconds / run.elapsed_s)
    yield Figure(f"{name}: outputs", "a second", run.messages / seconds)
    yield Figure(f"{name}: load", "cores", run.cpu_s / seconds)
    yield Figure(f"{name}: peak memory", "MB", run.peak_mb)
