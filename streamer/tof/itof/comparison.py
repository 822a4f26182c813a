"""Judges the ways of denoising a still scene, with no truth to go by."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamer.tof.itof.decoder import ItofDecoder
from streamer.tof.itof.still_scene import StillScene, as_complex, as_planes

_MOST_ESTIMATES = 10
_LEAST_RAD2 = 1e-14


def held_out(scene: StillScene) -> list[int]:
    """The cycles that training does not see."""
    count = len(scene.views)
    return [count // 2] if count < 12 else [count // 3, 2 * count // 3]


def denoisers(model: Path | None) -> dict[str, ItofDecoder]:
    choices = {"raw": "none", "filter": "filter"} | ({"learned": str(model)} if model else {})
    return {name: ItofDecoder(denoise=choice) for name, choice in choices.items()}


def _estimates(
    scene: StillScene, decoder: ItofDecoder, groups: Sequence[Sequence[int]]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The denoised mean of each group of cycles, and its squared errors."""
    for group in groups:
        phasors = as_planes(scene.views[list(group)].mean(axis=0))
        estimate = as_complex(decoder.denoised(phasors, scene.noise))
        yield estimate, scene.squared_errors_rad2(estimate, group)


def rms_m(scene: StillScene, squares_rad2: np.ndarray, pixels: np.ndarray) -> float:
    """Over those pixels and all frequencies."""
    means = np.maximum(squares_rad2[:, pixels].mean(axis=1, dtype=float), _LEAST_RAD2)
    return float(np.sqrt(np.mean(means * scene.metres_per_rad**2)))


def held_out_errors_m(scene: StillScene, model: Path) -> dict[str, float]:
    groups, errors_m = [[index] for index in held_out(scene)], {}
    for name, decoder in denoisers(model).items():
        squares = np.mean([each for _, each in _estimates(scene, decoder, groups)], axis=0)
        errors_m[name] = rms_m(scene, squares, scene.usable())
    return errors_m


class Quality(NamedTuple):
    """One method's, for each pixel: (frequencies, H, W)."""

    example: np.ndarray
    """complex, one of its estimates."""
    phase_variance_rad2: np.ndarray
    """Over time, which blur does not show in."""
    noise_power: np.ndarray
    squared_error_rad2: np.ndarray
    """As `StillScene.squared_errors_rad2`, which blur does show in."""


def qualities(scene: StillScene, model: Path | None) -> dict[str, Quality]:
    count, decoders = len(scene.views), denoisers(model)
    singles = [[index] for index in range(min(count, _MOST_ESTIMATES))]
    run = max(2, count // 4)
    runs = [range(start, start + run) for start in range(0, count - run + 1, run)]
    found = {"raw": _quality(scene, decoders["raw"], singles)}
    found[f"mean of {run}"] = _quality(scene, decoders.pop("raw"), runs)
    return found | {name: _quality(scene, each, singles) for name, each in decoders.items()}


def _quality(scene: StillScene, decoder: ItofDecoder, groups: Sequence[Sequence[int]]) -> Quality:
    estimates, squares = map(np.array, zip(*_estimates(scene, decoder, groups), strict=True))
    variance = np.angle(estimates * scene.guide.conj()).var(axis=0, ddof=1)
    return Quality(estimates[0], variance, estimates.var(axis=0, ddof=1), squares.mean(axis=0))


class PairCheck(NamedTuple):
    """Whether two views are the same signal with independent noise."""

    coherence: float
    mean_rad: float
    deviation_rad: float
    with_mean: float
    """The correlation of their difference with their mean, which should be near 0."""
    with_one: float
    """The same with the first view's noise, which is near 0.71 for plain additive noise."""


def pair_check(a: np.ndarray, b: np.ndarray, signal: np.ndarray) -> PairCheck:
    """`a`, `b` and the best estimate of their `signal` are complex vectors."""
    turn = np.exp(1j * np.angle(a * b.conj())).mean()
    deviation = np.sqrt(max(0.0, -2 * np.log(np.abs(turn))))
    likenesses = _likeness(a - b, a + b), _likeness(a - b, a - signal)
    return PairCheck(_likeness(a, b), float(np.angle(turn)), float(deviation), *likenesses)


def _likeness(a: np.ndarray, b: np.ndarray) -> float:
    a, b = a.astype(complex), b.astype(complex)
    return float(abs(np.vdot(a, b)) / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-30))
