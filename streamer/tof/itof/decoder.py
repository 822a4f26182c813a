"""Taps to depth, on plain arrays."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from streamer.compute.buffers import BufferPool
from streamer.core.devices import Device
from streamer.core.errors import UsageError
from streamer.tof.itof.calibration import ItofCalibration
from streamer.tof.itof.demodulation import residuals, to_phasors
from streamer.tof.itof.messages import Taps, check_taps
from streamer.tof.itof.ranging import ItofImages, Ranging
from streamer.tof.itof.saturation import saturation_limits
from streamer.tof.itof.settings import ItofSettings
from streamer.tof.itof.tap_plan import DEFAULT_DEGREES, TapPlan, for_each_tap, tap_plan
from streamer.tof.lens import whole_intrinsics
from streamer.tof.phasor_filter import PhasorFilter
from streamer.tof.phasor_noise import Noise, estimate_noise

# Of the noise's deviation. Pure noise is left with 0.04, but near an edge there is less to pool.
_LEFT_BY_DENOISING = 0.1

_pool = BufferPool()


def plan_of(cycle: Taps) -> TapPlan:
    return tap_plan(tuple(cycle.frequency_hz), tuple(cycle.tap_degrees))


def noisy_phasors(cycle: Taps) -> tuple[np.ndarray, Noise]:
    """float32 (frequencies, 2, H, W), NaN where saturated, and their noise."""
    plan, size = plan_of(cycle), cycle.taps.shape[1:]
    phasors = _pool.empty((len(plan.frequencies_hz), 2, *size))
    to_phasors(cycle.taps, plan, saturation_limits(cycle.taps, cycle.saturation), phasors)
    return phasors, estimate_noise(phasors, residuals(cycle.taps, plan), _pool.empty(size))


class ItofDecoder:
    """Decodes cycles, one at a time. The arguments are the parameters of the `itof.depth` node."""

    def __init__(self, device: Device = "cpu", **settings: Any) -> None:
        self.settings = ItofSettings(**settings)
        path, given = self.settings.calibration, self.settings.intrinsics
        self._calibration = ItofCalibration.load(path) if path else None
        stored = self._calibration.intrinsics if self._calibration else None
        self.intrinsics = stored if given is None else whole_intrinsics(given)
        self._filter = PhasorFilter()
        self._network = None
        if (choice := self.settings.denoise) not in ("filter", "none"):
            from streamer.tof.itof.denoiser import LearnedDenoiser

            if not Path(choice).exists():
                raise UsageError(f"denoise is filter, none or a model file, and {choice} is none.")
            self._network = LearnedDenoiser(Path(choice), device)
        self._layout: tuple[object, ...] = ()

    def decode(
        self,
        taps: np.ndarray,
        frequency_hz: float | Sequence[float],
        tap_degrees: Sequence[float] = DEFAULT_DEGREES,
        **more: Any,
    ) -> ItofImages:
        """`taps` is (taps, H, W). `more` is `saturation` and `temperature_c`, as in `Taps`."""
        check_taps(taps)
        return self.decode_cycle(
            Taps(taps, *for_each_tap(len(taps), frequency_hz, tap_degrees), **more)
        )

    def decode_cycle(self, cycle: Taps) -> ItofImages:
        layout = (plan_of(cycle).frequencies_hz, cycle.taps.shape[1:])
        if layout != self._layout:
            self._ranging = Ranging(*layout, self._calibration, self.intrinsics)
            self._layout = layout
        phasors, noise = noisy_phasors(cycle)
        left = 1.0 if self.settings.denoise == "none" else _LEFT_BY_DENOISING
        phasors = self.denoised(phasors, noise)
        return self._ranging(phasors, noise, left, self.settings, cycle.temperature_c)

    def denoised(self, phasors: np.ndarray, noise: Noise) -> np.ndarray:
        if self.settings.denoise == "none":
            return phasors
        filtered = self._filter(phasors, noise, _pool.empty(phasors.shape))
        return self._network(phasors, filtered, noise) if self._network else filtered
