"""Time for cameras that send no timestamps, and that pause between runs of frames."""

import time
from collections import Counter

import numpy as np

from streamer.photon.messages import PhotonFrames, frame_time_ns


class CameraClock:
    """Within a run, time follows from the frame rate. The host's clock says when a run began.

    Frames are numbered straight through a pause, so that runs of whole blocks lose no block.
    """

    def __init__(self, layout: str, rate_hz: float, planes: int, counts: Counter[str]) -> None:
        self._layout, self._rate_hz, self._planes, self._counts = layout, rate_hz, planes, counts
        self._index = self._paused_ns = 0
        self._first_run_ns = self._run_ns = 0
        self._starting = False

    def start_run(self) -> None:
        self._run_ns, self._starting = time.monotonic_ns(), True

    def stamped(self, frames: np.ndarray) -> PhotonFrames:
        gap = self._starting and self._index > 0
        if gap:
            exposed_ns = frame_time_ns(self._index, self._rate_hz)
            self._paused_ns = max(self._paused_ns, self._run_ns - self._first_run_ns - exposed_ns)
            self._counts["gaps"] += 1
            self._counts["milliseconds_in_gaps"] = round(self._paused_ns / 1e6)
        elif self._starting:
            self._first_run_ns = self._run_ns
        message = PhotonFrames.at(
            self._index, frames, self._layout, self._rate_hz, self._planes, self._paused_ns, gap
        )
        self._index, self._starting = self._index + len(frames), False
        if self._counts["gaps"]:
            duty = 1 - self._paused_ns / message.end_ns
            self._counts["duty_cycle_percent"] = max(1, round(100 * duty))
        return message
