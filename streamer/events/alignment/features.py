"""The homography of a flat or distant scene, from SIFT matches and RANSAC."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import least_squares

from streamer.core.errors import UsageError
from streamer.events.alignment.calibration import Calibration
from streamer.events.alignment.files import CalibrationFile
from streamer.events.alignment.lens import Lens, Size, transformed
from streamer.events.alignment.pictures import (
    Reconstruction,
    kept_share,
    log_brightness,
    middle_us,
    stretched,
)
from streamer.events.alignment.warps import FrameWarp
from streamer.events.frames import Synced

_FEATURES_PER_PICTURE = 1500
_NEAREST_RATIO = 0.75
"""A match must be this much closer than the runner-up, as Lowe proposed."""
_INLIER_PIXELS = 2.0
_FEWEST_INLIERS = 40
_LEAST_INLIER_SHARE = 0.3
_LEAST_COVERAGE = 0.1
_COVERAGE_FOR_A_BEND = 0.6
"""A polynomial goes wild far from its data."""


class HomographyReport(NamedTuple):
    views: int
    matches: int
    inliers: int
    error_pixels: float
    """Root mean square over the inliers. It is mostly their own scatter, which the fit averages."""
    coverage: float
    """The share of the grid that the inliers span."""


class Matches(NamedTuple):
    start: Calibration
    """In whose grid the points lie."""
    events: np.ndarray
    """(N, 2), as is `frames`."""
    frames: np.ndarray
    views: int


def find_matches(stream: Iterable[Synced], rectification: CalibrationFile | None = None) -> Matches:
    reconstruction: Reconstruction[np.ndarray] | None = None
    start, found = None, []
    for synced in stream:
        if start is None:
            frame_size = (synced.image.shape[1], synced.image.shape[0])
            start = _first_guess((synced.width, synced.height), frame_size, rectification)
            warp = FrameWarp(start)
            mask = cv2.erode(warp.seen.astype(np.uint8), np.ones((15, 15), np.uint8))
        now_us, frame = middle_us(synced), warp(log_brightness(synced))
        if reconstruction is None or synced.gap:
            reconstruction = Reconstruction(synced.width, synced.height)
            previous_us, previous, changes = now_us, frame, np.zeros_like(frame)
        # The frames' changes fade as the events' do, so both pictures have the same trails.
        changes = kept_share(now_us - previous_us) * changes + (frame - previous)
        previous_us, previous = now_us, frame
        if pictures := reconstruction.add(synced, changes):
            found.append(_matched(*pictures, mask))
    if start is None or not (points := np.concatenate([np.empty((0, 4)), *found])).size:
        raise UsageError(
            f"Nothing matched between events and frames in {len(found)} views. Record a few "
            "seconds of a textured scene while it, or the rig, moves."
        )
    # Only the points are rectified, as moving events to whole pixels would leave holes.
    events = start.events_to_grid(points[:, :2])
    known = np.isfinite(events).all(axis=1)
    return Matches(start, events[known], points[known, 2:], len(found))


def _first_guess(event_size: Size, frame_size: Size, file: CalibrationFile | None) -> Calibration:
    if file is None:  # The whole frame, in the middle of the grid.
        scale = min(np.divide(event_size, frame_size))
        x, y = (np.subtract(event_size, 1) - scale * np.subtract(frame_size, 1)) / 2
        shrink = np.array([[scale, 0, x], [0, scale, y], [0, 0, 1]])
        return Calibration(event_size, frame_size, homography=shrink)
    calibration = file.for_sizes(event_size, frame_size)
    if calibration.stereo is None:
        raise UsageError(f"{file.path} has no stereo calibration. See `streamer calibrate stereo`.")
    return replace(calibration, homography=np.eye(3))


def _matched(events: np.ndarray, frame: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Rows of x and y in the first picture, then in the second."""
    sift = cv2.SIFT.create(_FEATURES_PER_PICTURE, enable_precise_upscale=True)
    ours, our_looks = sift.detectAndCompute(stretched(events, 1.0), None)
    theirs, their_looks = sift.detectAndCompute(stretched(frame, 1.0), mask)
    pairs = cv2.BFMatcher().knnMatch(our_looks, their_looks, 2) if ours and len(theirs) > 1 else ()
    rows = [
        (*ours[best.queryIdx].pt, *theirs[best.trainIdx].pt)
        for best, second in pairs
        if best.distance < _NEAREST_RATIO * second.distance
    ]
    return np.unique(np.reshape(rows, (-1, 4)), axis=0)


def fit_homography(matches: Matches) -> tuple[Calibration, HomographyReport]:
    start, events, frames, views = matches
    homography, agree = None, np.zeros(len(events), bool)
    if len(events) >= _FEWEST_INLIERS:
        homography = cv2.findHomography(frames, events, cv2.RANSAC, _INLIER_PIXELS)[0]
    for _ in range(3):  # RANSAC chose its inliers by a fit to only four of them.
        if homography is not None:
            errors = np.hypot(*(transformed(homography, frames) - events).T)
            agree = errors < _INLIER_PIXELS
        if homography is None or agree.sum() < max(
            _FEWEST_INLIERS, _LEAST_INLIER_SHARE * len(agree)
        ):
            raise UsageError(
                f"Only {agree.sum()} of {len(agree)} matches agree on a homography, and it takes "
                f"{_FEWEST_INLIERS} and {_LEAST_INLIER_SHARE:.0%}. Record a flat or distant scene "
                "in motion, whose texture does not repeat."
            )
        homography = cv2.findHomography(frames[agree], events[agree])[0]
    area = cv2.contourArea(cv2.convexHull(events[agree].astype(np.float32)))
    if (coverage := area / math.prod(start.event_size)) < _LEAST_COVERAGE or homography is None:
        raise UsageError(
            f"The matches span only {coverage:.0%} of the view, which leaves the rest a guess. "
            "Record a scene with texture all over."
        )
    bend, placed = None, transformed(homography, frames)
    if start.stereo is None and coverage > _COVERAGE_FOR_A_BEND:
        for _ in range(8):  # Each bend brings in matches that lie nearer to the corners.
            homography, bend = _bent(homography, frames[agree], events[agree], start.event_size)
            placed = bend.distorted(transformed(homography, frames))
            agree = np.hypot(*(placed - events).T) < _INLIER_PIXELS
    error = math.sqrt(np.mean(np.hypot(*(placed - events)[agree].T) ** 2))
    report = HomographyReport(views, len(agree), int(agree.sum()), error, coverage)
    assert start.homography is not None
    return replace(start, homography=homography @ start.homography, bend=bend), report


def _bent(
    homography: np.ndarray, frames: np.ndarray, events: np.ndarray, size: Size
) -> tuple[np.ndarray, Lens]:
    """Refit with a distortion, since two lenses differ by pixels that no homography removes."""
    matrix = np.diag([max(size), max(size), 1.0])
    matrix[:2, 2] = np.subtract(size, 1) / 2

    def model(values: np.ndarray) -> tuple[np.ndarray, Lens]:
        return np.append(values[:8], 1).reshape(3, 3), Lens(matrix, values[8:])

    def misses(values: np.ndarray) -> np.ndarray:
        straight, bend = model(values)
        return (bend.distorted(transformed(straight, frames)) - events).ravel()

    guess = np.append(homography.ravel()[:8] / homography[2, 2], np.zeros(4))
    return model(least_squares(misses, guess, x_scale="jac").x)
