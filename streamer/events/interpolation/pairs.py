"""What interpolation takes from `Synced` messages."""

from collections.abc import Sequence

import numpy as np

from streamer.core.errors import UsageError
from streamer.events.alignment.warps import demosaiced
from streamer.events.frames import Synced


def picture_of(frame: Synced) -> np.ndarray:
    height, width = frame.image.shape[:2]
    if (height, width) != (frame.height, frame.width):
        raise UsageError(
            f"The frames are {width}×{height} and the events {frame.width}×{frame.height}, so they "
            "need alignment. Make a calibration with `streamer calibrate homography`, and add "
            "--set align.calibration=FILE."
        )
    return demosaiced(frame.image, frame.bayer)[..., :3].copy() if frame.bayer else frame.image


def events_over(frames: Sequence[Synced]) -> list[np.ndarray]:
    """t, x, y and p from the start of the first frame's exposure to the end of the last's."""
    first, *rest = frames
    return [
        np.concatenate(
            [getattr(first, name)[first.first_during :], *(getattr(e, name) for e in rest)]
        )
        for name in "txyp"
    ]
