"""One clean picture from a window of photon counts, on plain arrays."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from streamer.compute.buffers import BufferPool
from streamer.core.devices import DEFAULT_DEVICE, DeviceChoice, choose_device
from streamer.core.errors import UsageError
from streamer.learn.model import Model, bundled_model
from streamer.photon.flux import flux_of
from streamer.photon.preparation import checked_window
from streamer.photon.video.aligning import Aligner
from streamer.photon.video.merging import merged
from streamer.photon.video.planes import KIND, PLANES
from streamer.photon.video.settings import FEWEST_BLOCKS, VideoSettings


class VideoReconstructor:
    """Takes the parameters of `photon.video`. `device` is where the network runs."""

    def __init__(self, *, device: DeviceChoice = DEFAULT_DEVICE, **settings: Any) -> None:
        chosen = VideoSettings(**settings)
        self._align, self._pool = Aligner(), BufferPool()
        path, learned = chosen.model or bundled_model(KIND), chosen.method == "learned"
        self._model = Model(path, KIND, choose_device(device), shares=True) if learned else None

    def reconstruct(self, counts: np.ndarray, block: int) -> np.ndarray:
        """Photons per pixel per bit plane, float32 (H, W), at the centre of `counts` (N, H, W)."""
        return self.begin(counts, block)()

    def begin(self, counts: np.ndarray, block: int) -> Callable[[], np.ndarray]:
        """Align the window, and return the rest of the work, which any thread can do."""
        counts = checked_window(counts, block)
        if (length := len(counts)) < FEWEST_BLOCKS:
            raise UsageError(f"Video takes {FEWEST_BLOCKS} blocks or more, not {length}.")
        planes = self._align(counts, block, self._pool.empty((PLANES, *counts.shape[1:])))
        return functools.partial(self._merged, planes, length, block)

    def _merged(self, planes: np.ndarray, length: int, block: int) -> np.ndarray:
        share = self._model.on_image(planes)[0][0] if self._model else merged(planes, length, block)
        return flux_of(np.maximum(share, 0) * np.float32(length * block), length * block)
