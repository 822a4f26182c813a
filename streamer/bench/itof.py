"""iToF demodulation beside OpenCV, and the whole graph from a file to a subscriber."""

import itertools
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from streamer.bench.harness import Figure, Setup, cost_of
from streamer.bench.published import published
from streamer.compute.bands import in_bands
from streamer.core.files import has_suffix
from streamer.core.graph_file import load
from streamer.running import stream
from streamer.tof.itof.demodulation import demodulate

_STRIP_ROWS = 64
_TWO_FREQUENCIES = [80e6, 100e6]


def figures(setup: Setup) -> Iterator[Figure]:
    for width, height in ((1024, 1024), (240, 180)):
        yield from _demodulation(_simulated(width, height, 20e6)[0], setup)
    models = [path for path in setup.inputs if has_suffix(path, ".onnx")]
    for width, height, frequency_hz, denoise in [
        (1024, 1024, 20e6, "filter"),
        (1024, 1024, _TWO_FREQUENCIES, "filter"),
        *((640, 480, 20e6, each) for each in ("none", "filter", *models)),
        (640, 480, _TWO_FREQUENCIES, "filter"),
    ]:
        with tempfile.TemporaryDirectory() as scratch:
            np.save(path := Path(scratch, "taps.npy"), _simulated(width, height, frequency_hz))
            sets = (f"--set=input.frequency_hz={frequency_hz}", f"--set=depth.denoise={denoise}")
            looped = ("--loop", "--speed", "max", "--duration", 3 * setup.seconds)
            run = published("itof-depth", path, *sets, *looped)
        count = np.array(frequency_hz).size
        what = f"{width}×{height}, {count} frequency(s), {Path(str(denoise)).name}"
        yield Figure(f"{what}: file to subscriber", "frames/s", run.messages_per_s)
        yield Figure(f"{what}: peak memory", "MB", run.peak_mb)


def _simulated(width: int, height: int, frequency_hz: object) -> np.ndarray:
    given = {"input.width": width, "input.height": height, "input.frequency_hz": frequency_hz}
    cycles = itertools.islice(stream(load("itof-depth", set=given), "input.taps"), 20)
    return np.array([each.arrays()["taps"] for each in cycles])


def _demodulation(taps: np.ndarray, setup: Setup) -> Iterator[Figure]:
    re, im, size, angle = np.empty((4, *taps.shape[1:]), np.float32)

    def with_opencv(rows: int, start: int, stop: int) -> None:
        for first in range(start, stop, rows):
            at, scratch = (
                slice(first, last := min(first + rows, stop)),
                slice(start, start + last - first),
            )
            cv2.subtract(taps[0, at], taps[2, at], re[scratch], dtype=cv2.CV_32F)
            cv2.subtract(taps[1, at], taps[3, at], im[scratch], dtype=cv2.CV_32F)
            cv2.cartToPolar(re[scratch], im[scratch], size[at], angle[at])

    # Whole, and in strips that stay in the cache, each on one thread and on all.
    ways = [partial(with_opencv, rows, 0, len(re)) for rows in (len(re), _STRIP_ROWS)]
    ways += [partial(in_bands, partial(with_opencv, e), len(re)) for e in (len(re), _STRIP_ROWS)]
    theirs = [1e3 * cost_of(way, setup.seconds / 2).wall_s for way in ways]
    ours = 1e3 * cost_of(lambda: demodulate(taps), setup.seconds).wall_s
    what = f"demodulating {taps.shape[2]}×{taps.shape[1]}×4"
    yield Figure(what, "ms", ours, theirs[0], "OpenCV, three calls")
    yield Figure(what, "ms", ours, min(theirs), "OpenCV, in strips and on threads")
    exact = np.arctan2(taps[1] - taps[3].astype(float), taps[0] - taps[2].astype(float))
    our_error, their_error = (
        float(np.abs(np.angle(np.exp(1j * (each - exact)))).max())
        for each in (demodulate(taps)[1], angle)
    )
    yield Figure(f"{what}: worst phase error", "rad", our_error, their_error, "OpenCV")
