"""KinectFusion on Open3D's hashed voxel grid: track each frame against the model, then add it."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from streamer.core.extras import import_extra

_BLOCK_VOXELS = 8
_FIRST_BLOCKS = 8000
_TRUNCATION_VOXELS = 4.0
_MOST_PIXELS = 80_000
"""Larger frames are halved."""
_ITERATIONS = (10, 6, 4)
_LOSS_M = (0.15, 0.1)
"""Where a pair of points is dropped, and where it starts to count less. Less stalls the solver."""
_NEAREST_M = 0.2
_LEAST_FIT = 0.5
_LEAST_POINTS = 0.02
_ON_MODEL_VOXELS, _ON_MODEL_SHARE = 1.5, 0.01
_LARGEST_STEP_M, _LARGEST_TURN_RAD = 0.3, 0.35
_LEAST_VIEWS = 3


class Tracked(NamedTuple):
    pose: np.ndarray
    tracking: bool
    fit: float


class Fusion:
    """Takes undistorted depth. `pinhole` holds fx, fy, cx and cy."""

    def __init__(self, voxel_m: float = 0.02, max_m: float = 8.0) -> None:
        self._o3d = o3d = import_extra("open3d", "fusion")
        o3d.utility.set_verbosity_level(o3d.utility.VerbosityLevel.Error)
        self._voxel_m, self._max_m = voxel_m, max_m
        names, floats = ("tsdf", "weight"), (o3d.core.float32,) * 2
        self._grid = o3d.t.geometry.VoxelBlockGrid(
            names, floats, (1, 1), voxel_m, _BLOCK_VOXELS, _FIRST_BLOCKS
        )
        self._pose, self._step, self._frames = np.eye(4), np.eye(4), 0
        self._view: Any = None

    def add(self, depth: np.ndarray, pinhole: dict[str, float]) -> Tracked:
        """A frame that cannot be placed leaves the model and the pose as they were."""
        matrix = np.array([[pinhole["fx"], 0, pinhole["cx"]], [0, pinhole["fy"], pinhole["cy"]]])
        depth = np.where((depth > _NEAREST_M) & (depth < self._max_m), depth, np.float32(0))
        while depth.size > _MOST_PIXELS:
            depth, matrix = _halved(depth, matrix)
        self._matrix = np.vstack([matrix, [0, 0, 1]])
        if np.count_nonzero(depth) < _LEAST_POINTS * depth.size:
            return Tracked(self._pose, False, 0.0)
        fit = 1.0
        if self._frames:
            step, fit = self._tracked(depth)
            self._step = step if fit >= _LEAST_FIT else np.eye(4)
            if fit < _LEAST_FIT:
                return Tracked(self._pose, False, fit)
            self._pose = self._pose @ step
        self._integrate(depth)
        return Tracked(self._pose, True, fit)

    def mesh(self) -> tuple[np.ndarray, np.ndarray]:
        """float32 vertices (N, 3) and int32 triangles (M, 3)."""
        if self._frames:
            found = self._grid.extract_triangle_mesh(min(_LEAST_VIEWS, self._frames) - 0.5)
            if "indices" in found.triangle:
                return found.vertex.positions.numpy().copy(), found.triangle.indices.numpy().copy()
        return np.empty((0, 3), np.float32), np.empty((0, 3), np.int32)

    def _image(self, depth: np.ndarray) -> Any:
        return self._o3d.t.geometry.Image(self._o3d.core.Tensor(depth))

    def _tracked(self, depth: np.ndarray) -> tuple[np.ndarray, float]:
        """The motion since the model was last seen, and how well the frame then fits."""
        o3d, odometry = self._o3d, self._o3d.t.pipelines.odometry
        source, target = (o3d.t.geometry.RGBDImage() for _ in range(2))
        source.depth, target.depth = self._image(depth), self._image(self._view)
        try:
            result = odometry.rgbd_odometry_multi_scale(
                source, target, o3d.core.Tensor(self._matrix), o3d.core.Tensor(self._step), 1.0,
                self._max_m, [odometry.OdometryConvergenceCriteria(n) for n in _ITERATIONS],
                odometry.Method.PointToPlane, odometry.OdometryLossParams(*_LOSS_M),
            )  # fmt: skip
        except RuntimeError:  # Too few pairs of points to solve for.
            return self._step, 0.0
        step = result.transformation.numpy().copy()
        turn_rad = np.linalg.norm(cv2.Rodrigues(step[:3, :3])[0])
        if not (np.linalg.norm(step[:3, 3]) < _LARGEST_STEP_M and turn_rad < _LARGEST_TURN_RAD):
            return step, 0.0
        return step, self._fit(depth, step)

    def _fit(self, depth: np.ndarray, step: np.ndarray) -> float:
        """Of the points that land where the model has a surface, the share that lie on it."""
        rows, columns = np.nonzero(depth[::4, ::4])
        rays = np.linalg.solve(self._matrix, [4 * columns, 4 * rows, np.ones(len(rows))])
        moved = step[:3, :3] @ (rays * depth[4 * rows, 4 * columns]) + step[:3, 3:]
        u, v, _ = np.rint(self._matrix @ (moved / np.maximum(moved[2], 1e-3))).astype(int)
        inside = (u >= 0) & (u < depth.shape[1]) & (v >= 0) & (v < depth.shape[0])
        model, z = self._view[v[inside], u[inside]], moved[2, inside]
        near = np.abs(model - z) < _ON_MODEL_VOXELS * self._voxel_m + _ON_MODEL_SHARE * z
        return float(near.sum() / max(np.count_nonzero(model), len(rows) / 4, 1))

    def _integrate(self, depth: np.ndarray) -> None:
        tensor, image = self._o3d.core.Tensor, self._image(depth)
        limits = {"depth_scale": 1.0, "depth_max": self._max_m}
        limits["trunc_voxel_multiplier"] = _TRUNCATION_VOXELS
        to_camera, matrix = np.linalg.inv(self._pose), tensor(self._matrix)
        blocks = self._grid.compute_unique_block_coordinates(
            image, matrix, tensor(to_camera), **limits
        )
        # Open3D rounds down where it should round: to a pixel as it integrates, and to a voxel as
        # it casts rays. Left so, each frame is tracked against a shifted model, and poses drift.
        half_pixel = np.array([[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]])
        half_voxel = np.eye(4)
        half_voxel[:3, 3] = -self._voxel_m / 2
        shifted = tensor(self._matrix + half_pixel)
        self._grid.integrate(blocks, image, shifted, tensor(to_camera), **limits)
        self._frames += 1
        cast = self._grid.ray_cast(
            blocks, matrix, tensor(to_camera @ half_voxel), *depth.shape[::-1], ["depth"],
            depth_min=_NEAREST_M, weight_threshold=min(self._frames, _LEAST_VIEWS) - 0.5,
            range_map_down_factor=2, **limits,
        )  # fmt: skip
        self._view = np.nan_to_num(cast["depth"].numpy()[..., 0])


def _halved(depth: np.ndarray, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of each 2×2 that lies on one surface. 0 is unknown."""
    even = depth[: len(depth) // 4 * 4, : depth.shape[1] // 4 * 4]
    a, b, c, d = (even[y::2, x::2] for y in (0, 1) for x in (0, 1))
    mean = (a + b + c + d) / 4
    spread = np.maximum(np.maximum(a, b), np.maximum(c, d)) - np.minimum(
        np.minimum(a, b), np.minimum(c, d)
    )
    return np.where(spread < 0.06 * mean, mean, np.float32(0)), matrix / 2 - [[0, 0, 0.25]] * 2
