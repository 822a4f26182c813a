"""A live Kinect v2."""

import queue
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from pydantic import Field

from streamer.core.errors import RunError
from streamer.core.input import Driver, Input
from streamer.tof.kinect2.messages import KinectCalibration, KinectPacket
from streamer.tof.kinect2.sensor import PACKET_BYTES
from streamer_drivers.camera_support import PATIENCE_S, serial_in
from streamer_drivers.kinect2.freenect2 import COLOR, Camera, Library, RawFrame

_TICK_NS = 125_000
_FRAME_TICKS = 267
_OLDEST_PICTURE_TICKS = 3 * _FRAME_TICKS
"""In dim light the colour camera runs at half its rate."""
_MOST_WAITING = 32
_STALLED_S = 5.0


class Kinect(Driver):
    reads = "a Kinect v2 at kinect2://SERIAL"
    live = True

    color: Annotated[bool, Field(description="Also run the colour camera.")] = True
    library: Annotated[Path | None, Field(description="libfreenect2.so, if it is not found.")] = (
        None
    )

    @classmethod
    def accepts(cls, location: str) -> bool:
        return location.startswith("kinect2://")

    def open(self, location: str, node: Input) -> None:
        self._counts = node.counts
        self._camera = Camera(Library(self.library), serial_in(location))

    def read(self) -> Iterator[KinectCalibration | KinectPacket | None]:
        arrived: queue.SimpleQueue[RawFrame] = queue.SimpleQueue()

        def take(frame: RawFrame) -> None:
            if arrived.qsize() < _MOST_WAITING:  # Otherwise its number is missed, and so counted.
                arrived.put(frame)

        if not self._camera.start(take, self.color):
            raise RunError("The Kinect did not start. It needs its power supply, and USB 3.")
        calibration = KinectCalibration(*self._camera.calibration(), t_ns=0)
        calibration.validate()
        yield calibration
        yield from self._packets(arrived)

    def _packets(self, arrived: "queue.SimpleQueue[RawFrame]") -> Iterator[KinectPacket | None]:
        pictures: deque[RawFrame] = deque(maxlen=4)
        last, ticks, heard_s = None, 0, time.monotonic()
        while time.monotonic() - heard_s < _STALLED_S:
            try:
                frame = arrived.get(timeout=PATIENCE_S)
            except queue.Empty:
                yield None
                continue
            if frame.kind == COLOR:
                pictures.append(frame)
            if frame.kind == COLOR or len(frame.data) != PACKET_BYTES:
                yield None
                continue
            # The library stamps a packet with the next one's time.
            frame = frame._replace(ticks=frame.ticks - _FRAME_TICKS)
            ticks += _since(frame.ticks, last.ticks) if last else frame.ticks % 2**32
            lost = _since(frame.sequence, last.sequence) - 1 if last else 0
            self._counts["lost_frames"] += max(lost, 0)
            ages = [abs(_since(frame.ticks, each.ticks)) for each in pictures]
            recent = bool(ages) and min(ages) <= _OLDEST_PICTURE_TICKS
            jpeg = pictures[ages.index(min(ages))].data if recent else None
            yield KinectPacket(frame.data, jpeg, t_ns=ticks * _TICK_NS, gap=lost != 0)
            last, heard_s = frame, time.monotonic()
        raise RunError(f"The Kinect has sent no depth for {_STALLED_S:g} s. Check its cables.")

    def close(self) -> None:
        self._camera.close()


def _since(now: int, before: int) -> int:
    """For counters of 32 bits, which wrap."""
    return (now - before + 2**31) % 2**32 - 2**31
