"""The simulated Kinect's colour camera."""

import cv2
import numpy as np

from streamer.tof.kinect2.registration import ideal_color
from streamer.tof.kinect2.sensor import COLOR_HEIGHT, COLOR_WIDTH
from streamer_drivers.kinect2.renderer import view
from streamer_drivers.kinect2.scenes import Scene

_SHRINK = 4
"""It is drawn this much smaller, and enlarged."""
_WAVES = np.array([[1.9, 0.8, 0.5], [0.4, 2.3, 1.1], [1.0, -0.7, 2.0]], np.float32)
_QUALITY = 85


def paint_at(places: np.ndarray) -> np.ndarray:
    """RGB from 0 to 255 for places (..., 3) in the scene."""
    return 150 + 90 * np.sin(places @ _WAVES.T)


class ColorCamera:
    def __init__(self) -> None:
        self.parameters = k = ideal_color()
        rows, columns = np.indices((COLOR_HEIGHT // _SHRINK, COLOR_WIDTH // _SHRINK)) + 0.5
        x = (k["cx"] + 0.5 - _SHRINK * columns) / k["fx"]  # The picture is mirrored.
        self._rays = np.array([x, (_SHRINK * rows - 0.5 - k["cy"]) / k["fy"]], np.float32)

    def jpeg(self, scene: Scene, pose: np.ndarray) -> np.ndarray:
        pose = pose.copy()
        pose[:3, 3] += pose[:3, 0] * self.parameters["shift_m"] / 1000
        depth, _ = view(scene, pose, self._rays)
        places = cv2.transform(cv2.merge([*(self._rays * depth), depth]), pose[:3])
        small = paint_at(places.reshape(-1, 3)).reshape(places.shape)[..., ::-1].astype(np.uint8)
        picture = cv2.resize(small, (COLOR_WIDTH, COLOR_HEIGHT))
        return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1].reshape(-1)
