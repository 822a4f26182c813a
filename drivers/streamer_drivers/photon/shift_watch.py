"""Notices frames that are shifted because a FIFO lost bytes, which nothing in them announces."""

import numpy as np

_LEARNING_FRAMES = 8
_FEWEST, _MOST = 32, 256


class ShiftWatch:
    """Hot pixels stay where they are, so a frame in which most are gone has been shifted.

    They are learned from the first frames. If there are too few, every frame passes.
    """

    def __init__(self, planes: int) -> None:
        self._planes = planes
        self._frames = 0
        self._hot: np.ndarray | None = None
        self._places = np.empty(0, np.intp)

    def is_shifted(self, frame: np.ndarray) -> bool:
        """Takes each frame (rows, columns) of counts in turn."""
        if self._frames < _LEARNING_FRAMES:
            self._learn(frame)
            return False
        if len(self._places) < _FEWEST:
            return False
        flat, row = frame.reshape(-1), frame.shape[1]
        above, own, below = (flat[self._places + step] for step in (0, row, 2 * row))
        # Light that saturates its neighbours hides a hot pixel, but does not dim it.
        gone = (own <= np.maximum(above, below)) & (own < 0.9 * self._planes)
        return bool(gone.mean() > 0.5)

    def _learn(self, frame: np.ndarray) -> None:
        rise = frame[1:-1].astype(np.int32) - np.maximum(frame[:-2], frame[2:])
        hot = rise > self._planes / 4
        self._hot = hot if self._hot is None else self._hot & hot
        self._frames += 1
        places = np.flatnonzero(self._hot)
        self._places = places[:: len(places) // _MOST + 1]
