"""The node that makes video of blocks."""

import dataclasses
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Annotated

import numpy as np
from pydantic import Field

from streamer.compute.ahead import AT_ONCE
from streamer.core.message import Message
from streamer.core.node import Node, Timing
from streamer.core.window import Window
from streamer.photon.messages import Counts
from streamer.photon.nodes import Stride, warm_up_windows
from streamer.photon.video.settings import FEWEST_BLOCKS, WINDOW, VideoSettings

_TURNS = 4
"""Aligning and then merging take less than this many times as long as aligning."""


class PhotonImage(Message):
    """The scene at the centre of a window of blocks."""

    image: np.ndarray
    """float32 (H, W), photons per pixel per bit plane."""
    frame_id: str


class MakeVideo(VideoSettings, Node):
    """Clean pictures from noisy blocks, half a window after the instant that they show."""

    window: Annotated[int, Field(ge=FEWEST_BLOCKS, le=1024, description="Blocks in it.")] = WINDOW
    stride: Stride = 32

    def timing(self) -> Timing:
        usual = super().timing()
        return dataclasses.replace(usual, delay=usual.delay + AT_ONCE * self.stride)

    def open(self) -> None:
        from streamer.photon.video.reconstruction import VideoReconstructor

        self._video = VideoReconstructor(device=self.device, method=self.method, model=self.model)
        for sample in warm_up_windows():
            self._video.reconstruct(sample, 255)
        self._threads = ThreadPoolExecutor(AT_ONCE, "merge")
        self._begun: deque[tuple[PhotonImage, Future[np.ndarray]]] = deque()

    def process(self, blocks: Window[Counts]) -> Iterator[PhotonImage]:
        """Windows are merged while the next is aligned, unless there is time to wait for each."""
        began_s = time.monotonic()
        merging = self._threads.submit(self._video.begin(blocks.counts, blocks.block))
        blank = PhotonImage(np.empty(0), blocks.frame_id, t_ns=blocks.t_ns, host_ns=blocks.host_ns)
        self._begun.append((blank, merging))
        hurried = _TURNS * (time.monotonic() - began_s) > self.stride / blocks.rate_hz
        yield from self.flush(leaving=AT_ONCE if hurried else 0)

    def flush(self, leaving: int = 0) -> Iterator[PhotonImage]:
        while self._begun and (len(self._begun) > leaving or self._begun[0][1].done()):
            blank, merging = self._begun.popleft()
            yield blank.replace(image=merging.result())

    def close(self) -> None:
        self._threads.shutdown()
