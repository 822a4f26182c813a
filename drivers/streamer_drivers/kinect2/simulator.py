"""A simulated Kinect v2, which sends the bytes that a real one would."""

import itertools
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from streamer.core.input import SIMULATOR, Driver, Input
from streamer.tof.kinect2.messages import KinectCalibration, KinectPacket
from streamer.tof.kinect2.sensor import TYPICAL_INTRINSICS
from streamer.tof.messages import DepthTruth
from streamer_drivers.kinect2.scenes import SCENES
from streamer_drivers.kinect2.series import frame_time_ns


class KinectSimulator(Driver):
    reads = "sim, a simulated Kinect"

    scene: Annotated[
        Literal["room", "hall"], Field(description="room, furnished, or hall, 16 m long.")
    ] = "room"
    motion: Annotated[float, Field(ge=0, le=100, description="Scales the camera's speed.")] = 1.0
    noise: Annotated[float, Field(ge=0, le=100, description="Scales the sensor's noise.")] = 1.0
    color: Annotated[bool, Field(description="Also simulate the colour camera.")] = False
    seed: Annotated[int, Field(ge=0, description="Chooses the noise and the P0 tables.")] = 0

    @classmethod
    def accepts(cls, location: str) -> bool:
        return location == SIMULATOR

    def open(self, location: str, node: Input) -> None:
        from streamer_drivers.kinect2.color_camera import ColorCamera
        from streamer_drivers.kinect2.modulator import Modulator, simulated_p0

        p0 = simulated_p0(self.seed)
        self._camera = ColorCamera() if self.color else None
        color = self._camera.parameters if self._camera else None
        self._calibration = KinectCalibration(p0, TYPICAL_INTRINSICS, color, t_ns=0)
        self._modulator = Modulator(p0, TYPICAL_INTRINSICS, self.noise, self.seed)
        self._frame(0)  # Compiles the kernels.

    def read(self) -> Iterator[KinectCalibration | KinectPacket | DepthTruth]:
        yield self._calibration
        for frame in itertools.count():
            yield from self._frame(frame)

    def _frame(self, frame: int) -> tuple[KinectPacket, DepthTruth]:
        from streamer_drivers.kinect2.renderer import view

        scene, t_ns = SCENES[self.scene], frame_time_ns(frame)
        pose = scene.pose(self.motion * t_ns / 1e9)
        depth, ir = view(scene, pose, self._modulator.rays)
        packet = self._modulator.packet(depth, ir, frame)
        jpeg = self._camera.jpeg(scene, pose) if self._camera else None
        return KinectPacket(packet, jpeg, t_ns=t_ns), DepthTruth(depth, pose, t_ns=t_ns)
