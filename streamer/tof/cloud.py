"""From depth to an organised point cloud."""

import math
from functools import partial

import cv2
import numpy as np

from streamer.compute.bands import in_bands
from streamer.compute.buffers import BufferPool
from streamer.compute.jit import given, inline, kernel
from streamer.compute.lanes import LANES, Lanes, load, store, where
from streamer.tof.lens import DISTORTION, PINHOLE, whole_intrinsics

GRAZING_DEGREES = 4.0
_NOISE_M = 0.015


class CloudMaker:
    """For one lens and image size."""

    def __init__(self, intrinsics: dict[str, float], height: int, width: int) -> None:
        lens = whole_intrinsics(intrinsics)
        self.pinhole = {name: lens[name] for name in PINHOLE}
        fx, fy, cx, cy = self.pinhole.values()
        matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        distortion = np.array([lens[name] for name in DISTORTION])
        places = cv2.initUndistortRectifyMap(
            matrix, distortion, np.eye(3), matrix, (width, height), cv2.CV_32FC2
        )[0]
        # The nearest pixel, since a blend across an edge is a point in mid-air.
        self._sources = np.rint(places).clip(-1, 2**15 - 1).astype(np.int16)
        self._x = given((np.arange(width) - cx) / fx, np.float32)
        self._y = given((np.arange(height) - cy) / fy, np.float32)
        self._kept, self._pool = np.empty((height, width), np.float32), BufferPool()

    def points(self, depth: np.ndarray, grazing_degrees: float = GRAZING_DEGREES) -> np.ndarray:
        """float32 (H, W, 3) in metres, NaN where unknown.

        A pixel that sees two surfaces gives a point between them. It is removed if the way to
        both of two opposite neighbours lies within `grazing_degrees` of its ray. 0 keeps all.
        """
        depth = given(depth, np.float32)
        if grazing_degrees:
            padded = cv2.copyMakeBorder(depth, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
            step = 1 / (self.pinhole["fx"] * math.tan(math.radians(grazing_degrees)))
            in_bands(partial(_without_flying, padded, step, self._kept), len(depth))
            depth = self._kept
        nowhere = {"borderMode": cv2.BORDER_CONSTANT, "borderValue": math.nan}
        z = cv2.remap(depth, self._sources, None, cv2.INTER_NEAREST, **nowhere)  # type: ignore[call-overload]
        xyz = self._pool.empty((*z.shape, 3))
        _unproject(z, self._x, self._y, xyz)
        return xyz


@inline
def _apart(padded: np.ndarray, y: int, x: int, dy: int, dx: int, z: Lanes, most: Lanes) -> Lanes:
    """Far from both neighbours, or from one while the other is unknown."""
    a = abs(load(padded, (y + 1 + dy, x + 1 + dx)) - z)
    b = abs(load(padded, (y + 1 - dy, x + 1 - dx)) - z)
    return ~(a <= most) & ~(b <= most) & ((a == a) | (b == b))


@kernel
def _without_flying(
    padded: np.ndarray, step: float, out: np.ndarray, start: int, stop: int
) -> None:
    for y in range(start, stop):
        for x in range(0, out.shape[1], LANES):
            z = load(padded, (y + 1, x + 1))
            most = z * step + _NOISE_M
            flying = _apart(padded, y, x, 0, 1, z, most) | _apart(padded, y, x, 1, 0, z, most)
            store(out, (y, x), where(flying, math.nan, z))


@kernel
def _unproject(z: np.ndarray, across: np.ndarray, down: np.ndarray, xyz: np.ndarray) -> None:
    for y in range(len(down)):
        for x in range(len(across)):
            xyz[y, x, 0], xyz[y, x, 1], xyz[y, x, 2] = (
                z[y, x] * across[x],
                z[y, x] * down[y],
                z[y, x],
            )
