"""One clean picture from a window of photon counts, on plain arrays."""

from typing import Any

import numpy as np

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
        self._align, self._planes = Aligner(), np.empty((PLANES, 0, 0), np.float32)
        path, learned = chosen.model or bundled_model(KIND), chosen.method == "learned"
        self._model = Model(path, KIND, choose_device(device)) if learned else None

    def reconstruct(self, counts: np.ndarray, block: int) -> np.ndarray:
        """Photons per pixel per bit plane, float32 (H, W), at the centre of `counts` (N, H, W)."""
        counts = checked_window(counts, block)
        if len(counts) < FEWEST_BLOCKS:
            raise UsageError(f"Video takes {FEWEST_BLOCKS} blocks or more, not {len(counts)}.")
        if self._planes.shape[1:] != counts.shape[1:]:
            self._planes = np.empty((PLANES, *counts.shape[1:]), np.float32)
        planes = self._align(counts, block, self._planes)
        if self._model:
            ((share,),) = self._model.on_image(planes)
        else:
            share = merged(planes, len(counts), block)
        total = len(counts) * block
        return flux_of(np.maximum(share, 0) * np.float32(total), total)
