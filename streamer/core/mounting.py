"""Where a camera sits on its rig, in the conventions of ROS's REP 103."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from streamer.core.parameters import Configurable

OPTICAL_TO_BODY = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1.0]])
"""From x right, y down and z ahead, to x ahead, y left and z up."""


class Mounted(Configurable):
    mount: Annotated[
        tuple[float, float, float, float, float, float] | None,
        Field(description="x ahead, y left, z up in metres, then roll, pitch, yaw in degrees."),
    ] = None
    parent_frame: Annotated[str, Field(description="The frame that `mount` is in.")] = "base_link"

    def mounting(self) -> dict[str, Any] | None:
        """As messages carry it: `parent`, and `pose`, 4×4 from the camera's optical frame."""
        if self.mount is None:
            return None
        pose = np.eye(4)
        for (a, b), angle in zip([(1, 2), (2, 0), (0, 1)], np.radians(self.mount[3:]), strict=True):
            pose[:3, :3] = turn(a, b, angle) @ pose[:3, :3]
        pose[:3, 3] = self.mount[:3]
        return {"parent": self.parent_frame, "pose": (pose @ OPTICAL_TO_BODY).tolist()}


def turn(a: int, b: int, angle_rad: float) -> np.ndarray:
    """The rotation that takes axis a toward axis b."""
    rotation = np.eye(3)
    rotation[a, a] = rotation[b, b] = np.cos(angle_rad)
    rotation[b, a], rotation[a, b] = np.sin(angle_rad), -np.sin(angle_rad)
    return rotation
