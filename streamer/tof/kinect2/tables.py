"""Per-pixel tables from a device's calibration, for the image that is not mirrored."""

from collections.abc import Mapping

import numpy as np

from streamer.core.errors import UsageError
from streamer.tof.kinect2 import sensor
from streamer.tof.kinect2.sensor import HEIGHT, WIDTH

_NEWTON_STEPS = 50
_CONVERGED = 1e-9


def phase_offsets_rad(p0: np.ndarray) -> np.ndarray:
    """float32 (3, H, W), from the device's P0 response."""
    blocks = p0.reshape(-1)[sensor.P0_HEADER_BYTES : sensor.P0_BYTES].view("<u2").reshape(3, -1)
    counts = blocks[:, 1:-1].reshape(3, HEIGHT, WIDTH)[..., ::-1]
    return counts.astype(np.float32) * np.float32(sensor.P0_RADIANS_PER_COUNT)


def upright_intrinsics(factory: Mapping[str, float]) -> dict[str, float]:
    """The intrinsics of our images, as OpenCV defines them.

    The factory's describe the mirrored image, and put pixel centres at half integers.
    """
    kept = {name: float(factory[name]) for name in sensor.TYPICAL_INTRINSICS}
    return kept | {"cx": WIDTH - kept["cx"] - 0.5, "cy": kept["cy"] - 0.5, "p2": 0.0 - kept["p2"]}


def rays(intrinsics: Mapping[str, float]) -> np.ndarray:
    """float32 (2, H, W): x/z and y/z along each pixel's ray, by Newton's method."""
    k1, k2, k3, p1, p2 = (intrinsics[name] for name in ("k1", "k2", "k3", "p1", "p2"))
    seen_x, seen_y = np.meshgrid(
        (np.arange(WIDTH) - intrinsics["cx"]) / intrinsics["fx"],
        (np.arange(HEIGHT) - intrinsics["cy"]) / intrinsics["fy"],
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
