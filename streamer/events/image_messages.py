"""The messages that picture a window of events."""

import numpy as np

from streamer.core.message import Message


class EventImage(Message):
    """The events of [start_us, end_us), stamped at the centre of the part that had a stream."""

    counts: np.ndarray
    """uint16 (2, H, W): darker events, then brighter. A count stops at 65,535."""
    start_us: int
    end_us: int
    index: int
    """The window's number: `start_us` over its length."""
    events: int
    frame_id: str


class EventSurface(Message):
    """A time surface, stamped at the instant from which ages are measured."""

    surface: np.ndarray
    """float32 (2, H, W): exp(-age / decay_us) of the last darker event, then the last brighter."""
    decay_us: float
    index: int
    """The number of the window that it ends."""
    frame_id: str
