"""From denoised phasors to calibrated phase, and to depth."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from streamer.compute.bands import in_bands
from streamer.compute.buffers import BufferPool, aligned_zeros
from streamer.compute.jit import given, kernel
from streamer.compute.lanes import LANES, floor, load, look_up, spread, store, truncate, where
from streamer.compute.maths import angle_turns, magnitude
from streamer.core.errors import UsageError
from streamer.tof.hypotheses import Hypotheses
from streamer.tof.itof.calibration import ItofCalibration
from streamer.tof.itof.demodulation import LARGEST_PHASE_RAD
from streamer.tof.itof.settings import ItofSettings
from streamer.tof.kde import SPEED_OF_LIGHT_M_S, KdeUnwrapper
from streamer.tof.lens import pixel_rays
from streamer.tof.phasor_noise import Noise

_TABLE = 8192
"""Entries to a turn, which leaves under 2e-4 rad of the steepest cyclic error."""


class ItofImages(NamedTuple):
    """As in an `ItofDepth` message."""

    depth: np.ndarray
    amplitude: np.ndarray
    phase: np.ndarray
    confidence: np.ndarray | None


class Ranging:
    """For one set of frequencies and one image size."""

    def __init__(
        self,
        frequencies_hz: tuple[float, ...],
        size: tuple[int, int],
        calibration: ItofCalibration | None,
        intrinsics: dict[str, float] | None,
    ) -> None:
        hypotheses = Hypotheses(frequencies_hz)
        self._kde = KdeUnwrapper(hypotheses, ItofSettings()) if len(frequencies_hz) > 1 else None
        metres = SPEED_OF_LIGHT_M_S / (2 * hypotheses.beat_hz) / hypotheses.fused_span
        x, y = pixel_rays(intrinsics, *size) if intrinsics else np.zeros((2, 1, size[1]))
        self._metres_per_turn = given(metres / np.sqrt(1 + x * x + y * y), np.float32)
        self._calibration = calibration
        self._order = [] if calibration is None else _order(calibration, frequencies_hz, size)
        offsets, tables = np.zeros((0, 0, 0)), np.zeros((0, 0))
        if calibration:
            offsets = calibration.offset_rad[self._order]
            centres = (np.arange(_TABLE + 1) + 0.5) * (2 * np.pi / _TABLE)
            tables = np.array([calibration.cyclic_error_rad(each, centres) for each in self._order])
        self._offsets, self._tables = (
            given(e / (2 * np.pi), np.float32) for e in (offsets, tables)
        )
        rows = size[0] if self._kde else 0
        self._turns = aligned_zeros((len(frequencies_hz), rows, size[1]))
        self._doubt = aligned_zeros((rows, size[1]))
        self._pool = BufferPool()

    def __call__(
        self,
        phasors: np.ndarray,
        noise: Noise,
        noise_left: float,
        settings: ItofSettings,
        temperature_c: float | None,
    ) -> ItofImages:
        """`noise_left` is the share of the noise's deviation that denoising has left."""
        count, _, height, width = phasors.shape
        planes = self._pool.empty((2 * count + 1 + bool(self._kde), height, width))
        amplitude, phase, depth = planes[:count], planes[count : 2 * count], planes[2 * count]
        corrections = (self._offsets, self._tables, self._drift_turns(count, temperature_c))
        variances = (noise.variance, given(noise.shares * noise_left**2, np.float32))
        least = (float(settings.min_amplitude), float(settings.min_snr))
        inputs = (given(phasors, np.float32), *variances, least, *corrections)
        outputs = (amplitude, phase, self._turns, self._doubt, depth)
        in_bands(partial(_measure, *inputs, self._metres_per_turn, *outputs), height)
        if not self._kde:
            return ItofImages(depth, amplitude[0], phase[0], None)
        self._kde.settings, confidence = settings, planes[-1]
        self._kde.unwrap(self._turns, self._doubt, depth, confidence)
        trust = (self._doubt, float(settings.min_confidence), confidence)
        in_bands(partial(_to_metres, self._metres_per_turn, *trust, depth), height)
        return ItofImages(depth, amplitude, phase, confidence)

    def _drift_turns(self, count: int, temperature_c: float | None) -> np.ndarray:
        calibration = self._calibration
        if calibration is None or calibration.reference_c is None:
            return np.zeros(count, np.float32)
        if temperature_c is None:
            raise UsageError(
                "The calibration depends on the temperature, which this input does not give. "
                f"Add it, as in --set input.temperature_c={calibration.reference_c:.0f}."
            )
        drift = calibration.drift_rad_per_c[self._order] * (temperature_c - calibration.reference_c)
        return (drift / (2 * np.pi)).astype(np.float32)


def _order(
    calibration: ItofCalibration, frequencies_hz: tuple[float, ...], size: tuple[int, int]
) -> list[int]:
    """Where the calibration has each frequency."""
    known, (height, width) = calibration.frequency_hz.tolist(), calibration.offset_rad.shape[1:]
    if (height, width) != size or not set(frequencies_hz) <= set(known):
        raise UsageError(
            f"The calibration is for {width}×{height} pixels at {known} Hz, and the input has "
            f"{size[1]}×{size[0]} at {list(frequencies_hz)} Hz."
        )
    return [known.index(each) for each in frequencies_hz]


@kernel
def _measure(
    phasors: np.ndarray,
    variance: np.ndarray,
    shares: np.ndarray,
    least: tuple[float, float],
    offsets: np.ndarray,
    tables: np.ndarray,
    drift: np.ndarray,
    metres_per_turn: np.ndarray,
    amplitude: np.ndarray,
    phase: np.ndarray,
    all_turns: np.ndarray,
    all_doubt: np.ndarray,
    depth: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill `depth` for one frequency, and the KDE's `all_turns` and `all_doubt` for several."""
    min_amplitude, min_snr = least
    for y in range(start, stop):
        for x in range(0, depth.shape[1], LANES):
            total_doubt = spread(0.0)
            for f in range(len(phasors)):
                re, im = load(phasors, (f, 0, y, x)), load(phasors, (f, 1, y, x))
                size = magnitude(re, im)
                doubt = load(variance, (y, x)) * shares[f] / (size * size)  # In rad².
                known = (size > min_amplitude) & (doubt * (min_snr * min_snr) < 1.0)
                turns = where(known, angle_turns(re, im), 0.0)
                if len(offsets):
                    turns -= look_up(tables[f], truncate(turns * _TABLE))
                    turns -= load(offsets, (f, y, x)) + drift[f]
                    turns -= floor(turns)
                    known &= turns == turns
                store(amplitude, (f, y, x), size)
                radians = min(turns * (2 * math.pi), LARGEST_PHASE_RAD)
                store(phase, (f, y, x), where(known, radians, math.nan))
                total_doubt += where(known, doubt, math.nan)
                if len(phasors) > 1:
                    store(all_turns, (f, y, x), where(known, turns, 0.0))
                    store(all_doubt, (y, x), total_doubt)
                else:
                    scale = load(metres_per_turn, (min(y, len(metres_per_turn) - 1), x))
                    store(depth, (y, x), where(known, turns * scale, math.nan))


@kernel
def _to_metres(
    metres_per_turn: np.ndarray,
    doubt: np.ndarray,
    min_confidence: float,
    confidence: np.ndarray,
    depth: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for y in range(start, stop):
        for x in range(0, depth.shape[1], LANES):
            has_phase = load(doubt, (y, x)) >= 0.0
            trust = where(has_phase, load(confidence, (y, x)), 0.0)
            scale = load(metres_per_turn, (min(y, len(metres_per_turn) - 1), x))
            known = has_phase & (trust >= min_confidence)
            store(confidence, (y, x), trust)
            store(depth, (y, x), where(known, load(depth, (y, x)) * scale, math.nan))
