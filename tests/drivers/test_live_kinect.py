import contextlib
import ctypes
import itertools
import queue
import struct
from ctypes import CFUNCTYPE, c_bool, c_int, c_size_t, c_void_p
from unittest import mock

import numpy as np
import pytest

import streamer
from freenect2_library import real_library
from helpers import PATIENCE_S
from streamer import RunError, UsageError
from streamer.tof.kinect2.nodes import KinectInput
from streamer_drivers.kinect2 import device, freenect2
from streamer_drivers.kinect2.freenect2 import COLOR, DEPTH, CFrame, Listener, String, method


@pytest.fixture(scope="module")
def raw():
    graph = streamer.load("kinect-depth", set={"input.color": True})
    return next(iter(streamer.stream(graph, "input.raw", duration_s=0.01)))


def test_usb_chunks_through_the_real_librarys_parsers_come_out_byte_for_byte(raw):
    library, arrived = real_library(), queue.SimpleQueue()
    pipeline, listener = library.new_pipeline(), Listener(arrived.put)

    def part(name):
        return library.call(f"_ZNK12libfreenect214PacketPipeline{name}Ev", c_void_p, pipeline)

    def push(parser, data, size):
        for start in range(0, len(data), size):
            chunk = data[start : start + size]
            method(parser, 0, None, ctypes.c_char_p(chunk), c_size_t(len(chunk)))

    for processor in (part("23getDepthPacketProcessor"), part("21getRgbPacketProcessor")):
        method(processor, 9, None, listener.address)
    p0 = (ctypes.c_char_p(raw.p0.tobytes()), c_size_t(raw.p0.size))
    method(part("23getDepthPacketProcessor"), 11, None, *p0)
    assert library.p0_tables(pipeline).tobytes() == raw.p0.tobytes()

    for sequence, images in [(7, 10), (8, 1)]:
        for index, image in enumerate(np.split(raw.packet, 10)[:images]):
            footer = struct.pack("<6I128x", 0, 0, 267 * sequence, sequence, index, len(image))
            push(part("17getIrPacketParser"), image.tobytes() + footer, 33_792)
    kind, ticks, sequence, data = arrived.get(timeout=PATIENCE_S)
    assert (kind, ticks, sequence, data.tobytes()) == (DEPTH, 267 * 8, 7, raw.packet.tobytes())

    body = struct.pack("<I4s", 3, b"BBBB") + raw.jpeg.tobytes()
    footer = struct.pack(
        "<4s5I2f4sIf12x", b"9999", 3, 0, 0, 0, 99, 1, 1, b"BBBB", len(body) + 56, 1
    )
    push(part("18getRgbPacketParser"), body + footer, 16_384)
    kind, ticks, _, data = arrived.get(timeout=PATIENCE_S)
    assert (kind, ticks, data.tobytes()) == (COLOR, 99, raw.jpeg.tobytes())
    method(pipeline.value, 1, None)


class StandIn:
    """Stands for the library. Its device is an object in memory with a C++ vtable."""

    def __init__(self, raw, frames, serials=(b"001",), device_methods=23, busy=False):
        self.device_methods, self.calls, self.opened = device_methods, [], None
        self._raw, self._frames, self._serials, self._busy = raw, frames, serials, busy
        self._listeners = {}
        self._methods = {
            1: CFUNCTYPE(None, c_void_p)(lambda _: self.calls.append("delete")),
            4: self._getter(freenect2.ColorParameters(**raw.color)),
            5: self._getter(freenect2.IrParameters(**raw.ir)),
            9: CFUNCTYPE(None, c_void_p, c_void_p)(lambda _, e: self._listeners.update({COLOR: e})),
            10: CFUNCTYPE(None, c_void_p, c_void_p)(
                lambda _, e: self._listeners.update({DEPTH: e})
            ),
            device_methods - 3: CFUNCTYPE(c_bool, c_void_p, c_bool, c_bool)(self._start),
            device_methods - 2: CFUNCTYPE(c_bool, c_void_p)(
                lambda _: not self.calls.append("stop")
            ),
            device_methods - 1: CFUNCTYPE(c_bool, c_void_p)(
                lambda _: not self.calls.append("close")
            ),
        }
        self._table = (c_void_p * device_methods)()
        for slot, each in self._methods.items():
            self._table[slot] = ctypes.cast(each, c_void_p)
        self._device = c_void_p(ctypes.addressof(self._table))

    @staticmethod
    def _getter(values):
        """On x86-64, a large result is written where a hidden first argument points."""
        size = ctypes.sizeof(values)
        kind = CFUNCTYPE(c_void_p, c_void_p, c_void_p)
        return kind(lambda result, _: ctypes.memmove(result, ctypes.byref(values), size))

    def _start(self, _, color, depth):
        for kind, ticks, sequence in self._frames:
            data = (self._raw.jpeg if kind == COLOR else self._raw.packet).copy()
            frame = CFrame(None, (1, 1), data.size, data.ctypes.data, ticks % 2**32, sequence)
            if color if kind == COLOR else depth:
                method(self._listeners[kind], 2, c_bool, c_int(kind), ctypes.pointer(frame))
            data[:] = 0  # The library frees it.
        return True

    def call(self, name, result, *arguments):
        if "enumerateDevices" in name:
            return len(self._serials)
        if "SerialNumber" in name:
            serial = self._serials[arguments[1].value]
            return String(None, len(serial), serial)
        if "openDevice" in name:
            self.opened = arguments[1].value
            return None if self._busy else ctypes.addressof(self._device)
        return self.calls.append(name)

    def new_pipeline(self):
        return c_void_p(1)

    def p0_tables(self, pipeline):
        return self._raw.p0


def raws(monkeypatch, library, count, source="kinect2://"):
    monkeypatch.setattr(device, "Library", lambda _: library)
    node = KinectInput(source=source)
    node.open()
    with contextlib.closing(node):
        found = (getattr(each, "raw", None) for each in node.read())
        return list(itertools.islice(filter(None, found), count)), node.counts


@pytest.mark.parametrize("device_methods", [15, 23])
def test_packets_get_their_own_time_their_picture_and_gaps(monkeypatch, raw, device_methods):
    start = 2**32 - 300  # The clock wraps.
    frames = [(COLOR, start + 20, 0)] + [(DEPTH, start + 267 * (n + 1), n) for n in (0, 1, 5)]
    library = StandIn(raw, frames, (b"001", b"002"), device_methods)
    found, counts = raws(monkeypatch, library, 3, "kinect2://002")
    assert [e.t_ns // 125_000 - start for e in found] == [0, 267, 5 * 267]
    assert [(e.gap, e.jpeg is not None) for e in found] == [(False, True)] * 2 + [(True, False)]
    assert (library.opened, counts["lost_frames"]) == (1, 3)
    assert found[0].packet.tobytes() == raw.packet.tobytes()
    assert (found[0].ir, found[0].color) == (pytest.approx(raw.ir), pytest.approx(raw.color))
    assert library.calls[1:] == ["stop", "close", "delete", "9Freenect2D1Ev"]


@pytest.mark.parametrize(
    ("options", "source", "words"),
    [
        ({"serials": ()}, "kinect2://", "No Kinect v2 was found"),
        ({"serials": (b"1", b"2")}, "kinect2://", "several Kinects.*kinect2://1, kinect2://2"),
        ({}, "kinect2://9", "no Kinect 9"),
        ({"busy": True}, "kinect2://", "Another program may have it"),
    ],
)
def test_a_device_that_cannot_be_had_gets_a_message(monkeypatch, raw, options, source, words):
    library = StandIn(raw, [], **options)
    with pytest.raises(UsageError, match=words):
        raws(monkeypatch, library, 1, source)
    assert library.calls[-1] == "9Freenect2D1Ev"


def test_a_silent_kinect_is_an_error(monkeypatch, raw):
    monkeypatch.setattr(device, "_STALLED_S", 0.1)
    with pytest.raises(RunError, match="no depth"):
        raws(monkeypatch, StandIn(raw, []), 1)


def test_a_missing_library_says_how_to_get_it(cli, tmp_path):
    status, _, errors = cli(
        "run", "kinect-depth", "kinect2://", f"--set=input.library={tmp_path}/x"
    )
    assert (status, "LIBFREENECT2" in errors) == (2, True)


def test_devices_lists_addresses_and_what_is_wrong(cli, monkeypatch, tmp_path):
    def attached(vendor, product, speed, serial):
        found = mock.Mock(idVendor=vendor, idProduct=product, speed=speed, bus=2, address=5)
        type(found).serial_number = mock.PropertyMock(side_effect=[serial])
        return found

    monkeypatch.setenv("LIBFREENECT2", str(tmp_path / "none.so"))
    plugged = [
        attached(0x045E, 0x02C4, 3, "0123\x1b[2J"),
        attached(0x04B4, 0x00F5, 4, ValueError("no langid")),
        attached(0x046D, 0xC077, 2, "a mouse"),
        attached(0x152A, 0x841A, 4, "00000499"),
    ]
    monkeypatch.setattr("usb.core.find", lambda find_all: plugged)
    kinect, prophesee, inivation = (e.lstrip() for e in cli("devices")[1].split("://")[1:])
    assert kinect.startswith(r"0123\x1b[2J")
    assert ("needs USB 3" in kinect, "libfreenect2" in kinect) == (True, True)
    assert 'ATTR{idVendor}=="04b4", ATTR{idProduct}=="00f5"' in prophesee
    assert inivation == "00000499  iniVation, bus 2 device 5\n"
    plugged.clear()
    assert "No camera is attached" in cli("devices")[1]
