"""What single-photon cameras produce, and what is computed from it."""

import bisect
import math
from typing import Self

import numpy as np

from streamer.core.errors import UsageError
from streamer.core.limits import SENSOR_PIXELS
from streamer.core.message import Message
from streamer.photon.layouts import LAYOUTS


def frame_time_ns(index: float, rate_hz: float) -> int:
    return round(index * 1e9 / rate_hz)


class PhotonFrames(Message):
    """Consecutive frames, as the camera or the file stores them. Build one with `at`."""

    frames: np.ndarray
    """(T, rows, columns). Packed bits are uint8; `unpacked` frames are uint8 or uint16."""
    layout: str
    """A key of `LAYOUTS`."""
    rate_hz: float
    """Frames a second."""
    index: int
    """The number of the first frame."""
    planes_per_frame: int
    """How many bit planes each frame is the sum of: 2^b - 1 for b bits."""
    origin_ns: int
    """The time of frame 0."""
    frame_id: str = ""

    ragged = True

    @classmethod
    def at(
        cls,
        index: int,
        frames: np.ndarray,
        layout: str,
        rate_hz: float,
        planes_per_frame: int = 1,
        origin_ns: int = 0,
        gap: bool = False,
    ) -> Self:
        t_ns = origin_ns + frame_time_ns(index, rate_hz)
        return cls(frames, layout, rate_hz, index, planes_per_frame, origin_ns, t_ns=t_ns, gap=gap)

    def time_ns(self, index: float) -> int:
        return self.origin_ns + frame_time_ns(index, self.rate_hz)

    @property
    def end_ns(self) -> int:
        return self.time_ns(self.index + len(self.frames))

    def shifted(self, by_ns: int) -> Self:
        return super().shifted(by_ns).replace(origin_ns=self.origin_ns + by_ns)

    def clipped(self, start_ns: int, stop_ns: int) -> Self | None:
        indices = range(self.index, self.index + len(self.frames))
        first, stop = (
            bisect.bisect_left(indices, t, key=self.time_ns) for t in (start_ns, stop_ns)
        )
        if first >= stop:
            return None
        later = Message.shifted(self, self.time_ns(indices[first]) - self.t_ns)
        return later.replace(frames=self.frames[first:stop], index=indices[first])

    def validate(self) -> None:
        layout, frames = LAYOUTS.get(self.layout), self.frames
        if layout is None:
            raise UsageError(f"'{self.layout}' is not a layout of photon frames.")
        dtypes = ("uint8",) if layout.bit_order else ("uint8", "uint16")
        if (
            not isinstance(frames, np.ndarray)
            or frames.ndim != 3
            or frames.dtype.name not in dtypes
        ):
            raise UsageError(f"{self.layout} frames are {' or '.join(dtypes)} (T, rows, columns).")
        pixels = math.prod(frames.shape[1:]) * (8 if layout.bit_order else 1)
        if layout.frame_shape not in (None, frames.shape[1:]) or not 0 < pixels <= SENSOR_PIXELS:
            raise UsageError(f"A {self.layout} frame cannot have the shape {frames.shape[1:]}.")
        most_planes = 1 if layout.bit_order else 2**16 - 1
        if not (0 < self.rate_hz < math.inf and 0 < self.planes_per_frame <= most_planes):
            raise UsageError(
                f"Frames cannot come at {self.rate_hz} Hz with {self.planes_per_frame} planes each."
            )


class Counts(Message):
    """The sum of one block of bit planes, stamped at the block's centre."""

    counts: np.ndarray
    """(H, W), of the smallest unsigned type that holds `block`."""
    block: int
    """The number of bit planes."""
    index: int
    """The block's number, counted from the input's first frame."""
    rate_hz: float
    """Blocks a second."""
    frame_id: str


class Flux(Message):
    flux: np.ndarray
    """float32 (H, W), photons per pixel per bit plane."""
    frame_id: str


class Edges(Message):
    """Temporal phase congruency at the centre of a window of blocks. Arrays are (H, W)."""

    strength: np.ndarray
    normal: np.ndarray
    """Radians from x toward y, from -π/2 to π/2."""
    normal_velocity: np.ndarray
    """Pixels a second, along the normal."""
    coherence: np.ndarray
    """1 on a straight edge, and less at a corner."""
    mask: np.ndarray
    """bool, the edges thinned to one pixel."""
    wavelength: float
    """Of the finest filter, in pixels."""
    threshold: float
    frame_id: str


class Flow(Message):
    """Motion at the centre of a window of blocks."""

    flow: np.ndarray
    """float32 (H, W, 2): x and y, in pixels a second."""
    reliability: np.ndarray
    """float32 (H, W), from 0 to 1."""
    frame_id: str
    units: str = "px/s"


class PhotonTruth(Message):
    """What a simulated camera was really looking at."""

    flux: np.ndarray
    """float32 (H, W), photons per pixel per bit plane."""
    flow: np.ndarray
    """float32 (H, W, 2), pixels a second."""
    edges: np.ndarray
    """bool (H, W), the outlines of the moving objects."""
