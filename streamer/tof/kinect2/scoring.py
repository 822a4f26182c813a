"""Inliers and outliers against a reference depth, as the KDE paper counts them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamer.tof.kinect2.decoder import KinectDecoder
from streamer.tof.kinect2.messages import KinectRaw
from streamer.tof.kinect2.settings import KinectSettings

INLIER_M = 0.3
OUTLIER_BUDGET = 0.01
_STEPS = 200
_SWEPT_FRAMES = 3
_CANDIDATES: dict[str, tuple[float, ...]] = {
    "radius": (2, 3, 5, 7, 10),
    "kernel_scale": (0.05, 0.1, 0.1547, 0.25, 0.4),
    "unwrapping_scale": (0.5, 1, 2, 4, 8, 16),
    "phase_scale": (0.5, 1, 3, 10),
    "hypotheses": (1, 2, 3, 4),
}


class Curve(NamedTuple):
    """The shares of the reference's pixels, at thresholds from 0 to 1 in equal steps."""

    inliers: np.ndarray
    outliers: np.ndarray

    def at(self, threshold: float) -> tuple[float, float]:
        index = round(threshold * _STEPS)
        return float(self.inliers[index]), float(self.outliers[index])

    def best(self) -> tuple[float, float]:
        """The most inliers within the budget of outliers, and the threshold that gives them."""
        inliers = np.where(self.outliers <= OUTLIER_BUDGET, self.inliers, 0)
        return float(inliers.max()), int(inliers.argmax()) / _STEPS


def curve(frames: Sequence[KinectRaw], truth: np.ndarray, settings: dict[str, Any]) -> Curve:
    decoder = KinectDecoder(frames[0].p0, frames[0].ir, **settings)
    decoder.settings.min_confidence = 0
    counts = np.zeros((2, _STEPS + 1))
    for raw in frames:
        depth, confidence, _ = decoder.decode(raw.packet)
        errors, steps = np.abs(depth - truth), (confidence * _STEPS).astype(int)
        for row, pixels in zip(counts, (errors <= INLIER_M, errors > INLIER_M), strict=True):
            row += np.bincount(steps[pixels], minlength=len(row))
    return Curve(
        *counts[:, ::-1].cumsum(axis=1)[:, ::-1] / (len(frames) * np.isfinite(truth).sum())
    )


def sweep(
    frames: Sequence[KinectRaw], truth: np.ndarray, settings: dict[str, Any]
) -> dict[str, float]:
    """The KDE's parameters that give the most inliers within the budget, found one at a time."""
    few, present = frames[:: -(-len(frames) // _SWEPT_FRAMES)], KinectSettings(**settings)
    chosen = {name: getattr(present, name) for name in _CANDIDATES}
    best = curve(few, truth, settings).best()
    for name in 2 * list(_CANDIDATES):
        for value in _CANDIDATES[name]:
            if (score := curve(few, truth, settings | chosen | {name: value}).best())[0] > best[0]:
                best, chosen[name] = score, value
    return chosen | {"min_confidence": best[1]}
