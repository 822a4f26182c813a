"""Flow in a window of photon counts, on plain arrays."""

from typing import Any, NamedTuple

import numpy as np

from streamer.compute.processors import (
    Array,
    processor_for,
)
from streamer.core.devices import DEFAULT_DEVICE, DeviceChoice, choose_device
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

    def __init__(self, *, device: DeviceChoice = DEFAULT_DEVICE, **settings: Any) -> None:
        self._processor = processor_for(choose_device(device))
        self.settings = FlowSettings(**settings)
        self._built: tuple[Any, ...] = ()

    def estimate(self, counts: Array, block: int) -> FlowImages:
        """The flow at the centre of `counts` (N, H, W), each block the sum of `block` planes.

        The results are numpy arrays on either device, as the last step is the CPU's.
        """
        counts = self._processor.put(checked_window(counts, block))
        if self._built != (counts.shape, self.settings.wavelength):
            method = PhaseFlow if self.settings.method == "phase" else PublishedFlow
            self._method = method(counts.shape, self.settings, self._processor)
            self._built = (counts.shape, self.settings.wavelength)
        return FlowImages(*self._method.estimate(counts, block))
