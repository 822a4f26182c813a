"""What time-of-flight cameras produce."""

from typing import TYPE_CHECKING, Any

import numpy as np

from streamer.core.errors import UsageError
from streamer.core.images import decoded_image
from streamer.core.message import Message

Mount = dict[str, Any]
"""`parent`, a frame's name, and `pose`, 4×4 from the camera's optical frame to that."""


class DepthImage(Message):
    """Any camera's depth. Each kind has `depth`, `intrinsics`, `frame_id` and `mount`."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class Depth(DepthImage):
    """A Kinect's depth image, upright and not mirrored."""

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
    mount: Mount | None = None


class DepthPng(DepthImage):
    """Depth alone, small enough for a network."""

    png: np.ndarray
    """uint8: a 16-bit PNG file of millimetres, with 0 for unknown."""
    intrinsics: dict[str, float] | None
    frame_id: str
    units: str = "mm"
    mount: Mount | None = None

    ragged = True

    def millimetres(self) -> np.ndarray:
        import cv2

        image = decoded_image(self.png, cv2.IMREAD_UNCHANGED)
        if image is None or image.dtype != np.uint16 or image.ndim != 2:
            raise UsageError("A DepthPng does not hold a 16-bit grey PNG.")
        return image

    @property
    def depth(self) -> np.ndarray:
        """As in `Depth`."""
        millimetres = self.millimetres()
        return np.where(millimetres, millimetres * np.float32(1e-3), np.float32(np.nan))


class DepthTruth(Message):
    """What a simulated camera was really looking at."""

    depth: np.ndarray
    """float32 (H, W), metres along the optical axis, pixel for pixel as in `Depth`."""
    pose: np.ndarray
    """float64 (4, 4), camera to first camera, in metres."""


class Points(Message):
    """An organised cloud: one point for each pixel of an ideal pinhole camera."""

    xyz: np.ndarray
    """float32 (H, W, 3) in metres, NaN where unknown. x is right, y down and z ahead."""
    rgb: np.ndarray | None
    """uint8 (H, W, 3), black where the colour camera cannot see the point."""
    intrinsics: dict[str, float] | None
    """fx, fy, cx and cy. None once the points are in the mount's parent frame."""
    frame_id: str
    mount: Mount | None = None


class Pose(Message):
    pose: np.ndarray
    """float64 (4, 4), camera to first camera, in metres. While lost, the last that was known."""
    tracking: bool
    fit: float
    """The share of the frame's points that lie on the model."""
    frame_id: str


class Mesh(Message):
    """The surfaces seen so far, in the first camera's frame."""

    vertices: np.ndarray
    """float32 (N, 3), in metres."""
    triangles: np.ndarray
    """int32 (M, 3)."""
    frame_id: str

    ragged = True
