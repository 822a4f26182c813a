"""Casts a ray through each pixel, to find its depth and how much light comes back."""

import math

import numpy as np

from streamer.compute.jit import given, inline, kernel
from streamer.compute.lanes import LANES, Lanes, load, spread, sqrt, store, where
from streamer.compute.maths import cos_turns
from streamer_drivers.kinect2.scenes import Scene

# Third-party figures for one device: white at 1 m, and the angle at which the light has halved.
_WHITE_AT_1_M = 26_000.0
_HALF_LIGHT_TAN_SQUARED = math.tan(math.radians(31)) ** 2

Vector = tuple[Lanes, Lanes, Lanes]
Hit = tuple[Lanes, Lanes]
"""The depth, and the albedo times the dot product of the normal with the unnormalised ray."""


def view(scene: Scene, pose: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Depth along the axis and infrared, float32 (H, W), for `rays` (2, H, W) from `pose`."""
    boxes, spheres = scene.boxes.copy(), scene.spheres.copy()
    boxes[:, :6] -= np.tile(pose[:3, 3], 2)
    spheres[:, :3] -= pose[:3, 3]
    depth, ir = np.empty(rays.shape[1:], np.float32), np.empty(rays.shape[1:], np.float32)
    _render(given(rays, np.float32), pose.astype(np.float32), boxes, spheres, depth, ir)
    return depth, ir


@inline
def _slab(low: float, high: float, inverse: Lanes) -> tuple[Lanes, Lanes]:
    a, b = low * inverse, high * inverse
    return min(a, b), max(a, b)


@inline
def _box(box: np.ndarray, ray: Vector, inverse: Vector, inside: bool, nearest: Hit) -> Hit:
    enter_x, leave_x = _slab(box[0], box[3], inverse[0])
    enter_y, leave_y = _slab(box[1], box[4], inverse[1])
    enter_z, leave_z = _slab(box[2], box[5], inverse[2])
    enter, leave = max(max(enter_x, enter_y), enter_z), min(min(leave_x, leave_y), leave_z)
    z, at_x, at_y = (leave, leave_x, leave_y) if inside else (enter, enter_x, enter_y)
    facing = abs(where(z == at_x, ray[0], where(z == at_y, ray[1], ray[2])))
    hits = (enter <= leave) & (z > 0.0) & (z < nearest[0])
    return where(hits, z, nearest[0]), where(hits, box[6] * facing, nearest[1])


@inline
def _sphere(sphere: np.ndarray, ray: Vector, length_squared: Lanes, nearest: Hit) -> Hit:
    x, y, z, radius = sphere[0], sphere[1], sphere[2], sphere[3]
    along = ray[0] * x + ray[1] * y + ray[2] * z
    discriminant = along * along - length_squared * (x * x + y * y + z * z - radius * radius)
    root = sqrt(max(discriminant, 0.0))
    depth = (along - root) / length_squared
    hits = (discriminant > 0.0) & (depth > 0.0) & (depth < nearest[0])
    return where(hits, depth, nearest[0]), where(hits, sphere[4] / radius * root, nearest[1])


@inline
def _turned(rotation: np.ndarray, axis: int, x: Lanes, y: Lanes) -> Lanes:
    return rotation[axis, 0] * x + rotation[axis, 1] * y + rotation[axis, 2]


@kernel
def _render(
    rays: np.ndarray,
    pose: np.ndarray,
    boxes: np.ndarray,
    spheres: np.ndarray,
    depth: np.ndarray,
    ir: np.ndarray,
) -> None:
    """Fill `depth` and `ir` (H, W). The shapes are given relative to the camera's position."""
    for row in range(depth.shape[0]):
        for column in range(0, depth.shape[1], LANES):
            x, y = load(rays, (0, row, column)), load(rays, (1, row, column))
            ray = (_turned(pose, 0, x, y), _turned(pose, 1, x, y), _turned(pose, 2, x, y))
            inverse = (1.0 / ray[0], 1.0 / ray[1], 1.0 / ray[2])
            off_axis = x * x + y * y
            hit = _box(boxes[0], ray, inverse, True, (spread(math.inf), spread(0.0)))
            for index in range(1, len(boxes)):
                hit = _box(boxes[index], ray, inverse, False, hit)
            for index in range(len(spheres)):
                hit = _sphere(spheres[index], ray, 1.0 + off_axis, hit)
            z, reflected = hit
            place = (ray[0] + 0.7 * ray[1] + 0.4 * ray[2]) * z
            pattern = 0.85 + 0.15 * cos_turns(
                2 * (place + pose[0, 3] + 0.7 * pose[1, 3] + 0.4 * pose[2, 3])
            )
            light = _WHITE_AT_1_M / (1.0 + off_axis * (1 / _HALF_LIGHT_TAN_SQUARED))
            falloff = z * z * (1.0 + off_axis) * sqrt(1.0 + off_axis)
            store(depth, (row, column), z)
            store(ir, (row, column), light * pattern * reflected / falloff)
