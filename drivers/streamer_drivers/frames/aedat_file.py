"""Reads the frames of AEDAT4 files."""

from collections.abc import Iterator
from pathlib import Path

from streamer.core.files import has_suffix
from streamer.core.input import Driver, Input
from streamer.events.frames import Frame
from streamer_drivers.events.aedat_streams import AedatStreams, CameraNumber
from streamer_drivers.frames.image_files import from_opencv


class AedatFrames(Driver):
    reads = "an .aedat4 file that holds frames"

    camera: CameraNumber = None

    @classmethod
    def accepts(cls, location: str) -> bool:
        is_aedat = has_suffix(location, ".aedat4", ".aedat") and Path(location).is_file()
        return is_aedat and bool(AedatStreams(location).ids("frame"))

    def open(self, location: str, node: Input) -> None:
        self._streams = AedatStreams(location)
        self._stream = self._streams.choose("frame", self.camera, node.name)

    def read(self) -> Iterator[Frame]:
        for index, frame in enumerate(self._streams.packets(self._stream)):
            start_us, end_us = frame.exposure_us
            known = 0 < start_us < end_us
            yield Frame(
                from_opencv(frame.pixels),
                index,
                on_event_clock=True,
                exposure_us=end_us - start_us if known else None,
                t_ns=1000 * (start_us if known else frame.t_us),
            )
