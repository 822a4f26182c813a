"""What time-of-flight cameras produce."""

import numpy as np

from streamer.core.message import Message


class Depth(Message):
    """A depth image, upright and not mirrored."""

    depth: np.ndarray
    """float32 (H, W), metres along the optical axis, NaN where unknown."""
    confidence: np.ndarray
    """float32 (H, W), from 0 to 1."""
    ir: np.ndarray
    """float32 (H, W), the active infrared image, from 0 to 65535."""
    intrinsics: dict[str, float]
    """fx, fy, cx, cy, k1, k2, p1, p2, k3 of these images, as OpenCV defines them."""
    frame_id: str
    units: str = "m"


class DepthTruth(Message):
    """What a simulated camera was really looking at."""

    depth: np.ndarray
    """float32 (H, W), metres along the optical axis, pixel for pixel as in `Depth`."""
    pose: np.ndarray
    """float64 (4, 4), camera to first camera, in metres."""
