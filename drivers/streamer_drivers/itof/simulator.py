"""A simulated iToF camera."""

import itertools
import math
from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from streamer.core.input import SIMULATOR, Driver, Input
from streamer.tof.itof.input import ItofInput
from streamer.tof.itof.messages import RangeTruth, Taps
from streamer.tof.lens import pixel_rays, whole_intrinsics
from streamer_drivers.kinect2.scenes import SCENES, wall

_FIELD_OF_VIEW_DEGREES = 66.0
_DRIFT_RAD_PER_C = 0.004
_REFERENCE_C = 25.0
_COUNTS_PER_IR = 0.25
_WALL_COUNTS = 3000.0


class ItofSimulator(Driver):
    reads = "sim, a simulated iToF camera"

    scene: Annotated[
        Literal["room", "hall", "wall"], Field(description="room, hall, or a wall seen square on.")
    ] = "room"
    distance_m: Annotated[float, Field(gt=0, le=1000, description="To the wall.")] = 2.0
    width: Annotated[int, Field(ge=1, le=4096, description="In pixels.")] = 640
    height: Annotated[int, Field(ge=1, le=4096, description="In pixels.")] = 480
    motion: Annotated[float, Field(ge=0, le=100, description="Scales the camera's speed.")] = 1.0
    light: Annotated[float, Field(ge=0, le=1000, description="Scales the illumination.")] = 1.0
    ambient: Annotated[float, Field(ge=0, le=1e5, description="Other light, in counts.")] = 50.0
    read_noise: Annotated[float, Field(ge=0, le=1000, description="In counts.")] = 3.0
    shot_noise: Annotated[bool, Field(description="Of one electron a count.")] = True
    squareness: Annotated[
        float, Field(ge=0, le=1, description="From a sine to a square wave, with its cyclic error.")
    ] = 0.0
    phase_offset_rad: Annotated[
        float, Field(ge=-10, le=10, description="Scales the pixels' uneven phase offsets.")
    ] = 0.0
    start_c: Annotated[float, Field(ge=-50, le=150, description="The first temperature.")] = (
        _REFERENCE_C
    )
    warming_c: Annotated[
        float, Field(ge=-100, le=100, description="The rise, with a time constant of a minute.")
    ] = 0.0
    seed: Annotated[int, Field(ge=0, description="Chooses the noise.")] = 0

    @classmethod
    def accepts(cls, location: str) -> bool:
        return location == SIMULATOR

    def open(self, location: str, node: Input) -> None:
        from streamer_drivers.itof.sensor_model import Flaws, SensorModel

        assert isinstance(node, ItofInput)
        self._node, size = node, (self.height, self.width)
        self._modulation = node.modulation((None, *size), 20e6)
        focal = max(size) / 2 / math.tan(math.radians(_FIELD_OF_VIEW_DEGREES / 2))
        centre = {"cx": (self.width - 1) / 2, "cy": (self.height - 1) / 2}
        self._intrinsics = whole_intrinsics({"fx": focal, "fy": focal, **centre})
        self._rays = pixel_rays(self._intrinsics, *size)
        self._range_per_z = np.sqrt(1 + np.square(self._rays).sum(axis=0))
        noise = (self.read_noise, self.shot_noise, self.ambient)
        flaws = Flaws(*noise, self.squareness, self.phase_offset_rad)
        self._sensor = SensorModel(size, self._modulation, flaws, self.seed)
        self._cycle(0)  # Compiles the kernels.

    def read(self) -> Iterator[Taps | RangeTruth]:
        for index in itertools.count():
            yield from self._cycle(index)

    def _cycle(self, index: int) -> tuple[Taps, RangeTruth]:
        from streamer_drivers.itof.sensor_model import FULL_SCALE
        from streamer_drivers.kinect2.renderer import view

        t_ns = self._node.cycle_time_ns(index)
        scene = wall(self.distance_m) if self.scene == "wall" else SCENES[self.scene]
        pose = np.eye(4) if self.scene == "wall" else scene.pose(self.motion * t_ns / 1e9)
        range_m, amplitude = view(scene, pose, self._rays)
        range_m *= self._range_per_z
        # A wall is exposed to suit its distance, as whoever calibrates would do.
        gain = _WALL_COUNTS / amplitude.max() if self.scene == "wall" else _COUNTS_PER_IR
        amplitude *= gain * self.light
        temperature_c = self.start_c - self.warming_c * math.expm1(-t_ns / 60e9)
        drift_rad = _DRIFT_RAD_PER_C * (temperature_c - _REFERENCE_C)
        taps = self._sensor.taps(range_m, amplitude, drift_rad, index)
        described = (*self._modulation, [-1.0, FULL_SCALE], temperature_c)
        return (
            Taps(taps, *described, intrinsics=self._intrinsics, t_ns=t_ns),
            RangeTruth(range_m, amplitude, self._intrinsics, t_ns=t_ns),
        )
