"""A lens as OpenCV models it: fx, fy, cx, cy, and the distortion k1, k2, p1, p2, k3."""

from collections.abc import Mapping

import numpy as np

from streamer.core.errors import UsageError, unknown

PINHOLE = ("fx", "fy", "cx", "cy")
DISTORTION = ("k1", "k2", "p1", "p2", "k3")

_NEWTON_STEPS = 50
_CONVERGED = 1e-9


def whole_intrinsics(given: Mapping[str, float]) -> dict[str, float]:
    """All nine, with no distortion where none is given."""
    for name in given.keys() - {*PINHOLE, *DISTORTION}:
        raise unknown("intrinsic", name, (*PINHOLE, *DISTORTION))
    if not given.keys() >= set(PINHOLE) or not min(given["fx"], given["fy"]) > 0:
        raise UsageError("Intrinsics need cx and cy, and a positive fx and fy, all in pixels.")
    return {name: float(given.get(name, 0)) for name in (*PINHOLE, *DISTORTION)}


def pixel_rays(intrinsics: Mapping[str, float], height: int, width: int) -> np.ndarray:
    """float32 (2, H, W): x/z and y/z along each pixel's ray, by Newton's method."""
    k1, k2, k3, p1, p2 = (intrinsics[name] for name in ("k1", "k2", "k3", "p1", "p2"))
    seen_x, seen_y = np.meshgrid(
        (np.arange(width) - intrinsics["cx"]) / intrinsics["fx"],
        (np.arange(height) - intrinsics["cy"]) / intrinsics["fy"],
    )
    x, y = seen_x.copy(), seen_y.copy()
    with np.errstate(all="ignore"):
        for _ in range(_NEWTON_STEPS):
            q = x * x + y * y
            radial = 1 + q * (k1 + q * (k2 + q * k3))
            slope = 2 * (k1 + q * (2 * k2 + q * 3 * k3))
            error_x = x * radial + 2 * p1 * x * y + p2 * (q + 2 * x * x) - seen_x
            error_y = y * radial + 2 * p2 * x * y + p1 * (q + 2 * y * y) - seen_y
            if max(np.abs(error_x).max(), np.abs(error_y).max()) < _CONVERGED:
                return np.stack([x, y]).astype(np.float32)
            xx = radial + slope * x * x + 2 * p1 * y + 6 * p2 * x
            yy = radial + slope * y * y + 2 * p2 * x + 6 * p1 * y
            xy = slope * x * y + 2 * p1 * x + 2 * p2 * y
            determinant = xx * yy - xy * xy
            x -= (yy * error_x - xy * error_y) / determinant
            y -= (xx * error_y - xy * error_x) / determinant
    raise UsageError(f"The lens distortion in the intrinsics cannot be undone: {dict(intrinsics)}.")
