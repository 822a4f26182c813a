"""Reads video files, through OpenCV."""

import itertools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from streamer.core.errors import UsageError
from streamer.core.files import has_suffix
from streamer.core.input import Driver, Input
from streamer.events.frames import Frame
from streamer_drivers.frames.image_files import from_opencv

log = logging.getLogger(__name__)

_SUFFIXES = (".mp4", ".avi", ".mkv", ".mov", ".webm", ".m4v", ".mpg", ".mpeg")


class VideoFile(Driver):
    reads = "a video file"

    rate_hz: Annotated[
        float | None, Field(gt=0, description="The true frame rate, as of slow motion.")
    ] = None

    @classmethod
    def accepts(cls, location: str) -> bool:
        return has_suffix(location, *_SUFFIXES) and Path(location).is_file()

    def open(self, location: str, node: Input) -> None:
        self._path, self._node = Path(location), node.name
        capture = self._capture()
        readable = capture.grab()
        capture.release()
        if not readable:
            raise UsageError(
                f"{location} holds no frame that OpenCV can decode. It is damaged, or its codec is "
                "not supported: convert it to H.264, or to a folder of images."
            )

    def read(self) -> Iterator[Frame]:
        import cv2

        capture = self._capture()
        total = capture.get(cv2.CAP_PROP_FRAME_COUNT)
        first_ms, previous_ns = 0.0, -1
        try:
            for index in itertools.count():
                found, image = capture.read()
                if not found:
                    break
                position_ms = capture.get(cv2.CAP_PROP_POS_MSEC)
                first_ms = first_ms if index else position_ms
                t_ns = round(
                    1e9 * index / self.rate_hz if self.rate_hz else 1e6 * (position_ms - first_ms)
                )
                if t_ns <= previous_ns:
                    raise UsageError(
                        f"The times in {self._path} stop rising at frame {index}. Give its frame "
                        f"rate with --set {self._node}.rate_hz=30."
                    )
                previous_ns = t_ns
                self.progress = min(1.0, (index + 1) / total) if total > 0 else None
                yield Frame(from_opencv(image), index, t_ns=t_ns)
        finally:
            capture.release()
        if index < total - 1:  # Some containers only estimate the count.
            log.warning("%s states %d frames, and ends after %d.", self._path, total, index)

    def _capture(self) -> Any:
        import cv2

        # An absolute path, which FFmpeg cannot take for an address.
        return cv2.VideoCapture(str(self._path.absolute()), cv2.CAP_FFMPEG)
