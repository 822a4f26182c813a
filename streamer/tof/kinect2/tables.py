"""Per-pixel tables from a device's calibration, for the image that is not mirrored."""

from collections.abc import Mapping

import numpy as np

from streamer.tof.kinect2 import sensor
from streamer.tof.kinect2.sensor import HEIGHT, WIDTH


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
