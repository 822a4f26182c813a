"""Calls libfreenect2 v0.2's OpenCL depth processors through their C++ vtables, to time them."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_bool, c_float, c_int, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from streamer.core.errors import UsageError
from streamer.tof.kinect2 import sensor, tables
from streamer.tof.kinect2.messages import KinectRaw
from streamer.tof.lens import pixel_rays

_PIPELINES = {"kde": "23OpenCLKdePacketPipeline", "standard": "20OpenCLPacketPipeline"}
_GOOD, _PROCESS, _ALLOCATE, _SET_LISTENER, _CONFIGURE, _LOAD_P0, _LOAD_XZ, _LOAD_TABLE = (
    3, 5, 6, 9, 10, 11, 12, 13,
)  # fmt: skip
_DEPTH_FRAME = 4


class _Config(ctypes.Structure):
    _fields_ = (("min_m", c_float), ("max_m", c_float), ("bilateral", c_bool), ("edges", c_bool))


class _Buffer(ctypes.Structure):
    _fields_ = (("capacity", c_size_t), ("length", c_size_t), ("data", c_void_p))


class _Packet(ctypes.Structure):
    _fields_ = (
        ("sequence", c_uint32),
        ("timestamp", c_uint32),
        ("buffer", c_void_p),
        ("length", c_size_t),
        ("memory", POINTER(_Buffer)),
    )


class _Frame(ctypes.Structure):
    _fields_ = (("vtable", c_void_p), ("sizes", c_size_t * 3), ("data", POINTER(c_float)))


class DepthProcessor:
    """Holds one packet. After `decode`, `depth_mm` is the library's mirrored result."""

    def __init__(self, path: Path, method: str, raw: KinectRaw) -> None:
        try:
            library = ctypes.CDLL(str(path.resolve()))
            construct = library[f"_ZN12libfreenect2{_PIPELINES[method]}C1Ei"]
        except (OSError, AttributeError) as error:
            raise UsageError(f"{path} is not libfreenect2 built with OpenCL: {error}") from None
        library["_ZN12libfreenect215setGlobalLoggerEPNS_6LoggerE"](None)
        self._pipeline = ctypes.create_string_buffer(256)
        construct(self._pipeline, c_int(-1))
        get = library["_ZNK12libfreenect214PacketPipeline23getDepthPacketProcessorEv"]
        get.restype = c_void_p
        self._processor = c_void_p(get(self._pipeline))
        if not self._call(_GOOD):
            raise UsageError("libfreenect2 found no OpenCL device. PoCL gives it one on the CPU.")
        self._listen()
        self._calibrate(raw)
        self._packet = _Packet(length=sensor.PACKET_BYTES)
        self._call(_ALLOCATE, ctypes.pointer(self._packet), c_size_t(sensor.PACKET_BYTES))
        self._packet.buffer = self._packet.memory.contents.data
        ctypes.memmove(self._packet.buffer, raw.packet.ctypes.data, sensor.PACKET_BYTES)

    def decode(self) -> None:
        self._call(_PROCESS, ctypes.pointer(self._packet))

    def _call(self, slot: int, *arguments: Any) -> bool:
        vtable = ctypes.cast(self._processor, POINTER(POINTER(c_void_p))).contents
        method = CFUNCTYPE(c_bool, c_void_p, *map(type, arguments))(vtable[slot])
        return bool(method(self._processor, *arguments))

    def _listen(self) -> None:
        def on_frame(_: int, kind: int, frame: Any) -> bool:
            if kind == _DEPTH_FRAME:
                shape = (sensor.HEIGHT, sensor.WIDTH)
                self.depth_mm = np.ctypeslib.as_array(frame.contents.data, shape)
            return False

        self._callback = CFUNCTYPE(c_bool, c_void_p, c_int, POINTER(_Frame))(on_frame)
        self._vtable = (c_void_p * 3)(None, None, ctypes.cast(self._callback, c_void_p))
        self._listener = ctypes.pointer(ctypes.pointer(self._vtable))
        self._call(_SET_LISTENER, self._listener)

    def _calibrate(self, raw: KinectRaw) -> None:
        x, y = pixel_rays(tables.upright_intrinsics(raw.ir), sensor.HEIGHT, sensor.WIDTH)[
            :, :, ::-1
        ]
        x_table = np.ascontiguousarray(-8192 * x)
        z_table = np.ascontiguousarray(6250 / 3 / np.sqrt(1 + x * x + y * y))
        values = sensor.sample_values().astype(np.int16)
        self._call(_CONFIGURE, ctypes.pointer(_Config(0.5, sensor.UNAMBIGUOUS_RANGE_M, True, True)))
        self._call(_LOAD_P0, c_void_p(raw.p0.ctypes.data), c_size_t(raw.p0.size))
        self._call(_LOAD_XZ, c_void_p(x_table.ctypes.data), c_void_p(z_table.ctypes.data))
        self._call(_LOAD_TABLE, c_void_p(values.ctypes.data))
