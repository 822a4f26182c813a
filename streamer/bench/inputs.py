"""What the benchmarks read: the user's files, or else files made by the simulators."""

import contextlib
import itertools
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streamer.bench.harness import Setup
from streamer.core.files import has_suffix
from streamer.events.input import EventInput
from streamer.tof.kinect2.nodes import KinectInput, KinectPorts

_EVENT_SCENES: dict[str, tuple[int, dict[str, Any]]] = {
    "simulated, dense": (
        50,
        {"width": 1280, "height": 720, "pixels_per_s": 2000, "resolution_us": 64},
    ),
    "simulated, sparse": (1000, {"pixels_per_s": 60}),
}


@contextlib.contextmanager
def kinect_folders(setup: Setup) -> Iterator[dict[str, Path]]:
    with tempfile.TemporaryDirectory() as scratch:
        yield {path.name: path for path in setup.inputs if path.is_dir()} or {
            f"simulated {scene}": _write_packets(Path(scratch, scene), scene)
            for scene in ("room", "hall")
        }


@contextlib.contextmanager
def raw_files(setup: Setup) -> Iterator[dict[str, Path]]:
    with tempfile.TemporaryDirectory() as scratch:
        yield {path.name: path for path in setup.inputs if has_suffix(path, ".raw")} or {
            name: write_events(Path(scratch, f"{index}.raw"), *scene)
            for index, (name, scene) in enumerate(_EVENT_SCENES.items())
        }


def _write_packets(folder: Path, scene: str) -> Path:
    node = KinectInput(scene=scene)  # type: ignore[call-arg]
    node.open()
    folder.mkdir()
    raws = (each.raw for each in node.read() if isinstance(each, KinectPorts) and each.raw)
    for index, raw in enumerate(itertools.islice(raws, 10)):
        raw.packet.tofile(folder / f"{index}.depth")
    raw.p0.tofile(folder / "p0.bin")
    (folder / "calibration.json").write_text(json.dumps({"ir": raw.ir}))
    return folder


def write_events(path: Path, pieces: int, parameters: dict[str, Any]) -> Path:
    node = EventInput(**parameters)
    node.open()
    stream: list[Any] = list(itertools.islice(node.driver.read(), pieces))
    header = f"% evt 3.0\n% format EVT3;height={stream[0].height};width={stream[0].width}\n% end\n"
    path.write_bytes(header.encode() + b"".join(words.data.tobytes() for words in stream))
    return path
