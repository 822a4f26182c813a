"""The Kinect v2's nodes."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from streamer.core.errors import UsageError
from streamer.core.input import Input, Undecoded
from streamer.core.node import Node
from streamer.tof.kinect2 import sensor
from streamer.tof.kinect2.messages import KinectCalibration, KinectPacket, KinectRaw
from streamer.tof.kinect2.settings import KinectSettings
from streamer.tof.messages import Depth, DepthTruth


class KinectPorts(NamedTuple):
    raw: KinectRaw | None = None
    truth: DepthTruth | None = None


class KinectInput(Input):
    """Kinect v2 packets. A simulator also gives the true depth and pose."""

    family = "kinect2"

    frame_id: Annotated[str, Field(description="The name of the camera's frame.")] = "kinect2"

    @property
    def period_ns(self) -> int:
        return round(1e9 / sensor.FRAME_RATE_HZ)

    def read(self) -> Iterator[KinectPorts | Undecoded | None]:
        calibration = None
        for message in self.driver.read():
            match message:
                case KinectCalibration():
                    calibration = message
                    yield Undecoded(message)
                case KinectPacket() if calibration:
                    yield Undecoded(message)
                    yield KinectPorts(raw=self._calibrated(message, calibration))
                case KinectPacket() if self.driver.replays:  # The recording's start is damaged.
                    self.counts["packets_before_a_calibration"] += 1
                case DepthTruth():
                    yield Undecoded(message)
                    yield KinectPorts(truth=message)
                case None:
                    yield None
                case _:
                    raise UsageError(f"{self.source} gave a {message.type_name} out of turn.")

    def _calibrated(self, packet: KinectPacket, calibration: KinectCalibration) -> KinectRaw:
        return KinectRaw(
            packet.packet,
            calibration.p0,
            calibration.ir,
            calibration.color,
            self.frame_id,
            packet.jpeg,
            self.mounting(),
            t_ns=packet.t_ns,
            host_ns=packet.host_ns,
            gap=packet.gap,
        )


class KinectDepth(KinectSettings, Node):
    """Decodes Kinect v2 packets to depth, confidence and infrared."""

    def open(self) -> None:
        from streamer.tof.kinect2.decoder import KinectDecoder

        blank_p0 = np.zeros(sensor.P0_BYTES, np.uint8)
        self._decoder = KinectDecoder(blank_p0, sensor.TYPICAL_INTRINSICS, device=self.device)
        for method in ("standard", "kde", "pooled"):  # All, as the method can change while running.
            self._decoder.settings = KinectSettings(method=method)
            self._decoder.decode(np.zeros(sensor.PACKET_BYTES, np.uint8))
        self._decoder.settings = self
        for _ in range(2 if self.device == "cuda" else 0):  # The second call records the work.
            self._decoder.decode(np.zeros(sensor.PACKET_BYTES, np.uint8), keep_on_gpu=True)

    def process(self, raw: KinectRaw) -> Depth:
        self._decoder.calibrate(raw.p0, raw.ir)
        images = self._decoder.decode(raw.packet, keep_on_gpu=True)
        return Depth(
            *images, intrinsics=self._decoder.intrinsics, frame_id=raw.frame_id, mount=raw.mount
        )
