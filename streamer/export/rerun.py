"""Sends the topics to Rerun's viewer, which shows clouds, poses and meshes in 3D."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from streamer.core.errors import UsageError
from streamer.core.extras import import_extra
from streamer.core.files import claim_file
from streamer.core.message import Message
from streamer.export.output import Exporter
from streamer.tof.messages import DepthImage, Mesh, Points, Pose
from streamer.view.pictures import Painter


class Rerun(Exporter):
    """With a `path`, it writes an .rrd file and starts no viewer."""

    name = "rerun"

    def __init__(self, path: Path | None, overwrite: bool) -> None:
        super().__init__()
        self._path, self._overwrite = path, overwrite
        self._painters: dict[str, Painter] = {}

    def claim(self) -> None:
        if self._path:
            claim_file(self._path, self._overwrite)
        # This switches Rerun's analytics off, and changes no file. The viewer gets it too.
        os.environ.setdefault("CI", "1")
        self._rr = import_extra("rerun", "rerun")

    async def ready(self) -> None:
        self._stream = self._rr.RecordingStream("streamer")
        try:
            if self._path:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._stream.save(self._path)
            else:
                self._stream.spawn(memory_limit="2GB")
        except RuntimeError as error:
            raise UsageError(f"Rerun did not start: {error}") from None
        self._stream.log("/", self._rr.ViewCoordinates.RDF, static=True)

    def write(self, topic: str, message: Message) -> None:
        self._stream.set_time("sensor", duration=np.timedelta64(message.t_ns, "ns"))
        if parts := self._parts(topic, message):
            self._stream.log(topic.split("/"), *parts)

    def _parts(self, topic: str, message: Message) -> list[Any]:
        rr = self._rr
        match message:
            case Points():
                known = np.isfinite(message.xyz[..., 2])
                colours = None if message.rgb is None else message.rgb[known]
                parts = [rr.Points3D(message.xyz[known], colors=colours)]
                return parts + ([self._placed(message.mount["pose"])] if message.mount else [])
            case Pose():
                return [self._placed(message.pose), rr.TransformAxes3D(0.2)]
            case Mesh():
                return [
                    rr.Mesh3D(vertex_positions=message.vertices, triangle_indices=message.triangles)
                ]
            case DepthImage():
                return [rr.DepthImage(np.nan_to_num(message.depth), meter=1.0)]
        picture = self._painters.setdefault(topic, Painter()).paint(message)
        if picture is None:
            return [rr.TextLog(str(message.meta()))]
        return [rr.Image(picture.image, "BGR" if picture.image.ndim == 3 else "L")]

    def _placed(self, pose: Any) -> Any:
        matrix = np.array(pose)
        return self._rr.Transform3D(translation=matrix[:3, 3], mat3x3=matrix[:3, :3])

    def release(self) -> None:
        if stream := vars(self).get("_stream"):
            stream.disconnect()
