"""What an indirect time-of-flight camera sends, and what is made of it."""

import numpy as np

from streamer.core.errors import UsageError
from streamer.core.limits import SENSOR_PIXELS
from streamer.core.message import Message
from streamer.tof.messages import DepthImage, Mount

MOST_TAPS = 64


class Taps(Message):
    """One cycle. Tap k reads offset + amplitude × cos(phase − `tap_degrees`[k])."""

    taps: np.ndarray
    """Numbers (taps, H, W), upright and not mirrored."""
    frequency_hz: list[float]
    """One for each tap."""
    tap_degrees: list[float]
    saturation: list[float] | None = None
    """A tap at or beyond these, the lower and the upper, is saturated. None if they are unknown."""
    temperature_c: float | None = None
    frame_id: str = "itof"
    intrinsics: dict[str, float] | None = None
    """Where the camera knows its lens."""
    mount: Mount | None = None

    def validate(self) -> None:
        check_taps(self.taps)
        if not len(self.taps) == len(self.frequency_hz) == len(self.tap_degrees):
            raise UsageError(f"{len(self.taps)} taps need as many frequencies and angles.")


class ItofDepth(DepthImage):
    """A depth image, upright and not mirrored."""

    depth: np.ndarray
    """float32 (H, W) in metres, NaN where unknown. Along the ray unless there are intrinsics."""
    amplitude: np.ndarray
    """float32 (H, W) in the taps' units, or (frequencies, H, W). NaN where saturated."""
    phase: np.ndarray
    """Like `amplitude`, in radians from 0 to 2π, after calibration. NaN where too dim too."""
    confidence: np.ndarray | None
    """float32 (H, W), the unwrapping's, where there are several frequencies."""
    frequency_hz: list[float]
    intrinsics: dict[str, float] | None
    """As in `Depth`. With them, depth is along the optical axis."""
    frame_id: str
    units: str = "m"
    mount: Mount | None = None


class RangeTruth(Message):
    """What a simulated camera was really looking at."""

    range: np.ndarray
    """float32 (H, W), metres along the ray."""
    amplitude: np.ndarray
    intrinsics: dict[str, float]


def check_taps(taps: np.ndarray) -> None:
    if not isinstance(taps, np.ndarray) or taps.dtype.kind not in "iuf" or taps.ndim != 3:
        held = f"{taps.dtype} {taps.shape}" if isinstance(taps, np.ndarray) else type(taps).__name__
        raise UsageError(f"A cycle is real numbers of shape (taps, H, W), not {held}.")
    check_shape(*taps.shape)


def check_shape(taps: int, height: int, width: int) -> None:
    if not (2 <= taps <= MOST_TAPS and 0 < height * width <= SENSOR_PIXELS):
        raise UsageError(
            f"A cycle has 2 to {MOST_TAPS} taps of up to {SENSOR_PIXELS:,} pixels, not {taps} of "
            f"{height}×{width}. The axes are (cycles, taps, H, W)."
        )
