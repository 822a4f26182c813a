"""How a camera turns rays into pixels, and back. A ray is (x, y) at z = 1."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

Size = tuple[int, int]
"""Width and height."""

_COEFFICIENTS = {"radtan": (4, 5, 8), "equidistant": (4,)}
_CONVERGED = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 1e-4)
_ROWS_AT_ONCE = 16


@dataclass(frozen=True)
class Lens:
    matrix: np.ndarray
    """(3, 3). Pixels' centres are at whole numbers."""
    distortion: np.ndarray
    """In OpenCV's order: k1, k2, p1, p2[, k3[, k4, k5, k6]], or k1 to k4 if equidistant."""
    model: str = "radtan"

    def __post_init__(self) -> None:
        if self.model not in _COEFFICIENTS:
            raise ValueError(f"the distortion model '{self.model}' is not radtan or equidistant")
        if len(self.distortion) not in _COEFFICIENTS[self.model]:
            raise ValueError(f"{self.model} does not have {len(self.distortion)} coefficients")
        (fx, skew, _), (below, fy, _), last = self.matrix
        if min(fx, fy) <= 0 or skew or below or last.tolist() != [0, 0, 1]:
            raise ValueError("a camera matrix is not [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]")

    def pixels(self, rays: np.ndarray) -> np.ndarray:
        """Both are (N, 2)."""
        x, y = rays.T
        r2 = x * x + y * y
        if self.model == "equidistant":
            radius = np.sqrt(np.maximum(r2, 1e-18))
            angle = np.arctan(radius)
            gain = angle * np.polyval([*self.distortion[::-1], 1], angle**2) / radius
            x, y = gain * x, gain * y
        else:
            k1, k2, p1, p2, k3, k4, k5, k6 = np.pad(self.distortion, (0, 8))[:8]
            gain = np.polyval([k3, k2, k1, 1], r2) / np.polyval([k6, k5, k4, 1], r2)
            gain += 2 * (p1 * y + p2 * x)
            x, y = gain * x + p2 * r2, gain * y + p1 * r2
        return np.column_stack([x, y]) * self.matrix.diagonal()[:2] + self.matrix[:2, 2]

    def distorted(self, ideal_pixels: np.ndarray) -> np.ndarray:
        return self.pixels(transformed(np.linalg.inv(self.matrix), ideal_pixels))

    def undistorted(self, pixels: np.ndarray) -> np.ndarray:
        return transformed(self.matrix, self.rays(pixels))

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Both are (N, 2). A ray is NaN where the model reaches no such pixel."""
        points = np.ascontiguousarray(pixels, np.float64).reshape(-1, 1, 2)
        if self.model == "equidistant":
            found = cv2.fisheye.undistortPoints(points, self.matrix, self.distortion)
        else:
            found = cv2.undistortPoints(points, self.matrix, self.distortion, criteria=_CONVERGED)
        rays = found.reshape(-1, 2)
        rays[np.hypot(*(self.pixels(rays) - pixels).T) > 0.1] = np.nan
        return rays


def transformed(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(N, 2) points through a (3, 3) matrix. Those that land behind the camera are NaN."""
    x, y, z = (row[0] * points[:, 0] + row[1] * points[:, 1] + row[2] for row in homography)
    return np.column_stack([x, y]) / np.where(z > 0, z, np.nan)[:, None]


def inside(points: np.ndarray, size: Size) -> np.ndarray:
    """Which of (N, 2) points round to a pixel of the image."""
    x, y = points.T
    return (x > -0.5) & (x < size[0] - 0.5) & (y > -0.5) & (y < size[1] - 0.5)


def for_each_pixel(size: Size, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """float32 (H, W, 2), from a function of (N, 2) pixels. A few rows at a time bound memory."""
    width, height = size
    result = np.empty((height, width, 2), np.float32)
    for top in range(0, height, _ROWS_AT_ONCE):
        y, x = np.mgrid[top : min(top + _ROWS_AT_ONCE, height), :width].astype(np.float64)
        result[top : top + len(y)] = function(np.column_stack([x.ravel(), y.ravel()])).reshape(
            *x.shape, 2
        )
    return result
