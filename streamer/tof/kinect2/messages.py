"""What a Kinect v2 sends."""

from typing import Any

import numpy as np

from streamer.core.errors import UsageError
from streamer.core.message import Message
from streamer.tof.kinect2.sensor import P0_BYTES, PACKET_BYTES, TYPICAL_INTRINSICS
from streamer.tof.messages import Mount


class KinectCalibration(Message):
    """What is read from the device once. It holds for the packets that follow it."""

    p0: np.ndarray
    """uint8, the device's answer to the request for its P0 tables."""
    ir: dict[str, float]
    """The factory's fx, fy, cx, cy, k1, k2, k3, p1 and p2, which describe the mirrored image."""
    color: dict[str, float] | None = None

    timeless = True

    def validate(self) -> None:
        _check_calibration(self.p0, self.ir)


class KinectPacket(Message):
    """One frame, as it comes over USB."""

    packet: np.ndarray
    """uint8 (2984960,)."""
    jpeg: np.ndarray | None = None
    """uint8: the colour camera's nearest picture, mirrored, where there is one."""

    def validate(self) -> None:
        check_packet(self.packet)


class KinectRaw(Message):
    """A packet with its calibration, so that it decodes on its own."""

    packet: np.ndarray
    p0: np.ndarray
    ir: dict[str, float]
    color: dict[str, float] | None
    frame_id: str
    jpeg: np.ndarray | None = None
    mount: Mount | None = None

    def ragged_arrays(self) -> dict[str, np.ndarray]:
        return {} if self.jpeg is None else {"jpeg": self.jpeg}

    def validate(self) -> None:
        check_packet(self.packet)
        _check_calibration(self.p0, self.ir)


def check_packet(packet: Any) -> None:
    if not _is_bytes(packet) or packet.size != PACKET_BYTES:
        raise UsageError(f"A Kinect packet is {PACKET_BYTES} bytes, not {_described(packet)}.")


def _check_calibration(p0: Any, ir: Any) -> None:
    if not _is_bytes(p0) or p0.size < P0_BYTES:
        raise UsageError(f"The P0 tables take at least {P0_BYTES} bytes, not {_described(p0)}.")
    if not isinstance(ir, dict):
        raise UsageError(f'The intrinsics, "ir", must give {", ".join(TYPICAL_INTRINSICS)}.')
    for name in TYPICAL_INTRINSICS:
        value = ir.get(name)
        if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e6:
            raise UsageError(f'The intrinsics, "ir", need a number for {name}, not {value!r}.')
        if name in ("fx", "fy") and value <= 0:
            raise UsageError(f"The focal length {name} must be positive, not {value}.")


def _is_bytes(array: Any) -> bool:
    return isinstance(array, np.ndarray) and array.dtype == np.uint8


def _described(array: Any) -> str:
    if _is_bytes(array):
        return str(array.size)
    return f"an array of {array.dtype}" if isinstance(array, np.ndarray) else type(array).__name__
