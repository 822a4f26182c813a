"""The node that fuses points into a model."""

import logging
from typing import Annotated, NamedTuple

from pydantic import Field

from streamer.core.errors import UsageError
from streamer.core.node import Node, Timing
from streamer.tof.messages import Mesh, Points, Pose

log = logging.getLogger(__name__)


class FusionPorts(NamedTuple):
    pose: Pose | None = None
    mesh: Mesh | None = None


class Fuse(Node):
    """KinectFusion: a pose for each frame, and a mesh now and then and at the end."""

    spans_gaps = True  # The model outlives a gap, and tracking says if it was too long.

    voxel_m: Annotated[float, Field(ge=0.004, le=0.2, description="The side of a voxel.")] = 0.02
    max_m: Annotated[float, Field(gt=0.5, le=30, description="Farther points are left out.")] = 8.0
    mesh_every: Annotated[
        int, Field(ge=0, description="Frames from one mesh to the next. 0: only at the end.")
    ] = 300

    def timing(self) -> Timing:
        return Timing(history=None)

    def open(self) -> None:
        from streamer.tof.fusion import Fusion

        self._fusion = Fusion(self.voxel_m, self.max_m)
        self._frames, self._tracking, self._frame_id = 0, True, ""

    def process(self, points: Points) -> FusionPorts:
        if points.intrinsics is None:
            raise UsageError("Fusion takes points in their camera's own frame.")
        due = self._frames and self.mesh_every and not self._frames % self.mesh_every
        found = self._fusion.add(points.xyz[..., 2], points.intrinsics)
        self._frames, self._frame_id = self._frames + 1, points.frame_id
        self.counts["frames_not_tracked"] += not found.tracking
        if found.tracking != self._tracking:
            lost = "is lost. Bring the camera back to where it last was"
            news = "is back" if found.tracking else lost
            log.warning("At %.2f s, tracking %s.", points.t_ns / 1e9, news)
        self._tracking = found.tracking
        pose = Pose(found.pose.copy(), *found[1:], points.frame_id, gap=points.gap)
        return FusionPorts(pose, self.flush().mesh if due else None)

    def flush(self) -> FusionPorts:
        return FusionPorts(mesh=Mesh(*self._fusion.mesh(), self._frame_id))
