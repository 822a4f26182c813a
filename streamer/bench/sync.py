"""`event-sync` at full load: decode, pair, align and publish."""

import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2

from streamer.bench.harness import Figure, Setup
from streamer.bench.inputs import write_events
from streamer.bench.published import published
from streamer.core.graph_file import load
from streamer.events.alignment.files import write_calibration
from streamer.events.frames import FrameInput
from streamer.running import run

_FRAME_HZ, _PIECE_S = 163, 0.004096
_EVENTS_PER_S = 50e6
# Noise is the hardest load to decode, since no two events share a word.
_RIG: dict[str, Any] = {
    "width": 1280,
    "height": 720,
    "frame_width": 1440,
    "frame_height": 1080,
    "frame_hz": _FRAME_HZ,
    "noise_hz": _EVENTS_PER_S / (1280 * 720),
}


def figures(setup: Setup) -> Iterator[Figure]:
    seconds = 1.5 * setup.seconds
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        raw = write_events(folder / "events.raw", round(seconds / _PIECE_S) + 5, _RIG)
        frames = _write_frames(folder, round(seconds * _FRAME_HZ))
        files, recording = (f"events={raw}", f"frames={frames}"), folder / "rig.mcap"
        run(load("event-sync", *files), record=recording)
        aligned = ("--set", f"align.calibration={folder / 'rig.json'}", "--speed", "max")
        published("event-sync", *files, *aligned, "--duration", 0.3)  # Fills the kernels' cache.
        for name, inputs in [("RAW and BMP files", files), ("one MCAP", (recording,))]:
            result = published("event-sync", *inputs, *aligned)
            yield Figure(f"{name}: speed", "x real time", seconds / result.elapsed_s)
            yield Figure(f"{name}: load", "cores", result.cpu_s / seconds)
            yield Figure(f"{name}: peak memory", "MB", result.peak_mb)


def _write_frames(folder: Path, count: int) -> Path:
    node = FrameInput(**_RIG)
    node.open()
    driver: Any = node.driver
    write_calibration(folder / "rig.json", driver.true_calibration(), {})
    (frames := folder / "frames").mkdir()
    times_us = []
    for frame in itertools.islice(driver.read(), count):
        cv2.imwrite(str(frames / f"{frame.index}.bmp"), frame.image)
        times_us.append(frame.t_ns // 1000)
    (frames / "timestamps.txt").write_text("".join(f"{each}\n" for each in times_us))
    return frames
