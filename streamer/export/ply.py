"""Writes each cloud and mesh as FOLDER/TOPIC/000000.ply."""

from collections import Counter
from pathlib import Path

import numpy as np

from streamer.core.errors import UsageError
from streamer.core.message import Message
from streamer.export.output import Exporter, claim_folder
from streamer.tof.messages import Mesh, Points


def ply_bytes(message: Points | Mesh) -> bytes:
    """Binary PLY. A cloud's unknown points are left out."""
    fields = [f"property float {axis}" for axis in "xyz"]
    if isinstance(message, Mesh):
        vertices = message.vertices.astype("<f4")
        faces = np.empty(len(message.triangles), [("count", "u1"), ("corners", "<i4", 3)])
        faces["count"], faces["corners"] = 3, message.triangles
        fields += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
        body = vertices.tobytes() + faces.tobytes()
    else:
        known = np.isfinite(message.xyz[..., 2])
        parts = [(vertices := message.xyz[known].astype("<f4")).view(np.uint8)]
        if message.rgb is not None:
            fields += [f"property uchar {name}" for name in ("red", "green", "blue")]
            parts.append(message.rgb[known])
        body = np.hstack(parts).tobytes()
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(vertices)}", *fields]
    return "\n".join([*header, "end_header\n"]).encode() + body


class PlyFolder(Exporter):
    name = "ply"

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._written: Counter[str] = Counter()

    def claim(self) -> None:
        claim_folder(self._path)

    def write(self, topic: str, message: Message) -> None:
        if isinstance(message, Points | Mesh):
            (folder := self._path / topic).mkdir(parents=True, exist_ok=True)
            (folder / f"{self._written[topic]:06d}.ply").write_bytes(ply_bytes(message))
            self._written[topic] += 1

    def finish(self) -> None:
        if not self._written:
            raise UsageError("There are no points and no mesh to write as PLY.")
