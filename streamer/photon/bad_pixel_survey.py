"""Finds a sensor's bad pixels from a recording in the dark, and one in smooth light."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from streamer.core.errors import UsageError
from streamer.photon.flux import flux_of

_FALSE_ALARMS = 0.01
"""How many good pixels of a whole sensor each test may mark by chance."""
_BRIGHTEST_DARK = 0.1
"""Of the bit planes, the share in which the usual pixel may fire in a dark recording."""
_NEIGHBOURHOOD = 7
_DEEPEST_VIGNETTE = 0.1
"""A patch with less than this share of the usual light is taken for dead, not for shaded."""


class Exposure(NamedTuple):
    counts: np.ndarray
    """(H, W): in how many bit planes each pixel fired."""
    planes: int


class BadPixels(NamedTuple):
    """bool (H, W) each."""

    hot: np.ndarray
    weak: np.ndarray
    """Dead ones included."""

    @property
    def mask(self) -> np.ndarray:
        return self.hot | self.weak


def find_bad_pixels(
    dark: Exposure, white: Exposure | None = None, hot_ratio: float = 5.0, weak_ratio: float = 0.5
) -> BadPixels:
    """A pixel is bad if an exact binomial test shows it to be beyond one of these ratios.

    It is hot if in the dark it fires over `hot_ratio` times as often as the usual pixel. It is
    weak if it answers light less than `weak_ratio` times as much as its neighbours. A short
    recording therefore finds only the worst pixels, and does not mark good ones.
    """
    check_ratios(hot_ratio, weak_ratio)
    for counts, planes in (dark, white or dark):
        if counts.ndim != 2 or counts.shape != dark.counts.shape:
            raise UsageError(
                "The recordings must be images of one size, and have the shapes "
                f"{dark.counts.shape} and {counts.shape}."
            )
        if not (planes > 0 and 0 <= counts.min() <= counts.max() <= planes):
            raise UsageError(f"Counts of {planes} bit planes cannot reach {counts.max()}.")
    chance = _FALSE_ALARMS / dark.counts.size
    hot = _hot(dark, hot_ratio, chance)
    weak = np.zeros_like(hot) if white is None else _weak(dark, white, weak_ratio, chance)
    return BadPixels(hot, weak & ~hot)


def check_ratios(hot_ratio: float, weak_ratio: float) -> None:
    if not 1 <= hot_ratio < np.inf:
        raise UsageError(f"The hot ratio must be 1 or more, not {hot_ratio}.")
    if not 0 < weak_ratio <= 1:
        raise UsageError(f"The weak ratio must be above 0 and at most 1, not {weak_ratio}.")


def _hot(dark: Exposure, ratio: float, chance: float) -> np.ndarray:
    counts, planes = dark
    median = float(np.median(counts))
    if median > _BRIGHTEST_DARK * planes:
        raise UsageError(
            f"The dark recording is not dark: the usual pixel fires in {median / planes:.0%} of "
            "the bit planes. Record it with the lens covered."
        )
    # In a short recording most pixels count nothing, and the median only bounds their rate. The
    # mean of the pixels that pass then tightens the bound.
    usual = bound = median + 1
    for _ in range(4):
        share = -np.expm1(ratio * np.log1p(-min(usual / planes, 0.5)))
        hot = _at_least(counts, planes, share) < chance
        usual = min(bound, (float(counts[~hot].sum()) + 1) / np.count_nonzero(~hot))
    return hot


def _weak(dark: Exposure, white: Exposure, ratio: float, chance: float) -> np.ndarray:
    # Saturation is undone first, or bright light would make a weak pixel look nearly normal.
    background = flux_of(*dark).astype(np.float64)
    light = flux_of(*white) - background
    usual = float(np.median(light))
    needed = -np.log(chance) / ratio
    if usual * white.planes < needed:
        raise UsageError(
            f"The white recording has {max(usual, 0) * white.planes:.1f} photons a pixel more than "
            f"the dark one, and it takes {needed:.0f} to show a dead pixel. Record more light."
        )
    # Vignetting is smooth, so the neighbours' median is what a good pixel would have seen.
    expected = ndimage.median_filter(light, _NEIGHBOURHOOD, mode="mirror")
    least = background + ratio * np.maximum(expected, _DEEPEST_VIGNETTE * usual)
    misses = white.planes - white.counts.astype(np.int64)
    return _at_least(misses, white.planes, np.exp(-least)) < chance


def _at_least(hits: np.ndarray, trials: int, share: np.ndarray | float) -> np.ndarray:
    """The chance of this many hits or more, in trials that each hit with the chance `share`."""
    some = np.maximum(hits, 1).astype(np.float64)
    return np.where(hits > 0, special.betainc(some, trials - some + 1, share), 1.0)
