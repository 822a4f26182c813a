"""How each kind of frame stores its pixels.

Frames are summed as they are stored, and only the sum is put in order.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

UNPACKED = "unpacked"
PACKED = "packed"


class Layout(NamedTuple):
    bit_order: str | None
    """Which bit of a byte comes first, "big" or "little". None for one number per pixel."""
    frame_shape: tuple[int, int] | None = None
    """Of a stored frame, if it is fixed."""
    upright: Callable[[np.ndarray], np.ndarray] = lambda image: image
    """Takes an image with each byte's bits spread out along the row."""


def _swissspad2_full(image: np.ndarray) -> np.ndarray:
    """Each stored row has, for each quarter, 128 pixels of the top half and 128 of the bottom."""
    halves = image.reshape(256, 4, 2, 128)
    return np.concatenate([halves[:, :, 0], halves[::-1, :, 1]]).reshape(512, 512)


LAYOUTS = {
    UNPACKED: Layout(None),
    PACKED: Layout("big"),
    "swissspad2-half": Layout("little", (256, 64)),
    "swissspad2-full": Layout("little", (256, 128), _swissspad2_full),
    "spad512": Layout("big", (512, 64), np.rot90),
}

LIVE_AREA = (slice(2, 256), slice(0, 496))
"""The 254×496 pixels that work in a SwissSPAD2's half array, of 256×512."""
