"""Several cycles of a scene that stood still: independent views of the same phasors."""

import itertools
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from streamer.core.errors import UsageError
from streamer.tof.itof.decoder import noisy_phasors, plan_of
from streamer.tof.itof.messages import Taps
from streamer.tof.kde import SPEED_OF_LIGHT_M_S
from streamer.tof.phasor_filter import PhasorFilter
from streamer.tof.phasor_noise import Noise

FEWEST_CYCLES = 4
_MOST_CYCLES = 64
_MOST_BYTES = 400e6
_MOST_MOVING = 0.02
# Changes under this share of the amplitude are a laser's flicker or drift, and not motion.
_FLICKER = 0.02


def as_complex(phasors: np.ndarray) -> np.ndarray:
    return phasors[..., 0, :, :] + 1j * phasors[..., 1, :, :]


def as_planes(phasors: np.ndarray) -> np.ndarray:
    return np.stack([phasors.real, phasors.imag], axis=-3, dtype=np.float32)


class StillScene:
    """Reads up to 64 cycles, and takes the drift of phase and brightness out of them."""

    def __init__(self, cycles: Iterable[Taps]) -> None:
        views = []
        noises: list[Noise] = []
        for cycle in itertools.islice(cycles, _MOST_CYCLES):
            phasors, noise = noisy_phasors(cycle)
            views.append(as_complex(phasors))
            noises = [*noises, noise][:FEWEST_CYCLES]
            if len(views) >= FEWEST_CYCLES and len(views) * phasors.nbytes > _MOST_BYTES:
                break
        if len(views) < FEWEST_CYCLES:
            raise UsageError(
                f"This takes {FEWEST_CYCLES} cycles or more of a still scene, and 20 are better. "
                f"The input has {len(views)}."
            )
        self.frequencies_hz = plan_of(cycle).frequencies_hz
        self.metres_per_rad = SPEED_OF_LIGHT_M_S / (4 * np.pi * np.array(self.frequencies_hz))
        self.views = np.array(views)
        """complex64 (cycles, frequencies, H, W), NaN where any cycle has no phasor."""
        del views
        self.known = np.isfinite(self.views).all(axis=(0, 1))
        self.views[:, :, ~self.known] = np.nan
        variance = np.mean([each.variance for each in noises], axis=0)
        self.noise = noises[0]._replace(variance=np.where(self.known, variance, np.nan))
        self.drift = self._remove_drift()
        """complex (cycles, frequencies): the factor that each view had beside the mean."""
        self.mean = self.views.mean(axis=0)
        self.guide = self._filtered_mean()
        """The best estimate of the true phasors."""
        self.moving = self._moving()

    def _remove_drift(self) -> np.ndarray:
        total = np.nan_to_num(self.views.sum(axis=0))
        # Blurred, as a pixel's own variance follows its noise in the first views.
        weight = self.known / np.maximum(_blurred(self.noise.variance), self.noise.typical / 100)
        drift = np.empty(self.views.shape[:2], complex)
        for view, factor in zip(self.views, drift, strict=True):
            own = np.nan_to_num(view)  # Against the others alone, so its own noise has no say.
            factor[:] = np.sum(own * np.conj(total - own) * weight, axis=(1, 2), dtype=complex)
        size = np.abs(drift).mean(axis=0)
        drift = np.where(np.abs(drift) > size / 2, drift / np.maximum(size, 1e-30), 1)
        # Beside the others, a view's drift looks larger than beside the mean of all.
        drift **= 1 - 1 / len(drift)
        self.views /= drift[:, :, None, None].astype(np.complex64)
        return drift

    def _filtered_mean(self) -> np.ndarray:
        count, noise = len(self.views), self.noise
        lower = Noise(noise.variance / count, noise.shares, noise.typical / count)
        return as_complex(PhasorFilter()(as_planes(self.mean), lower))

    def _moving(self) -> np.ndarray:
        """Where views differ by more than noise: from each other, or early from late."""
        count, half = len(self.views), len(self.views) // 2
        variance = 2 * self.noise.variance * self.noise.shares[:, None, None]
        flicker = np.abs(_FLICKER * self.mean) ** 2
        spread = sum(np.abs(view - self.mean) ** 2 for view in self.views) / (count - 1)
        change = self.views[:half].mean(axis=0) - self.views[-half:].mean(axis=0)
        change = as_planes(change / np.sqrt(2 * variance / half + 25 * flicker))
        moving = np.zeros(self.known.shape, bool)
        for scatter, (re, im) in zip(spread / (variance + flicker), change, strict=True):
            # A mean of 25 pixels has a power of 1/25, and noise all but never gives 16 times that.
            moving |= (_blurred(scatter) > 2.5) | (_blurred(re) ** 2 + _blurred(im) ** 2 > 16 / 25)
        return moving & self.known

    def check_still(self) -> None:
        if not self.usable().any() and not self.moving.any():
            raise UsageError("Every pixel is saturated, NaN or too dim to have a phase.")
        if (share := self.moving.sum() / self.known.sum()) > _MOST_MOVING:
            raise UsageError(
                f"The scene is moving: {share:.0%} of the pixels change by more than their noise. "
                "Record a still scene with the camera fixed, or choose a still part with --start "
                "and --duration."
            )

    def usable(self) -> np.ndarray:
        """(H, W): still, and bright enough for half of the views to give a phase."""
        least = 2.5**2 * self.noise.variance / (len(self.views) // 2)
        bright = np.abs(self.guide) ** 2 > least * self.noise.shares[:, None, None]
        return bright.all(axis=0) & ~self.moving

    def squared_errors_rad2(self, estimate: np.ndarray, made_from: Sequence[int]) -> np.ndarray:
        """(frequencies, H, W), whose mean over many pixels is the true mean squared phase error.

        There is no truth, but the estimate's differences from two independent references, made
        of the other views, have nothing in common except its own error.
        """
        others = np.delete(np.arange(len(self.views)), list(made_from))
        a, b = (
            np.angle(estimate * np.conj(sum(self.views[index] for index in half)))
            for half in (others[::2], others[1::2])
        )
        return a * b


def _blurred(image: np.ndarray) -> np.ndarray:
    return cv2.blur(np.nan_to_num(image).astype(np.float32), (5, 5))
