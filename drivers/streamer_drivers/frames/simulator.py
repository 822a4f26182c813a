"""The simulated rig's frame camera."""

from collections.abc import Iterator

import numpy as np

from streamer.compute.buffers import BufferPool
from streamer.core.input import SIMULATOR, Driver, Input
from streamer.events.frames import Frame
from streamer_drivers.events.rig_setup import Rig

_RED, _GREEN, _BLUE = 1.0, 0.85, 0.6
"""The scene's light is warm, so that swapped colours show."""


class FrameSimulator(Driver, Rig):
    reads = "sim, a simulated frame camera"

    @classmethod
    def accepts(cls, location: str) -> bool:
        return location == SIMULATOR

    def open(self, location: str, node: Input) -> None:
        self._view = self.view("frames")
        self._levels = np.empty((self.frame_height, self.frame_width), np.float32)
        self._pool = BufferPool()
        self._picture(0.0)  # Compiles the kernels.

    def read(self) -> Iterator[Frame | None]:
        bayer = "RGGB" if self.frame_format == "bayer" else None
        for number, start_us, end_us, frame_us, _ in self.exposures():
            if frame_us is None:
                yield None
                continue
            image = self._picture((start_us + end_us) / 2e6)
            yield Frame(image, number, bayer, exposure_us=self.exposure_us, t_ns=1000 * frame_us)

    def _picture(self, t_s: float) -> np.ndarray:
        import cv2

        self._view.render(t_s, self._levels)
        if self.frame_format == "mono":
            return self._developed(1.0)
        if self.frame_format == "bayer":
            return self._developed([[_RED, _GREEN], [_GREEN, _BLUE]])
        image = self._pool.empty((*self._levels.shape, 3), np.uint8)
        return cv2.merge([self._developed(gain) for gain in (_RED, _GREEN, _BLUE)], image)

    def _developed(self, gains: float | list[list[float]]) -> np.ndarray:
        """`gains` is for all pixels, or for each of 2×2."""
        from streamer.compute.lanes import LANES
        from streamer_drivers.events.rig_painters import develop

        image = self._pool.empty(self._levels.shape, np.uint8)
        develop(self._levels, np.tile(np.full((2, 2), gains, np.float32), LANES // 2), image)
        return image
