"""Webcams and other Video4Linux cameras, through OpenCV."""

import itertools
import logging
import time
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from streamer.core.errors import RunError, UsageError
from streamer.core.input import Driver, Input
from streamer.events.frames import Frame
from streamer_drivers.camera_support import patiently, v4l2_device
from streamer_drivers.frames.image_files import from_opencv

log = logging.getLogger(__name__)


class V4l2(Driver):
    reads = "a camera at v4l2:///dev/videoN"
    live = True

    width: Annotated[int | None, Field(ge=1, description="In pixels.")] = None
    height: Annotated[int | None, Field(ge=1, description="In pixels.")] = None
    rate_hz: Annotated[float | None, Field(gt=0, description="Frames per second.")] = None
    fourcc: Annotated[
        str | None, Field(pattern=r"^[ -~]{4}$", description="The pixel format, such as MJPG.")
    ] = None

    _capture: Any = None

    @classmethod
    def accepts(cls, location: str) -> bool:
        return location.startswith("v4l2://")

    def open(self, location: str, node: Input) -> None:
        import cv2

        self._device = v4l2_device(location)
        self._capture = cv2.VideoCapture(self._device, cv2.CAP_V4L2)
        if not self._capture.isOpened():
            raise UsageError(
                f"Cannot open {self._device}. Check that it exists and is not in use, and that you "
                "are in the group 'video'."
            )
        wanted = {
            "fourcc": (cv2.CAP_PROP_FOURCC, self.fourcc and cv2.VideoWriter.fourcc(*self.fourcc)),
            "width": (cv2.CAP_PROP_FRAME_WIDTH, self.width),
            "height": (cv2.CAP_PROP_FRAME_HEIGHT, self.height),
            "rate_hz": (cv2.CAP_PROP_FPS, self.rate_hz),
        }
        for key, value in wanted.values():
            if value:
                self._capture.set(key, value)
        for name, (key, value) in wanted.items():
            if value and abs(self._capture.get(key) - float(value)) > 0.5:
                log.warning("%s does not offer %s=%s.", self._device, name, getattr(self, name))

    def read(self) -> Iterator[Frame | None]:
        import cv2

        indices = itertools.count()
        for result in patiently(self._capture.read):  # OpenCV waits up to ten seconds for a frame.
            if result is None:
                yield None
                continue
            found, image = result
            if not found:
                raise RunError(f"{self._device} stopped giving frames. Check its cable.")
            # The kernel stamps buffers on the monotonic clock.
            t_ns = round(1e6 * self._capture.get(cv2.CAP_PROP_POS_MSEC))
            t_ns = t_ns if t_ns > 0 else time.monotonic_ns()
            yield Frame(from_opencv(image), next(indices), t_ns=t_ns)

    def close(self) -> None:
        if self._capture is not None:
            self._capture.release()
