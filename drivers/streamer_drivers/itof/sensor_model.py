"""Turns range and amplitude into the taps that a sensor would read."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from streamer.compute.bands import in_bands
from streamer.compute.jit import given, kernel
from streamer.compute.lanes import LANES, load, rint, sqrt, store, truncate
from streamer.compute.maths import clamp, cos_turns
from streamer.tof.kde import SPEED_OF_LIGHT_M_S

FULL_SCALE = 32767
_BLACK_LEVEL = 200.0
_FIXED_OFFSET_COUNTS = 17.0  # Measured on two sensors.
_NOISE_TABLE = 2**20


@dataclass(frozen=True)
class Flaws:
    """In counts, each of which is one electron."""

    read_noise: float
    shot_noise: bool
    ambient: float
    squareness: float
    phase_offset_rad: float


class SensorModel:
    def __init__(
        self,
        size: tuple[int, int],
        modulation: tuple[list[float], list[float]],
        flaws: Flaws,
        seed: int,
    ) -> None:
        self._flaws, self._seed = flaws, seed
        self._turns_per_m = given(2 * np.array(modulation[0]) / SPEED_OF_LIGHT_M_S, np.float32)
        self._tap_turns = np.array(modulation[1]) / 360
        # The seed only chooses the noise: these belong to the one camera that is simulated.
        chip = np.random.default_rng(0)
        self._black = given(chip.normal(_BLACK_LEVEL, _FIXED_OFFSET_COUNTS, size), np.float32)
        # The clock reaches far rows late, and each column has a driver of its own.
        rows = np.linspace(0, 1, size[0])[:, None]
        pattern = 1 + 0.5 * rows**2 + chip.normal(0, 0.05, size[1]) + chip.normal(0, 0.03, size)
        self._delay = given(flaws.phase_offset_rad / (2 * np.pi) * pattern, np.float32)
        # Each row takes its noise from a random place in one table, which is far quicker.
        normal = np.random.default_rng(seed).standard_normal(_NOISE_TABLE + size[1], np.float32)
        self._noise = given(normal, np.float32)

    def taps(
        self, range_m: np.ndarray, amplitude: np.ndarray, drift_rad: float, cycle: int
    ) -> np.ndarray:
        """int16 (taps, H, W)."""
        flaws, shape = self._flaws, (len(self._tap_turns), *range_m.shape)
        places = np.random.default_rng([self._seed, cycle]).integers(_NOISE_TABLE, size=shape[:2])
        shifts = given(drift_rad / (2 * np.pi) - self._tap_turns, np.float32)
        levels = (flaws.read_noise**2, float(flaws.shot_noise), flaws.ambient, flaws.squareness)
        scene = (given(range_m, np.float32), given(amplitude, np.float32))
        chip = (self._turns_per_m, shifts, self._black, self._delay, levels, self._noise, places)
        taps = np.empty(shape, np.int16)
        in_bands(partial(_expose, *scene, *chip, taps), shape[1])
        return taps


@kernel
def _expose(
    range_m: np.ndarray,
    amplitude: np.ndarray,
    turns_per_m: np.ndarray,
    shifts: np.ndarray,
    black: np.ndarray,
    delay: np.ndarray,
    levels: tuple[float, float, float, float],
    noise: np.ndarray,
    places: np.ndarray,
    taps: np.ndarray,
    start: int,
    stop: int,
) -> None:
    read_variance, shot, ambient, squareness = levels
    for y in range(start, stop):
        for tap in range(len(taps)):
            for x in range(0, taps.shape[2], LANES):
                turns = load(range_m, (y, x)) * turns_per_m[tap] + load(delay, (y, x)) + shifts[tap]
                # Two square waves correlate to a triangle, scaled here to the same fundamental.
                triangle = (1.0 - 4.0 * abs(turns - rint(turns))) * (math.pi**2 / 8)
                wave = cos_turns(turns) * (1 - squareness) + triangle * squareness
                light = ambient + load(amplitude, (y, x)) * (math.pi**2 / 8 + wave)
                sigma = sqrt(max(read_variance + shot * light, 0.0))
                value = load(black, (y, x)) + light + sigma * load(noise, (places[tap, y] + x,))
                store(taps, (tap, y, x), truncate(rint(clamp(value, 0.0, FULL_SCALE))))
