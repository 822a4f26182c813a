"""Depth to score the methods against: from a still recording, or the KDE paper's own."""

import math
from functools import partial
from pathlib import Path

import numpy as np

from streamer.compute.bands import in_bands
from streamer.compute.jit import given, kernel
from streamer.compute.lanes import LANES, load_padded, spread, store, where
from streamer.compute.maths import exp
from streamer.core.errors import UsageError
from streamer.tof.kinect2.decoder import KinectDecoder
from streamer.tof.kinect2.geometry import confident_depth
from streamer.tof.kinect2.messages import KinectRaw
from streamer.tof.kinect2.sensor import HEIGHT, WIDTH

FEWEST_FRAMES = 10
_SAME_MODE_TURNS = 0.15
"""Noise that straddles a wrap splits one mode between hypotheses that are this close."""
_LEAST_LEAD = 1.5
"""Of the strongest mode over the next, for a pixel to have a reference."""
_MOST_MOVED = 0.05
_MOVED_M = 0.1


def authors_truth(path: Path) -> np.ndarray:
    """Their `<scene>_gt.bin`: float32 mm of shape (510, 424), mirrored, with 0 for unknown."""
    size = 4 * (WIDTH - 2) * HEIGHT
    if not path.is_file() or path.stat().st_size != size:
        raise UsageError(
            f"{path} is not a ground truth of the KDE paper's, which has {size} bytes."
        )
    depth_m = (
        np.pad(np.fromfile(path, "<f4").reshape(-1, HEIGHT).T[:, ::-1], [(0, 0), (1, 1)]) / 1e3
    )
    known = (depth_m > 0) & (depth_m < 100)
    if not known.any():
        raise UsageError(f"{path} holds no depth in millimetres.")
    return np.where(known, depth_m, np.nan)


class Reference(KinectDecoder):
    """Each pixel's strongest mode over time. Every unwrapping votes, with its likelihood."""

    def __init__(self, first: KinectRaw) -> None:
        super().__init__(first.p0, first.ir)
        hypotheses = self._kde["kde"].hypotheses
        self._whitening = given(hypotheses.whitening(), np.float32)
        self._offsets = given(hypotheses.wraps @ self._whitening.T, np.float32)
        self._mean_wraps = given(hypotheses.wraps.mean(axis=1), np.float32)
        self._votes = np.zeros((2, len(self._offsets), HEIGHT, WIDTH), np.float32)
        self._first = self._last = self.decode(first.packet).depth
        self.frames = 0

    def add(self, raw: KinectRaw) -> None:
        self._last = self.decode(raw.packet).depth
        tables = (self._whitening, self._offsets, self._mean_wraps)
        per_cost = 0.5 / self.settings.unwrapping_scale
        in_bands(
            partial(_vote, self._turns, self._variance, *tables, per_cost, self._votes), HEIGHT
        )
        self.frames += 1

    def depth(self) -> np.ndarray:
        """float32 (H, W), NaN where no mode stands out."""
        if self.frames < FEWEST_FRAMES:
            raise UsageError(
                f"A reference takes {FEWEST_FRAMES} frames or more of a still scene, and 100 are "
                f"better. The input has {self.frames}. Or give the true depth with --truth."
            )
        weights, sums = self._votes
        centres = sums / np.maximum(weights, 1e-30)
        near = [np.abs(centres - each) < _SAME_MODE_TURNS for each in centres]
        strength = np.array([(weights * each).sum(axis=0) for each in near])
        mode = np.choose(strength.argmax(axis=0), near)
        fused = (sums * mode).sum(axis=0) / np.maximum(strength.max(axis=0), 1e-30)
        clear = strength.max(axis=0) > _LEAST_LEAD * np.where(mode, 0, strength).max(axis=0) + 1
        depth, limits = np.empty_like(fused), (0.0, math.inf, 0.5)
        inputs = (fused, np.zeros_like(fused), self._table, limits)
        confident_depth(*inputs, clear.astype(np.float32), depth, 0, HEIGHT)
        self._check_still(depth)
        return depth

    def _check_still(self, depth: np.ndarray) -> None:
        change = np.abs(self._last - self._first)
        moved = (change > _MOVED_M + 0.02 * self._first).sum() / max(np.isfinite(change).sum(), 1)
        if moved > _MOST_MOVED:
            raise UsageError(
                f"The scene is moving: {moved:.0%} of the depth differs between the first frame "
                "and the last. Choose a still part with --start and --duration."
            )
        if np.isnan(depth).all():
            raise UsageError("No pixel of the recording has a steady depth.")


@kernel
def _vote(
    turns: np.ndarray,
    variance: np.ndarray,
    whitening: np.ndarray,
    offsets: np.ndarray,
    mean_wraps: np.ndarray,
    per_cost: float,
    votes: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Add to each hypothesis's weight, and to its weighted sum of fused phases."""
    for index in range(len(offsets)):
        for y in range(start, stop):
            for x in range(0, WIDTH, LANES):
                cost, fused = spread(0.0), spread(mean_wraps[index])
                for term in range(2):
                    residual = spread(offsets[index, term])
                    for f in range(3):
                        residual += load_padded(turns, (f, y, x)) * whitening[term, f]
                    cost += residual * residual
                for f in range(3):
                    fused += load_padded(turns, (f, y, x)) * (1 / 3)
                weight = where(load_padded(variance, (y, x)) >= 0.0, exp(-per_cost * cost), 0.0)
                store(votes, (0, index, y, x), load_padded(votes, (0, index, y, x)) + weight)
                store(
                    votes, (1, index, y, x), load_padded(votes, (1, index, y, x)) + weight * fused
                )
