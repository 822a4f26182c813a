"""Trains the phasor denoiser on a still scene, with no clean data.

After Lehtinen and others, "Noise2Noise", ICML 2018: under a squared loss, a target with
independent noise teaches what the truth would. Here the input is one cycle, and the target is the
mean of the rest. The loss is on I and Q, as the noise of a phase does not average to zero.
"""

from typing import NamedTuple

import cv2
import numpy as np
import torch

from streamer.learn.export import export
from streamer.learn.hourglass import Hourglass
from streamer.learn.training import Schedule, fit
from streamer.tof.itof.comparison import held_out
from streamer.tof.itof.denoiser import CORRECTION_SIGMAS, FEATURES, KIND, fill_features
from streamer.tof.itof.still_scene import StillScene, as_complex, as_planes
from streamer.tof.phasor_filter import PhasorFilter

_WIDTHS = (32, 48, 64)
_LEARNING_RATE = 3e-3
_SIDE = 64
_PATCHES = 4
# Depth depends on the error across the phasor alone, but amplitude is an output too.
_WEIGHT_ALONG = 0.2
_DIM_SIGMAS = 0.7


def train_denoiser(scene: StillScene, schedule: Schedule) -> bytes:
    """The contents of an ONNX file."""
    torch.manual_seed(schedule.seed)
    network = Hourglass(FEATURES, 2, _WIDTHS).to(memory_format=torch.channels_last)
    pairs = _Pairs(scene)

    def loss_of(random: np.random.Generator) -> torch.Tensor:
        features, wanted, weight, direction = map(torch.from_numpy, pairs.batch(random))
        re, im = (CORRECTION_SIGMAS * network(features) - wanted).unbind(1)
        cos, sin = direction.unbind(1)
        along, across = re * cos + im * sin, im * cos - re * sin
        return (weight[:, 0] * (across**2 + _WEIGHT_ALONG * along**2)).mean()

    steps = fit(network, loss_of, schedule, _LEARNING_RATE)
    header = {"kind": KIND, "stride": network.stride, "steps": steps}
    return export(network, {"features": FEATURES}, header)


class _Batch(NamedTuple):
    """The phasors are in the frame of the filtered input, and in deviations of its noise."""

    features: np.ndarray
    wanted: np.ndarray
    weight: np.ndarray
    direction: np.ndarray


class _Pairs:
    """Makes many scenes of one, by turning, dimming, tilting and overlapping parts of it."""

    def __init__(self, scene: StillScene) -> None:
        self._scene, self._filter = scene, PhasorFilter()
        self._cycles = np.delete(np.arange(len(scene.views)), held_out(scene))
        self._total = scene.views.sum(axis=0) - scene.views[held_out(scene)].sum(axis=0)
        self._variance = np.where(scene.moving, np.float32(np.nan), scene.noise.variance)
        self._places = self._hard_places()
        self._patches = max(1, _PATCHES // len(scene.frequencies_hz))

    def _hard_places(self) -> np.ndarray:
        """Pixels, drawn more often where the filter is far off, which is most of its error."""
        scene = self._scene
        filtered = as_complex(self._filter(as_planes(scene.views[0]), scene.noise))
        errors = np.abs(np.nan_to_num(np.angle(filtered * scene.guide.conj()))).mean(axis=0)
        odds = np.where(scene.usable(), errors.astype(float) + 1e-12, 0).ravel()
        drawn = np.random.default_rng(0).choice(odds.size, 2**16, p=odds / odds.sum())
        return np.column_stack(np.unravel_index(drawn, errors.shape))

    def batch(self, random: np.random.Generator) -> _Batch:
        parts = [self._overlapped(random) for _ in range(self._patches)]
        (view, target, guide), variance = (np.concatenate(e, -2) for e in zip(*parts, strict=True))
        noise = self._scene.noise._replace(variance=variance)
        filtered = self._filter(raw := as_planes(view), noise)
        features = np.empty((len(raw), FEATURES, *variance.shape), np.float32)
        fill_features(raw, filtered, noise, features)

        start = as_complex(filtered)
        with np.errstate(invalid="ignore", divide="ignore"):
            into_frame = start.conj() / (
                np.abs(start) * np.sqrt(variance * noise.shares[:, None, None])
            )
            guide *= into_frame
            size = np.abs(guide)
            # So weighted, an error across the phasor is one of phase.
            weight = 1 / (size * size + _DIM_SIGMAS**2)
            wanted, direction = as_planes((target - start) * into_frame), as_planes(guide / size)
        known = np.isfinite(direction[:, :1])
        rest = (np.where(known, each, 0) for each in (wanted, weight[:, None], direction))
        return _Batch(*map(self._apart, (features, *rest)))

    def _apart(self, strip: np.ndarray) -> np.ndarray:
        """(frequencies, C, patches × side, side) as (frequencies × patches, C, side, side)."""
        patches = strip.reshape(*strip.shape[:2], -1, _SIDE, _SIDE).swapaxes(1, 2)
        return patches.reshape(-1, strip.shape[1], _SIDE, _SIDE)

    def _overlapped(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        back = self._patch(random)
        if random.random() < 0.5:
            return back
        mask = np.zeros((_SIDE, _SIDE), np.uint8)
        corners = random.integers(-_SIDE // 4, _SIDE * 5 // 4, (5, 2), np.int32)
        cv2.fillPoly(mask, [corners[:3]], (1,))
        cv2.polylines(mask, [corners[3:]], False, (1,), int(random.integers(1, 8)))
        phasors, variance = (
            np.where(mask, a, b) for a, b in zip(self._patch(random), back, strict=True)
        )
        return phasors, variance

    def _patch(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The input, the target and the guide as (3, frequencies, side, side), and the variance."""
        scene = self._scene
        centre = self._places[random.integers(len(self._places))]
        y, x = np.clip(centre - _SIDE // 2, 0, np.maximum(np.array(scene.known.shape) - _SIDE, 0))
        at = np.s_[..., y : y + _SIDE, x : x + _SIDE]
        view, guide = scene.views[random.choice(self._cycles)][at], scene.guide[at]
        rest = (self._total[at] - view) / np.float32(len(self._cycles) - 1)
        # The same change to input and target makes another scene, with the noise of this one.
        repainted = guide * np.float32(2 ** random.normal(0, 0.5))
        if random.random() < 0.3:  # As if at two or three times the frequency.
            size = np.maximum(np.abs(guide), 1e-30)
            repainted *= (guide / size) ** int(random.integers(1, 3))
        phasors = np.stack([view, rest, guide]) + (repainted - guide)
        variance = self._variance[at]
        if variance.shape != (_SIDE, _SIDE):
            short = [(0, _SIDE - side) for side in variance.shape]
            phasors = np.pad(phasors, [(0, 0), (0, 0), *short], "symmetric")
            variance = np.pad(variance, short, "symmetric")
        tilts = random.normal(0, 0.004, (2, len(view), 1)) * np.arange(_SIDE)
        down, across = np.exp(1j * (tilts + random.uniform(0, 7, (2, len(view), 1)))).astype("c8")
        phasors *= down[:, :, None] * across[:, None, :]
        if random.random() < 0.5:
            phasors = phasors.conj()
        if random.random() < 0.5:
            phasors, variance = phasors.swapaxes(-1, -2), variance.T
        flips = np.s_[..., :: random.choice([-1, 1]), :: random.choice([-1, 1])]
        return phasors[flips], variance[flips]
