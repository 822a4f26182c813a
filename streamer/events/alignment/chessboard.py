"""Stereo calibration from a chessboard that moves before both cameras."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import cv2
import numpy as np

from streamer.core.errors import UsageError
from streamer.events.alignment.calibration import Calibration, Stereo
from streamer.events.alignment.lens import Lens, Size
from streamer.events.alignment.pictures import Reconstruction, log_brightness, stretched
from streamer.events.frames import Synced

_FEWEST_VIEWS = 8
_MOST_VIEWS = 120
_LEAST_TILT_DEGREES = 4.0
_LARGEST_ERROR_PIXELS = 1.5
_OUTLIER_RATIO = 2.0


class StereoReport(NamedTuple):
    views: int
    views_rejected: int
    event_error_pixels: float
    """Root mean square, between the corners found and where the calibration puts them."""
    frame_error_pixels: float
    coverage: float
    """The share of the event camera's view that the corners span."""


class Sightings(NamedTuple):
    event_size: Size
    frame_size: Size
    events: np.ndarray
    """float32 (views, corners, 2), row by row, in the same order as `frames`."""
    frames: np.ndarray

    def only(self, views: np.ndarray) -> "Sightings":
        if views.sum() < _FEWEST_VIEWS:
            raise UsageError(
                f"Only {views.sum()} of {len(views)} views of the chessboard agree with each "
                f"other, and calibration needs {_FEWEST_VIEWS}. Record for longer."
            )
        return self._replace(events=self.events[views], frames=self.frames[views])


def find_boards(stream: Iterable[Synced], corners: Size) -> Sightings:
    """`corners` counts the inner corners along a row and a column."""
    reconstruction: Reconstruction[Synced] | None = None
    tried, in_frames, pairs = 0, 0, []
    for synced in stream:
        if reconstruction is None or synced.gap:
            reconstruction = Reconstruction(synced.width, synced.height)
        if not (done := reconstruction.add(synced, synced)):
            continue
        picture, frame = done
        tried += 1
        if (in_frame := _corners(log_brightness(frame), corners)) is None:
            continue
        in_frames += 1
        if (in_events := _corners(picture, corners)) is not None:
            pairs.append((_ordered_like(in_events, in_frame), in_frame))
    if len(pairs) < _FEWEST_VIEWS:
        advice = "Record for longer, and keep it moving and wholly in both views."
        if tried and not in_frames:
            advice = "Count the inner corners, where four squares meet, and give --corners."
        raise UsageError(
            f"A chessboard with {corners[0]}×{corners[1]} inner corners was in {in_frames} of the "
            f"{tried} frames tried, and in the events of {len(pairs)} of those. Calibration needs "
            f"{_FEWEST_VIEWS}. {advice}"
        )
    chosen = np.linspace(0, len(pairs) - 1, min(len(pairs), _MOST_VIEWS)).round().astype(int)
    events, frames = (
        np.array(pairs, np.float32)[chosen].reshape(len(chosen), 2, -1, 2).swapaxes(0, 1)
    )
    frame_size = (synced.image.shape[1], synced.image.shape[0])
    return Sightings((synced.width, synced.height), frame_size, events, frames)


def _corners(picture: np.ndarray, corners: Size) -> np.ndarray | None:
    """(rows, columns, 2)."""
    found, points = cv2.findChessboardCornersSB(stretched(picture, 1.0), corners)
    if not found:
        return None
    grid = points.reshape(corners[1], corners[0], 2)
    square = min(np.linalg.norm(np.diff(grid, axis=axis), axis=2).min() for axis in (0, 1))
    reach = int(np.clip(0.4 * square, 2, 15))
    until = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-3)
    smooth = cv2.GaussianBlur(picture, (0, 0), 1.5)
    return cv2.cornerSubPix(smooth, points, (reach, reach), (-1, -1), until).reshape(grid.shape)


def _ordered_like(grid: np.ndarray, other: np.ndarray) -> np.ndarray:
    """A board looks the same from either end, so take the cameras to be the same way up."""
    orders = [grid, grid[::-1], grid[:, ::-1], grid[::-1, ::-1]]
    if grid.shape[0] == grid.shape[1]:
        orders += [each.swapaxes(0, 1) for each in orders]
    return max(orders, key=lambda each: float(np.vdot(each, other - other.mean((0, 1)))))


def calibrate_stereo(
    seen: Sightings, corners: Size, square_m: float
) -> tuple[Calibration, StereoReport]:
    board = np.zeros((corners[0] * corners[1], 3), np.float32)
    board[:, :2] = square_m * np.mgrid[: corners[0], : corners[1]].T.reshape(-1, 2)
    offered = len(seen.events)
    try:
        seen = seen.only(_are_one_board(seen))
        stereo, errors, normals = _fit(seen, board)
        while True:
            excess = (errors / (_OUTLIER_RATIO * np.median(errors, axis=0) + 0.05)).max(axis=1)
            if not excess.max() > 1:
                break
            # The worst go first, since they spoil the fit to good views too.
            seen = seen.only(excess < max(1, 0.7 * excess.max()))
            stereo, errors, normals = _fit(seen, board)
    except (cv2.error, ValueError):
        raise UsageError(
            "These views of the chessboard fit no camera. Tilt it, and move it over the whole view."
        ) from None
    # Parallel boards cannot tell focal length from distance.
    spread = np.linalg.svd(normals - normals.mean(axis=0), compute_uv=False)[1]
    if (tilt := math.degrees(spread / math.sqrt(len(normals)))) < _LEAST_TILT_DEGREES:
        raise UsageError(
            f"The chessboard's tilt varies by only {tilt:.1f}° about one axis, which leaves the "
            "lenses undetermined. Tilt it by 20° or more: left, right, up and down."
        )
    event_error, frame_error = np.sqrt(np.mean(errors**2, axis=0)).tolist()
    if not event_error < _LARGEST_ERROR_PIXELS:
        raise UsageError(
            f"The best calibration misses the corners by {event_error:.1f} pixels. Check that the "
            "board is flat, that neither picture is mirrored, and that frames get their own pulses."
        )
    area = cv2.contourArea(cv2.convexHull(seen.events.reshape(-1, 2)))
    coverage = area / math.prod(seen.event_size)
    report = StereoReport(len(errors), offered - len(errors), event_error, frame_error, coverage)
    return Calibration(seen.event_size, seen.frame_size, stereo), report


def _are_one_board(seen: Sightings) -> np.ndarray:
    """False for views in which the events showed the fading ghost of the board's first place."""
    events, frames = seen.events / seen.event_size[0], seen.frames / seen.frame_size[0]
    offsets = (events - frames).mean(axis=1)
    misses = np.linalg.norm(offsets - np.median(offsets, axis=0), axis=1)
    return misses < 5 * np.median(misses) + 0.02


def _fit(seen: Sightings, board: np.ndarray) -> tuple[Stereo, np.ndarray, np.ndarray]:
    """Also each view's error in each camera, (views, 2), and the board's normals, (views, 3)."""
    boards = [board] * len(seen.events)
    events, frames = (list(np.ascontiguousarray(each)) for each in (seen.events, seen.frames))
    # A third radial term fits the noise, and then goes wild in corners that the board missed.
    flags = cv2.CALIB_FIX_K3
    guesses: list[Any] = []
    for points, size in ((events, seen.event_size), (frames, seen.frame_size)):
        guesses += cv2.calibrateCamera(boards, points, size, np.eye(3), np.zeros(5), flags=flags)[
            1:3
        ]
    m1, d1, m2, d2 = guesses
    pose, flags = (np.eye(3), np.zeros((3, 1))), flags | cv2.CALIB_USE_INTRINSIC_GUESS
    _, m1, d1, m2, d2, rotation, translation, _, _, turns, _, errors = cv2.stereoCalibrateExtended(
        boards, events, frames, m1, d1, m2, d2, seen.event_size, *pose, flags=flags
    )
    stereo = Stereo(Lens(m1, d1.ravel()), Lens(m2, d2.ravel()), rotation, translation.ravel())
    return stereo, errors, np.array([cv2.Rodrigues(turn)[0][:, 2] for turn in turns])
