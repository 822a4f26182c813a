"""libfreenect2 0.2 through its C++ ABI, for raw packets, which no released binding gives."""

import ctypes
import ctypes.util
import os
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char, c_float, c_int, c_size_t, c_uint32, c_void_p
from typing import Any, NamedTuple

import numpy as np

from streamer.core.errors import UsageError

COLOR, DEPTH = 1, 4
"""The library's types of frame."""

_NAMESPACE = "_ZN12libfreenect2"
_GET_COLOR, _GET_IR, _SET_COLOR_LISTENER, _SET_DEPTH_LISTENER = 4, 5, 9, 10
_DELETE = 1
# The last four of a device's methods. v0.2.1 has eight more before them than v0.2.0.
_START_STREAMS, _STOP, _CLOSE = -3, -2, -1
_KNOWN_METHOD_COUNTS = (15, 23)
_OBJECT_BYTES = 256
"""Far more than the two objects that we construct take."""
_WARNINGS = 2
_POLYNOMIAL = ("x3y0", "x0y3", "x2y1", "x1y2", "x2y0", "x0y2", "x1y1", "x1y0", "x0y1", "x0y0")
_COLOR_NAMES = ["fx", "fy", "cx", "cy", "shift_d", "shift_m"]
_COLOR_NAMES += [f"m{axis}_{term}" for axis in "xy" for term in _POLYNOMIAL]


class IrParameters(ctypes.Structure):
    _fields_ = tuple((n, c_float) for n in ("fx", "fy", "cx", "cy", "k1", "k2", "k3", "p1", "p2"))


class ColorParameters(ctypes.Structure):
    _fields_ = tuple((name, c_float) for name in _COLOR_NAMES)


class CFrame(ctypes.Structure):
    _fields_ = (
        ("vtable", c_void_p),
        ("size", c_size_t * 2),
        ("bytes", c_size_t),  # `bytes_per_pixel`, which for a raw frame is its length.
        ("data", c_void_p),
        ("timestamp", c_uint32),
        ("sequence", c_uint32),
    )


class String(ctypes.Structure):
    """libstdc++'s, which keeps up to 15 characters in itself."""

    _fields_ = (("address", c_void_p), ("length", c_size_t), ("short", c_char * 16))


class RawFrame(NamedTuple):
    kind: int
    ticks: int
    sequence: int
    data: np.ndarray


def method(instance: int, slot: int, result: Any, *arguments: Any) -> Any:
    """Call a virtual method. The arguments are ctypes values."""
    table = ctypes.cast(instance, POINTER(POINTER(c_void_p)))[0]
    return CFUNCTYPE(result, c_void_p, *map(type, arguments))(table[slot])(instance, *arguments)


class Listener:
    """A FrameListener. `take` is called on the library's threads, with a copy of each frame."""

    def __init__(self, take: Callable[[RawFrame], object]) -> None:
        def on_new_frame(_: int, kind: int, pointer: Any) -> bool:
            frame = pointer.contents
            if kind in (COLOR, DEPTH):
                data = np.frombuffer(ctypes.string_at(frame.data, frame.bytes), np.uint8)
                take(RawFrame(kind, frame.timestamp, frame.sequence, data))
            return False  # The library keeps the frame.

        self._callback = CFUNCTYPE(c_bool, c_void_p, c_int, POINTER(CFrame))(on_new_frame)
        self._table = (c_void_p * 3)(None, None, ctypes.cast(self._callback, c_void_p))
        self._instance = c_void_p(ctypes.addressof(self._table))
        self.address = c_void_p(ctypes.addressof(self._instance))


class Library:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        found = path or os.environ.get("LIBFREENECT2") or ctypes.util.find_library("freenect2")
        try:
            self._library = ctypes.CDLL(os.fspath(found or "libfreenect2.so.0.2"))
            self.device_methods = self._count_device_methods()
        except (OSError, AttributeError) as error:
            raise UsageError(
                f"A live Kinect needs libfreenect2 0.2, on Linux ({error}). Build it from "
                "OpenKinect/libfreenect2 and install it, or set LIBFREENECT2 to libfreenect2.so."
            ) from None
        if self.device_methods not in _KNOWN_METHOD_COUNTS:
            raise UsageError(f"{found} is neither v0.2.0 nor v0.2.1 of libfreenect2.")
        logger = self.call("19createConsoleLoggerENS_6Logger5LevelE", c_void_p, c_int(_WARNINGS))
        self.call("15setGlobalLoggerEPNS_6LoggerE", None, c_void_p(logger))

    def _count_device_methods(self) -> int:
        """Both versions call themselves 0.2.0, but the size of a device's vtable differs."""
        table = self._library[f"_ZTV{_NAMESPACE[2:]}15Freenect2DeviceE"]
        info, symbol = (c_void_p * 4)(), POINTER(c_size_t * 3)()
        ctypes.CDLL(None).dladdr1(table, info, ctypes.byref(symbol), 1)  # RTLD_DL_SYMENT
        return int(symbol.contents[2]) // ctypes.sizeof(c_void_p) - 2

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        function = self._library[name if name.startswith("_Z") else _NAMESPACE + name]
        function.restype = result
        return function(*arguments)

    def new_pipeline(self) -> c_void_p:
        """From malloc, because the device deletes it."""
        malloc = ctypes.CDLL(None).malloc
        malloc.restype = c_void_p
        pipeline = c_void_p(malloc(c_size_t(_OBJECT_BYTES)))
        self.call("18DumpPacketPipelineC1Ev", None, pipeline)
        return pipeline

    def p0_tables(self, pipeline: c_void_p) -> np.ndarray:
        length = c_size_t()
        name = "18DumpPacketPipeline16getDepthP0TablesEPm"
        address = self.call(name, c_void_p, pipeline, ctypes.pointer(length))
        return np.frombuffer(ctypes.string_at(address, length.value) if address else b"", np.uint8)


class Camera:
    """An open Kinect. With no `serial`, it must be the only one."""

    def __init__(self, library: Library, serial: str | None) -> None:
        self._library, self._device = library, None
        self._context = ctypes.create_string_buffer(_OBJECT_BYTES)
        library.call("9Freenect2C1EPv", None, self._context, c_void_p())
        try:
            self._open(serial)
        except UsageError:
            self.close()
            raise

    def _open(self, serial: str | None) -> None:
        call, context = self._library.call, self._context
        serials = []
        for index in range(call("9Freenect216enumerateDevicesEv", c_int, context)):
            text = call("9Freenect221getDeviceSerialNumberB5cxx11Ei", String, context, c_int(index))
            raw = text.short if text.length < 16 else ctypes.string_at(text.address, text.length)
            serials.append(raw.decode(errors="replace"))
        if not serials:
            raise UsageError("No Kinect v2 was found. `streamer devices` may say why.")
        if serial not in serials and (serial or len(serials) > 1):
            problem = f"There is no Kinect {serial}" if serial else "There are several Kinects"
            raise UsageError(f"{problem}. Choose from: kinect2://{', kinect2://'.join(serials)}.")
        self._pipeline, chosen = self._library.new_pipeline(), serials.index(serial or serials[0])
        name = "9Freenect210openDeviceEiPKNS_14PacketPipelineE"
        self._device = call(name, c_void_p, context, c_int(chosen), self._pipeline)
        if not self._device:
            raise UsageError(
                f"The Kinect {serials[chosen]} cannot be opened. Another program may have it, or "
                "`streamer devices` may say why."
            )

    def _call(self, slot: int, result: Any, *arguments: Any) -> Any:
        assert self._device
        return method(self._device, slot % self._library.device_methods, result, *arguments)

    def start(self, take: Callable[[RawFrame], object], color: bool) -> bool:
        self._listener = Listener(take)
        for slot in (_SET_COLOR_LISTENER, _SET_DEPTH_LISTENER):
            self._call(slot, None, self._listener.address)
        return bool(self._call(_START_STREAMS, c_bool, c_bool(color), c_bool(True)))

    def calibration(self) -> tuple[np.ndarray, dict[str, float], dict[str, float]]:
        """The P0 tables and both cameras' parameters, which exist only once it has started."""
        ir, color = (
            {field[0]: getattr(values, field[0]) for field in values._fields_}
            for values in (
                self._call(_GET_IR, IrParameters),
                self._call(_GET_COLOR, ColorParameters),
            )
        )
        return self._library.p0_tables(self._pipeline), ir, color

    def close(self) -> None:
        if self._device:
            self._call(_STOP, c_bool)
            self._call(_CLOSE, c_bool)
            self._call(_DELETE, None)
        self._device = None
        self._library.call("9Freenect2D1Ev", None, self._context)
