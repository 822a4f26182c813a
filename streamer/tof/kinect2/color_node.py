"""The node that colours a Kinect's points."""

import logging

import numpy as np

from streamer.core.node import Node
from streamer.tof.kinect2.messages import KinectRaw
from streamer.tof.kinect2.sensor import COLOR_HEIGHT, COLOR_WIDTH, HEIGHT, TYPICAL_INTRINSICS, WIDTH
from streamer.tof.messages import Points

log = logging.getLogger(__name__)


class ColorPoints(Node):
    """Adds the colour camera's view to the points. Without one they pass unchanged."""

    def open(self) -> None:
        from streamer.tof.kinect2 import registration

        self._module = registration
        self._cameras: tuple[object, ...] = ()
        ideal = registration.Registration(TYPICAL_INTRINSICS, registration.ideal_color())
        ideal.colours(np.ones((HEIGHT, WIDTH, 3)), np.zeros((COLOR_HEIGHT, COLOR_WIDTH, 3), "u1"))

    def process(self, points: Points, raw: KinectRaw) -> Points:
        if raw.jpeg is None or raw.color is None:
            if self._cameras:
                return self._black(points, "frames_without_a_picture", "has no colour picture")
            if raw.jpeg is not None:
                self._tell(points, "unused_pictures", 'has a picture, but no "color" parameters')
            return points
        if self._cameras != (raw.ir, raw.color):
            self._registration = self._module.Registration(raw.ir, raw.color)
            self._cameras = (raw.ir, raw.color)
        if (picture := self._module.decoded_jpeg(raw.jpeg)) is None:
            return self._black(points, "broken_pictures", "has no whole JPEG of 1920×1080")
        return points.replace(rgb=self._registration.colours(points.xyz, picture))

    def _black(self, points: Points, count: str, problem: str) -> Points:
        """So that every message of a coloured stream has the same arrays."""
        self._tell(points, count, f"{problem}, so its points are black")
        return points.replace(rgb=np.zeros(points.xyz.shape, np.uint8))

    def _tell(self, points: Points, count: str, problem: str) -> None:
        self.counts[count] += 1
        if self.counts[count] == 1:
            log.warning("The frame at %.3f s %s.", points.t_ns / 1e9, problem)
