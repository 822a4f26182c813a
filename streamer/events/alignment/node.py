"""The node that aligns a rig's events and frames."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from streamer.core.errors import UsageError
from streamer.core.node import Node
from streamer.events.frames import Synced

if TYPE_CHECKING:
    from streamer.events.alignment.lens import Size


class Align(Node):
    """Events and frames in one pixel grid. Without a calibration, both pass unchanged."""

    calibration: Annotated[
        Path | None, Field(description="From `streamer calibrate`, Kalibr or OpenCV.")
    ] = None
    distance_m: Annotated[
        Annotated[float, Field(gt=0)] | None,
        Field(description="Align what is this far away, in place of the file's homography."),
    ] = None
    cameras: Annotated[
        tuple[int, int] | None,
        Field(description="The event and the frame camera's numbers in the file, from 0."),
    ] = None

    def validate(self) -> None:
        if not self.calibration and (self.distance_m or self.cameras):
            raise UsageError("distance_m and cameras need --set align.calibration=FILE.")

    def open(self) -> None:
        if self.calibration is None:
            return
        from streamer.events.alignment.files import CalibrationFile
        from streamer.events.alignment.warps import compile_kernel

        self._file = CalibrationFile(self.calibration, self.cameras)
        self._sizes: tuple[Size, Size] | None = None
        first, *others = self._file.candidates
        if self.distance_m and not first.stereo:
            raise UsageError(
                f"distance_m needs a stereo calibration, and {self.calibration} has only a "
                "homography. Make one with `streamer calibrate stereo`."
            )
        if first.stereo:
            compile_kernel()
        if first.event_size and first.frame_size and not others:
            self._prepare(first.event_size, first.frame_size)

    def _prepare(self, event_size: "Size", frame_size: "Size") -> None:
        from streamer.events.alignment.warps import EventWarp, FrameWarp

        calibration = self._file.for_sizes(event_size, frame_size)
        if self.distance_m:
            calibration = calibration.at_distance(self.distance_m)
        self._warp_frame = FrameWarp(calibration)
        self._warp_events = EventWarp(calibration) if calibration.stereo else None
        self._sizes = (event_size, frame_size)

    def process(self, synced: Synced) -> Synced:
        if self.calibration is None:
            return synced
        sizes = (synced.width, synced.height), (synced.image.shape[1], synced.image.shape[0])
        if sizes != self._sizes:
            self._prepare(*sizes)
        synced = synced.replace(image=self._warp_frame(synced.image, synced.bayer), bayer=None)
        if self._warp_events is None:
            return synced
        events = (synced.t, synced.x, synced.y, synced.p)
        (t, x, y, p), first_during = self._warp_events(events, synced.first_during)
        self.counts["events_outside_the_grid"] += len(synced.t) - len(t)
        return synced.replace(t=t, x=x, y=y, p=p, first_during=first_during)
