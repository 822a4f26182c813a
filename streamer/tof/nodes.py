"""The nodes that take any camera's depth."""

from typing import Annotated

import numpy as np
from pydantic import Field

from streamer.core.errors import UsageError
from streamer.core.node import Node
from streamer.core.parameters import Tunable
from streamer.tof.messages import DepthImage, DepthPng, Points


class MakePoints(Node):
    """Undistorts depth, removes flying pixels, and makes an organised cloud."""

    grazing_degrees: Annotated[
        Tunable[float],
        Field(ge=0, le=45, description="Remove points on surfaces this close to the ray. 0: none."),
    ] = 4.0

    def open(self) -> None:
        from streamer.tof.cloud import CloudMaker

        self._maker = CloudMaker({"fx": 1, "fy": 1, "cx": 0, "cy": 0}, 2, 2)
        self._maker.points(np.ones((2, 2)))
        self._camera: tuple[object, ...] = ()

    def process(self, frame: DepthImage) -> Points:
        from streamer.tof.cloud import CloudMaker

        if frame.intrinsics is None:
            raise UsageError(
                "Points need the camera's intrinsics. Give depth.calibration, or "
                "--set 'depth.intrinsics={fx=…,fy=…,cx=…,cy=…}'."
            )
        depth = frame.depth
        if self._camera != (frame.intrinsics, depth.shape):
            self._maker = CloudMaker(frame.intrinsics, *depth.shape)
            self._camera = (frame.intrinsics, depth.shape)
        xyz = self._maker.points(depth, self.grazing_degrees)
        return Points(xyz, None, self._maker.pinhole, frame.frame_id, frame.mount)


class ToParent(Node):
    """Moves points into the frame that their camera is mounted in, where clouds can be merged."""

    def process(self, points: Points) -> Points:
        import cv2

        if points.mount is None:
            raise UsageError(f"'{points.frame_id}' has no mount. Give its input one.")
        xyz = cv2.transform(points.xyz, np.array(points.mount["pose"])[:3])
        return Points(xyz, points.rgb, None, points.mount["parent"])


class ToPng(Node):
    """Depth alone, as 16-bit millimetres in a PNG. Anything beyond 65.5 m becomes unknown."""

    def process(self, frame: DepthImage) -> DepthPng:
        import cv2

        scaled = frame.depth * np.float32(1000) + np.float32(0.5)
        millimetres = np.where(scaled < 2**16, scaled, np.float32(0)).astype(np.uint16)
        png = cv2.imencode(".png", millimetres)[1].reshape(-1)
        return DepthPng(png, frame.intrinsics, frame.frame_id, mount=frame.mount)
