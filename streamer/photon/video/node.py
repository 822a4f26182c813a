"""The node that makes video of blocks."""

from typing import Annotated

import numpy as np
from pydantic import Field

from streamer.core.message import Message
from streamer.core.node import Node
from streamer.core.window import Window
from streamer.photon.messages import Counts
from streamer.photon.video.settings import FEWEST_BLOCKS, WINDOW, VideoSettings


class PhotonImage(Message):
    """The scene at the centre of a window of blocks."""

    image: np.ndarray
    """float32 (H, W), photons per pixel per bit plane."""
    frame_id: str


class MakeVideo(VideoSettings, Node):
    """Clean pictures from noisy blocks, half a window after the instant that they show."""

    window: Annotated[int, Field(ge=FEWEST_BLOCKS, le=1024, description="Blocks in it.")] = WINDOW
    stride: Annotated[int, Field(ge=1, description="Blocks from one picture to the next.")] = 32

    def open(self) -> None:
        from streamer.photon.video.reconstruction import VideoReconstructor

        self._video = VideoReconstructor(device=self.device, method=self.method, model=self.model)
        for dtype in (np.uint8, np.uint16):  # With a hot pixel, to compile every kernel.
            sample = np.zeros((8, 32, 32), dtype)
            sample[:, 9, 9] = 200
            self._video.reconstruct(sample, 255)

    def process(self, blocks: Window[Counts]) -> PhotonImage:
        return PhotonImage(self._video.reconstruct(blocks.counts, blocks.block), blocks.frame_id)
