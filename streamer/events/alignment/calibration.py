"""A rig's geometry, and the one grid into which it brings both cameras' pixels."""

import math
from dataclasses import dataclass

import numpy as np

from streamer.events.alignment.lens import Lens, Size, transformed

_LARGEST_TURN = math.radians(10)


@dataclass(frozen=True)
class Stereo:
    """A point X in the event camera's space is `rotation @ X + translation_m` in the other's."""

    events: Lens
    frames: Lens
    rotation: np.ndarray
    translation_m: np.ndarray

    def __post_init__(self) -> None:
        square = self.rotation @ self.rotation.T
        if not np.allclose(square, np.eye(3), atol=1e-3) or np.linalg.det(self.rotation) < 0:
            raise ValueError("the matrix between the cameras is not a rotation")

    def swapped(self) -> "Stereo":
        back = self.rotation.T
        return Stereo(self.frames, self.events, back, -back @ self.translation_m)

    def through_plane(self, distance_m: float) -> np.ndarray:
        """The homography from event rays to frame rays, for a wall facing the event camera."""
        return self.rotation + np.outer(self.translation_m, [0, 0, 1 / distance_m])

    def rectification(self) -> np.ndarray:
        """The homography from event rays to the grid.

        The grid turns so that parallax runs along its rows or columns. If the baseline is near
        neither, as behind a beam splitter, that would lose much of the view, and it stays put.
        """
        baseline, turn = self.rotation.T @ self.translation_m, np.eye(3)
        axis = int(np.argmax(np.abs(baseline[:2])))
        if abs(baseline[axis]) > math.cos(_LARGEST_TURN) * np.linalg.norm(baseline):
            along = baseline / np.linalg.norm(baseline) * np.sign(baseline[axis])
            across = np.cross([0, 0, 1], along) * (-1) ** axis
            turn[axis], turn[1 - axis] = along, across / np.linalg.norm(across)
            turn[2] = np.cross(turn[0], turn[1])
        matrix = self.events.matrix.copy()  # The optical axis keeps its pixel.
        matrix[:2, 2] -= matrix.diagonal()[:2] * turn[:2, 2] / turn[2, 2]
        return matrix @ turn


@dataclass(frozen=True)
class Calibration:
    """The grid has the event camera's size. Points are (N, 2), and NaN where there is none."""

    event_size: Size
    frame_size: Size
    stereo: Stereo | None = None
    homography: np.ndarray | None = None
    """From the frame's pixels, rectified if there is a `stereo`, to the grid."""
    bend: Lens | None = None
    """A distortion after the homography: how the lenses differ, where no `stereo` says."""

    def __post_init__(self) -> None:
        if self.stereo is None and self.homography is None:
            raise ValueError("it has neither a stereo calibration nor a homography")
        if self.homography is not None and np.linalg.matrix_rank(self.homography) < 3:
            raise ValueError("the homography has no inverse")

    def at_distance(self, distance_m: float) -> "Calibration":
        """The stereo calibration, with the homography of a wall that faces the event camera."""
        assert self.stereo
        grid, wall = self.stereo.rectification(), self.stereo.through_plane(distance_m)
        homography = grid @ np.linalg.inv(wall) @ self.stereo.rotation @ np.linalg.inv(grid)
        return Calibration(self.event_size, self.frame_size, self.stereo, homography)

    def events_to_grid(self, pixels: np.ndarray) -> np.ndarray:
        if self.stereo is None:
            return pixels
        return transformed(self.stereo.rectification(), self.stereo.events.rays(pixels))

    def frames_to_grid(self, pixels: np.ndarray) -> np.ndarray:
        points = self.stereo.frames.rays(pixels) if self.stereo else pixels
        points = transformed(self._from_frames(), points)
        return self.bend.distorted(points) if self.bend else points

    def grid_to_frames(self, points: np.ndarray) -> np.ndarray:
        points = self.bend.undistorted(points) if self.bend else points
        rays = transformed(np.linalg.inv(self._from_frames()), points)
        if self.stereo is None:
            return rays
        pixels = self.stereo.frames.pixels(rays)
        # Far outside the view, a distortion polynomial turns round and enters the picture again.
        further = self.stereo.frames.pixels(1.001 * rays)
        pixels[np.einsum("ij,ij->i", further - pixels, rays) < 0] = np.nan
        centre = self.stereo.frames.matrix[:2, 2]
        pixels[np.einsum("ij,ij->i", pixels - centre, rays) < 0] = np.nan
        return pixels

    def _from_frames(self) -> np.ndarray:
        homography = np.eye(3) if self.homography is None else self.homography
        if self.stereo is None:
            return homography
        return homography @ self.stereo.rectification() @ self.stereo.rotation.T
