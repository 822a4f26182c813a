"""The frame camera beside an event camera: its messages and its input node."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from streamer.core.clocks import Unwrapper
from streamer.core.errors import UsageError
from streamer.core.input import Input, Undecoded
from streamer.core.message import Message


class Frame(Message):
    """A picture, stamped on the frame camera's own clock."""

    image: np.ndarray
    """(H, W), or (H, W, 3) in RGB order, with the values and bit depth that the camera gave."""
    index: int
    """The camera's frame counter, or the picture's place in its files."""
    bayer: str | None = None
    """For a raw mosaic, the colours of its top left 2×2 pixels, such as "RGGB"."""
    on_event_clock: bool = False
    """True if the input says that its events and frames share one clock."""
    exposure_us: int | None = None
    """How long it was exposed, where the camera says."""
    frame_id: str = ""

    def validate(self) -> None:
        if self.image.ndim not in (2, 3):
            raise ValueError("image must be an array (H, W) or (H, W, channels)")


class Synced(Message):
    """A frame with the events since the previous exposure's end, stamped at mid-exposure."""

    image: np.ndarray
    exposure_us: np.ndarray
    """int64 (2,): its start and end on the event clock."""
    t: np.ndarray
    x: np.ndarray
    y: np.ndarray
    p: np.ndarray
    first_during: int
    """The events from this index on came during the exposure, and the others before it."""
    inferred: bool
    """True if an edge of the pulse was lost, so that its time is an estimate."""
    index: int
    """The frame's."""
    frame_t_ns: int
    """The frame's time on its own clock."""
    width: int
    """Of the space in which x and y lie."""
    height: int
    bayer: str | None
    frame_id: str

    def ragged_arrays(self) -> dict[str, np.ndarray]:
        return {"t": self.t, "x": self.x, "y": self.y, "p": self.p}


class FramePorts(NamedTuple):
    frames: Frame


class FrameInput(Input):
    """Pictures from an ordinary camera."""

    family = "frames"

    frame_id: Annotated[str, Field(description="The name of the camera's frame.")] = "frames"

    _period_ns = 1

    @property
    def period_ns(self) -> int:
        return self._period_ns

    def read(self) -> Iterator[FramePorts | Undecoded | None]:
        previous, unwrapped = None, Unwrapper()
        for frame in self.driver.read():
            if frame is None:
                yield None
                continue
            if not isinstance(frame, Frame):
                raise UsageError(f"{self.source} gave a {frame.type_name}, not a frame.")
            if (t_ns := unwrapped(frame.t_ns)) is None:
                raise UsageError(
                    f"The clock of {self.source} falls at frame {frame.index}, to "
                    f"{frame.t_ns // 1000} µs, and no wrap of a counter explains that."
                )
            frame = frame.replace(t_ns=t_ns)
            self.counts["clock_wraps"] = unwrapped.wraps
            if previous and frame.t_ns > previous.t_ns:
                self._period_ns = frame.t_ns - previous.t_ns
            previous = frame
            yield Undecoded(frame)
            yield FramePorts(frame.replace(frame_id=self.frame_id))
