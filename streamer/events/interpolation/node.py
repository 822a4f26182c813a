"""The node that fills in frames."""

import logging
from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from streamer.core.message import Message
from streamer.core.node import Node, Timing
from streamer.events.frames import Synced
from streamer.events.interpolation.settings import InterpolationSettings

log = logging.getLogger(__name__)

_LOST_FRAME_RATIO = 1.6
_MOST_WARNINGS = 10


class VideoFrame(Message):
    """A key frame, or one made between two. Stamped on the event camera's clock."""

    image: np.ndarray
    """Like the key frames, except that a mosaic has become RGB."""
    key: bool
    attention: list[float] | None
    """The mean share of flow from events, of flow from frames, and of synthesis."""
    frame_id: str


class Interpolate(InterpolationSettings, Node):
    """Each key frame, and `factor` - 1 new frames, evenly spaced, between it and the next."""

    factor: Annotated[int, Field(ge=1, le=1000, description="Multiplies the frame rate.")] = 8

    def timing(self) -> Timing:
        return Timing(history=1, delay=1, burst=self.factor)

    def open(self) -> None:
        from streamer.events.interpolation.interpolator import FrameInterpolator

        self._frames = FrameInterpolator(device=self.device, method=self.method, model=self.model)
        blank, one_event = np.zeros((32, 32), np.uint8), np.ones((4, 1), np.uint8)
        list(self._frames.between((blank, blank), (0, 2), list(one_event), [0.5]))
        self._started = False
        self.reset()

    def reset(self) -> None:
        self._last: tuple[Synced, np.ndarray] | None = None
        self._period_ns = 0

    def process(self, frame: Synced) -> Iterator[VideoFrame]:
        from streamer.events.interpolation.pairs import picture_of

        image, last = picture_of(frame), self._last
        self._last = frame, image
        if last:
            yield from self._between(*last, frame, image)
        elif self._started:
            self._tell("gaps_left_unfilled", frame, "Data is missing, so no frames are made")
        self._started = True
        yield VideoFrame(image, True, None, frame.frame_id)

    def _between(
        self, first: Synced, first_image: np.ndarray, second: Synced, second_image: np.ndarray
    ) -> Iterator[VideoFrame]:
        from streamer.events.interpolation.pairs import events_over

        period_ns = second.t_ns - first.t_ns
        gap = 0 < _LOST_FRAME_RATIO * self._period_ns < period_ns
        self._period_ns = period_ns
        if gap:
            self._tell("lost_key_frames", second, "A key frame is missing, so motion runs faster")
        if self.factor == 1:
            return
        self.counts["intervals_without_events"] += not len(second.t)
        phases = np.arange(1, self.factor) / self.factor
        exposures_us = first.exposure_us.tolist(), second.exposure_us.tolist()
        keys = (first_image, second_image), exposures_us, events_over([first, second])
        for phase, made in zip(phases, self._frames.between(*keys, phases.tolist()), strict=True):
            t_ns = first.t_ns + round(phase * period_ns)
            shares = made.attention.tolist()
            yield VideoFrame(made.image, False, shares, second.frame_id, t_ns=t_ns, gap=gap)
            gap = False

    def _tell(self, count: str, frame: Synced, problem: str) -> None:
        self.counts[count] += 1
        if self.counts[count] <= _MOST_WARNINGS:
            log.warning("%s before the frame at %.3f s.", problem, frame.t_ns / 1e9)
