"""Writes one topic's pictures as a video file."""

import logging
import math
from pathlib import Path

import cv2

from streamer.core.errors import RunError, UsageError, unknown
from streamer.core.files import claim_file
from streamer.core.message import Message
from streamer.core.plan import Plan
from streamer.export.output import Exporter
from streamer.view.pictures import Painter

log = logging.getLogger(__name__)

_CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".avi": "MJPG", ".mkv": "FFV1"}


class VideoFile(Exporter):
    """Each message is one frame, whatever its time."""

    name = "video"

    def __init__(self, path: Path, fps: float, topic: str | None, overwrite: bool) -> None:
        super().__init__()
        if path.suffix.lower() not in _CODECS:
            raise UsageError(f"A video's name ends in one of {', '.join(_CODECS)}, not {path}.")
        if not 0.01 <= fps <= 1000 or math.isnan(fps):
            raise UsageError(f"--fps must be from 0.01 to 1000, not {fps}.")
        self._path, self._fps, self._topic, self._overwrite = path, fps, topic, overwrite
        self._painter, self._frames, self._gaps = Painter(), 0, 0
        self._writer: cv2.VideoWriter | None = None

    def takes(self, topic: str, plan: Plan) -> bool:
        if self._topic not in (None, *plan.topics):
            raise unknown("topic", str(self._topic), plan.topics)
        return topic == (self._topic or next(iter(plan.topics)))

    def claim(self) -> None:
        claim_file(self._path, self._overwrite)

    def write(self, topic: str, message: Message) -> None:
        if not (picture := self._painter.paint(message)):
            raise UsageError(f"'{topic}' holds no pictures. Choose another with --video-topic.")
        image = picture.image
        image = image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
        # The codecs take even sides, and OpenCV would cut the last row off.
        below, beside = (side % 2 for side in image.shape[:2])
        image = cv2.copyMakeBorder(image, 0, below, 0, beside, cv2.BORDER_REPLICATE)
        if self._writer is None:
            self._writer, self._shape = self._opened(*image.shape[:2]), image.shape
        if image.shape != self._shape:
            raise RunError(f"The pictures of '{topic}' changed size, which a video cannot.")
        self._writer.write(image)
        self._gaps += message.gap and self._frames > 0
        self._frames += 1

    def _opened(self, height: int, width: int) -> cv2.VideoWriter:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        codec = cv2.VideoWriter.fourcc(*_CODECS[self._path.suffix.lower()])
        # Absolute, or FFmpeg would take what comes before a colon for a protocol.
        name = str(self._path.absolute())
        writer = cv2.VideoWriter(name, cv2.CAP_FFMPEG, codec, self._fps, (width, height))
        if not writer.isOpened():
            raise RunError(f"Cannot write {self._path} as a video of {width}×{height}.")
        return writer

    def finish(self) -> None:
        if self._writer is None:
            raise UsageError(f"There was no picture to write to {self._path}.")

    def release(self) -> None:
        if self._writer is None:
            return
        self._writer.release()
        # OpenCV does not say if a write fails, so count the frames that the file has.
        capture = cv2.VideoCapture(str(self._path.absolute()), cv2.CAP_FFMPEG)
        capture.set(cv2.CAP_PROP_FORMAT, -1)  # Without decoding them.
        stored = sum(1 for _ in iter(capture.grab, False))
        capture.release()
        if stored != self._frames:
            raise RunError(f"{self._path} has {stored} of {self._frames} frames. Is the disk full?")
        gaps = f", and skips time at {self._gaps} gap(s)" if self._gaps else ""
        log.log(
            logging.WARNING if gaps else logging.INFO,
            "%s has %d frames%s.",
            self._path,
            stored,
            gaps,
        )
