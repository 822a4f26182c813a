"""Flow in a window of photon counts, on plain arrays."""

from typing import Any, NamedTuple

import numpy as np

from streamer.photon.phase_flow import PhaseFlow
from streamer.photon.preparation import checked_window
from streamer.photon.published_flow import PublishedFlow
from streamer.photon.settings import FlowSettings


class FlowImages(NamedTuple):
    """As in a `Flow` message, but in pixels per block."""

    flow: np.ndarray
    reliability: np.ndarray


class FlowEstimator:
    """Keeps its filters from one window to the next. Takes the parameters of `photon.flow`."""

    def __init__(self, **settings: Any) -> None:
        self.settings = FlowSettings(**settings)
        self._built: tuple[Any, ...] = ()

    def estimate(self, counts: np.ndarray, block: int) -> FlowImages:
        """The flow at the centre of `counts` (N, H, W), each block the sum of `block` planes."""
        counts = checked_window(counts, block)
        if self._built != (counts.shape, self.settings.wavelength):
            method = PhaseFlow if self.settings.method == "phase" else PublishedFlow
            self._method = method(counts.shape, self.settings)
            self._built = (counts.shape, self.settings.wavelength)
        return FlowImages(*self._method.estimate(counts, block))
