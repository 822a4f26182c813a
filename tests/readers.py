"""Every reader with a small good input, for the property tests and for tools/fuzz.py to damage."""

import contextlib
import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cv2
import dv_processing as dv
import msgpack
import numpy as np
import scipy.io
import yaml

import streamer
from streamer.core.graph_file import bundled_graphs
from streamer.core.input import Driver, Undecoded
from streamer.core.masks import load_mask
from streamer.core.plan import Plan
from streamer.core.playback import Playback
from streamer.core.registry import find_node
from streamer.events.alignment.files import FORMAT, CalibrationFile
from streamer.tof.itof.calibration import ItofCalibration
from streamer.transport import wire
from streamer_drivers.photon import swissspad2_profile

_RANDOM = np.random.default_rng(0)
T, (X, Y, P) = 1000 + 70 * np.arange(24), _RANDOM.integers(0, [[16], [8], [2]], (3, 24))
PLANES = _RANDOM.random((6, 8, 16)) < 0.3
TAPS = np.tile(_RANDOM.integers(900, 1100, (4, 8, 8)), (3, 1, 1, 1)).astype("<u2")
TAPS += _RANDOM.integers(0, 3, TAPS.shape, np.uint16)
_MOST_RESULTS = 300
_ITOF_PROFILE = (
    'version = 1\nwidth = 8\nheight = 8\npacking = "16le"\nbits = 12\nsigned = false\n'
    "tap_degrees = [0, 90, 180, 270]\nfrequency_hz = 2e7\n"
)


class Reader(NamedTuple):
    file: Path
    """What is to be damaged."""
    read: Callable[[], object]

    def survives(self, contents: bytes) -> None:
        """A reader may refuse, but with a message of its own."""
        self.file.unlink()  # An earlier reading may still have it mapped.
        self.file.write_bytes(contents)
        with contextlib.suppress(streamer.UsageError):
            self.read()


READERS: dict[str, Callable[[Path], Reader]] = {}


def reader(make):
    READERS[make.__name__] = make


def through(family, file, source=None, **parameters):
    def read():
        node = find_node(f"{family}.input")(source=source or file, **parameters)
        node.playback = Playback()
        node.open()
        with contextlib.closing(node):
            return list(itertools.islice(node.read(), _MOST_RESULTS))

    return Reader(file, read)


def written(path, contents):
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path


def pictures(folder):
    folder.mkdir(exist_ok=True)
    for index in range(3):
        cv2.imwrite(str(folder / f"{index}.png"), PLANES[index].astype(np.uint8))
    return folder


def raw(folder, encoding, words):
    head = f"% format {encoding};height=720;width=1280\n% end\n".encode()
    return through("events", written(folder / "a.raw", head + words.tobytes()))


@reader
def evt3(folder):
    words = [0x8001, 0x6005, 0x0003, 0x2804, 0x3010, 0x4A5F, 0x50F1, 0xA101, 0x6900, 0x8002, 0x2001]
    return raw(folder, "EVT3", np.array(words, "<u2"))


@reader
def evt2(folder):
    words = [0x80000010, 0x10402803, 0xA0800101, 0x80000030, 0x00C05007]
    return raw(folder, "EVT2", np.array(words, "<u4"))


@reader
def evt21(folder):
    words = [0x80000010 << 32, 0x10410003 << 32 | 0xF0F1, 0xA0800101 << 32, 0x80000030 << 32]
    return raw(folder, "EVT21", np.array(words, "<u8"))


@reader
def dat(folder):
    records = np.stack([T, X | Y << 14 | P << 28], axis=1).astype("<u4").tobytes()
    return through(
        "events", written(folder / "a.dat", b"% Width 16\n% Height 8\n\x0c\x08" + records)
    )


@reader
def text(folder):
    rows = "".join(f"{t},{x},{y},{p}\n" for t, x, y, p in zip(T, X, Y, P, strict=True))
    return through("events", written(folder / "a.csv", "%geometry:16,8\nt_us,x,y,p\n" + rows))


@reader
def aedat(folder):
    config = dv.io.MonoCameraWriter.DAVISConfig("DAVIS346", (16, 8), dv.CompressionType.NONE)
    writer, store = dv.io.MonoCameraWriter(str(folder / "a.aedat4"), config), dv.EventStore()
    for t, x, y, p in np.stack([T, X, Y, P], axis=1).tolist():
        store.push_back(t, x, y, bool(p))
    writer.writeEvents(store)
    writer.writeTrigger(dv.Trigger(1500, dv.TriggerType(1)))
    writer.writeFrame(dv.Frame(1500, PLANES[0].astype(np.uint8)))
    del writer
    events, frames = (through(family, folder / "a.aedat4") for family in ("events", "frames"))
    return Reader(events.file, lambda: events.read() + frames.read())


@reader
def ergb(folder):
    (folder / "events_aligned").mkdir()
    np.savez(file := folder / "events_aligned/0.npz", t=T, x=X, y=Y, p=P)
    written(pictures(folder / "images_corrected") / "timestamp.txt", "1\n2\n3\n")
    return through("events", file, folder)


@reader
def timestamps(folder):
    return through("frames", written(pictures(folder) / "timestamps.txt", "10\n20\n30\n"), folder)


@reader
def frame_image(folder):
    written(pictures(folder) / "timestamps.txt", "10\n20\n30\n")
    return through("frames", folder / "1.png", folder)


@reader
def image_list(folder):
    pictures(folder / "images")
    file = written(folder / "images.txt", "0.1 images/0.png\n0.2 images/1.png\n")
    return through("frames", file, folder)


@reader
def cube(folder):
    np.save(folder / "a.npy", np.packbits(PLANES, axis=2))
    return through("photon", folder / "a.npy", rate_hz=1000)


@reader
def zipped_cube(folder):
    np.savez_compressed(folder / "a.npz", cube=np.asfortranarray(PLANES))
    return through("photon", folder / "a.npz", rate_hz=1000)


@reader
def matlab(folder):
    scipy.io.savemat(folder / "part_1.mat", {"OUTPUT": PLANES.T.astype(np.uint8)})
    return through("photon", folder / "part_1.mat", folder, rate_hz=1000)


@reader
def tiff(folder):
    cv2.imwritemulti(str(folder / "a.tif"), list(PLANES[:3].astype(np.uint8)))
    return through("photon", folder / "a.tif", rate_hz=1000, bits=2)


@reader
def spad_bin(folder):
    file = written(folder / "0.bin", bytes(range(256)) * 64 + b"DONE")
    return through("photon", file, rate_hz=1000, layout="swissspad2-half")


@reader
def spad_profile(folder):
    file = written(folder / "a.toml", swissspad2_profile.BUNDLED.read_bytes())
    return Reader(file, lambda: swissspad2_profile.load_profile(file))


@reader
def mask(folder):
    np.save(folder / "a.npy", PLANES[0])
    return Reader(folder / "a.npy", lambda: load_mask(folder / "a.npy"))


@reader
def kinect_calibration(folder):
    graph = streamer.load("kinect-depth", set={"input.color": True})
    (frame,) = streamer.stream(graph, "input.raw", duration_s=0.01)
    frame.packet.tofile(folder / "0.depth")
    frame.p0.tofile(folder / "p0.bin")
    file = written(folder / "calibration.json", json.dumps({"ir": frame.ir, "color": frame.color}))
    return through("kinect2", file, folder)


@reader
def taps(folder):
    np.save(folder / "a.npy", TAPS)
    return through("itof", folder / "a.npy", frequency_hz=2e7)


@reader
def dump(folder):
    profile = written(folder / "a.toml", _ITOF_PROFILE)
    return through("itof", written(folder / "a.dump", TAPS.tobytes()), profile=profile)


@reader
def itof_profile(folder):
    return READERS["dump"](folder)._replace(file=folder / "a.toml")


@reader
def itof_calibration(folder):
    one, lens = np.ones(1), {"fx": 9, "fy": 9, "cx": 4, "cy": 4}
    arrays = (one, np.zeros((1, 2, 2)), np.ones((1, 1)), np.zeros((1, 1, 2)), one)
    with (folder / "a.npz").open("wb") as file:
        ItofCalibration(*arrays, 20.0, lens).write(file)
    return Reader(folder / "a.npz", lambda: ItofCalibration.load(folder / "a.npz"))


def rig(file):
    return Reader(file, lambda: CalibrationFile(file, (0, 1)).for_sizes((16, 8), (16, 8)))


@reader
def rig_calibration(folder):
    table = {"format": FORMAT, "version": 1, "homography": np.eye(3).tolist()}
    sizes = {"event_size": [16, 8], "frame_size": [16, 8]}
    return rig(written(folder / "a.json", json.dumps(table | sizes)))


@reader
def kalibr(folder):
    camera = {"camera_model": "pinhole", "intrinsics": [9, 9, 8, 4], "resolution": [16, 8]}
    camera |= {"distortion_model": "radtan", "distortion_coeffs": [0, 0, 0, 0]}
    chain = {"cam0": camera, "cam1": camera | {"T_cn_cnm1": np.eye(4).tolist()}}
    return rig(written(folder / "a.yaml", yaml.safe_dump(chain, default_flow_style=None)))


@reader
def opencv_stereo(folder):
    storage = cv2.FileStorage(str(folder / "a.yml"), cv2.FILE_STORAGE_WRITE)
    lens, zeros = np.array([[9.0, 0, 8], [0, 9, 4], [0, 0, 1]]), np.zeros(4)
    table = {"M1": lens, "M2": lens, "D1": zeros, "D2": zeros, "R": np.eye(3), "T": np.ones(3)}
    for name, value in table.items():
        storage.write(name, value)
    storage.release()
    return rig(folder / "a.yml")


@reader
def graph_file(folder):
    file = written(folder / "a.toml", bundled_graphs()["event-sync"].read_bytes())
    return Reader(file, lambda: Plan(streamer.load(file)))


def recording(folder, family, source, **options):
    graph, path = streamer.Graph(), folder / "a.mcap"
    graph.add("input", f"{family}.input", source=source.file, **options.pop("given", {}))
    streamer.run(graph, record=path, **options)
    return through(family, path)


@reader
def recorded_events(folder):
    return recording(folder, "events", READERS["evt3"](folder))


@reader
def recorded_photons(folder):
    return recording(folder, "photon", READERS["cube"](folder), given={"rate_hz": 1000})


@reader
def recorded_taps(folder):
    given = {"frequency_hz": 2e7}
    return recording(folder, "itof", READERS["taps"](folder), given=given, compress="zstd")


def received(folder, family, source):
    """What the input node makes of a recorded message that passed its checksum."""
    messages = [each.message for each in source.read() if isinstance(each, Undecoded)]
    file = written(folder / "wire", msgpack.packb([wire.encode(each, 0) for each in messages[:3]]))

    def read():
        try:
            frames = [[bytes(memoryview(f)) for f in e] for e in msgpack.unpackb(file.read_bytes())]
        except (ValueError, TypeError):
            return None
        node = find_node(f"{family}.input")(source=written(folder / "none.mcap", b""))
        node.playback, node.driver = Playback(), Driver()
        node.driver.read = lambda: filter(None, (wire.decode(each).message for each in frames))
        node.open()
        return list(itertools.islice(node.read(), _MOST_RESULTS))

    return Reader(file, read)


for _family, _name in [
    ("events", "evt3"),
    ("events", "dat"),
    ("frames", "timestamps"),
    ("photon", "cube"),
    ("itof", "taps"),
]:
    READERS[f"wire_{_name}"] = lambda folder, f=_family, n=_name: received(
        folder, f, READERS[n](folder)
    )
