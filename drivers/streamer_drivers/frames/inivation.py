"""The frames of a DAVIS camera, through dv-processing."""

import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated

from pydantic import Field

from streamer.core.errors import UsageError
from streamer.core.input import Input
from streamer.events.frames import Frame
from streamer_drivers.events.inivation_link import POLL_S, Link, LinkedDriver
from streamer_drivers.frames.image_files import from_opencv

_MICROSECOND = timedelta(microseconds=1)


class DavisFrames(LinkedDriver):
    reads = "a DAVIS camera at inivation://[SERIAL]"

    exposure_us: Annotated[int | None, Field(ge=1, description="Automatic if not given.")] = None

    def open(self, location: str, node: Input) -> None:
        self._link = Link(location)
        camera = self._link.camera
        if not camera.isFrameStreamAvailable():
            self.close()
            raise UsageError(f"{camera.getCameraName()} takes no frames. Only a DAVIS does.")
        camera.setAutoExposure(self.exposure_us is None)
        if self.exposure_us:
            camera.setExposureDuration(self.exposure_us * _MICROSECOND)

    def read(self) -> Iterator[Frame | None]:
        assert self._link
        index = 0
        while True:
            if (frame := self._link.camera.getNextFrame()) is None:
                self._link.check_running()
                time.sleep(POLL_S)
                yield None
                continue
            yield Frame(
                from_opencv(frame.image).copy(),
                index,
                on_event_clock=True,
                exposure_us=frame.exposure // _MICROSECOND or None,
                t_ns=1000 * frame.timestamp,
            )
            index += 1
