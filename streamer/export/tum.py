"""Writes a folder in the layout of TUM's RGB-D benchmark, which SLAM programs read."""

import json
import logging
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from streamer.core.errors import UsageError
from streamer.core.message import Message
from streamer.export.output import Exporter, claim_folder
from streamer.tof.messages import Points, Pose

log = logging.getLogger(__name__)

_UNITS_PER_M = 5000


class TumFolder(Exporter):
    name = "tum"

    def __init__(self, path: Path, stamp_ns: Callable[[Message], int]) -> None:
        super().__init__()
        self._path, self._stamp_ns = path, stamp_ns
        self._topic: str | None = None
        self._too_far = 0

    def claim(self) -> None:
        claim_folder(self._path)

    def write(self, topic: str, message: Message) -> None:
        seconds, nanoseconds = divmod(self._stamp_ns(message), 10**9)
        stamp = f"{seconds}.{nanoseconds // 1000:06d}"
        if isinstance(message, Pose) and message.tracking:
            pose = [
                *message.pose[:3, 3],
                *Rotation.from_matrix(message.pose[:3, :3].copy()).as_quat(),
            ]
            self._note("trajectory.txt", stamp, *(f"{each:.6f}" for each in pose))
        elif isinstance(message, Points) and message.intrinsics:
            if self._topic is None:
                self._begin(topic, message)
            if topic != self._topic:
                raise UsageError(f"A TUM folder holds one camera, not {self._topic} and {topic}.")
            scaled = message.xyz[..., 2] * np.float32(_UNITS_PER_M) + np.float32(0.5)
            self._too_far += int((scaled >= 2**16).sum())
            depth = self._png("depth", stamp, np.where(scaled < 2**16, scaled, 0).astype("u2"))
            if message.rgb is not None:
                rgb = self._png("rgb", stamp, message.rgb[..., ::-1])
                self._note("associations.txt", stamp, rgb, stamp, depth)

    def _begin(self, topic: str, points: Points) -> None:
        self._topic, (height, width, _) = topic, points.xyz.shape
        sizes = {"width": width, "height": height, "depth_scale": _UNITS_PER_M}
        self._note("camera.json", json.dumps(sizes | (points.intrinsics or {})))
        if points.rgb is None:
            log.warning("The input has no colour, so the folder gets depth alone.")

    def _png(self, kind: str, stamp: str, image: np.ndarray) -> str:
        (self._path / kind).mkdir(exist_ok=True)
        (self._path / (name := f"{kind}/{stamp}.png")).write_bytes(
            cv2.imencode(".png", image)[1].data
        )
        self._note(f"{kind}.txt", stamp, name)
        return name

    def _note(self, name: str, *words: str) -> None:
        self._path.mkdir(parents=True, exist_ok=True)
        with (self._path / name).open("a") as file:
            if name in ("rgb.txt", "depth.txt") and not file.tell():  # Readers skip three lines.
                file.write(f"# {name[:-4]} images\n# made by streamer\n# timestamp filename\n")
            print(*words, file=file)

    def finish(self) -> None:
        if self._topic is None:
            raise UsageError("There are no points, in a camera's own frame, for a TUM folder.")
        if self._too_far:
            log.warning("%d points lie beyond TUM's 13.1 m, and are left out.", self._too_far)
