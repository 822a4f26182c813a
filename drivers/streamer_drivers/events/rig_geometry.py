"""Where the simulated rig's cameras are, and what their lenses do."""

import cv2
import numpy as np

from streamer.events.alignment.calibration import Calibration, Stereo
from streamer.events.alignment.lens import Lens, Size
from streamer_drivers.events.rig_setup import Rig


def true_calibration(rig: Rig) -> Calibration:
    random = np.random.default_rng([rig.seed, 5])
    sizes = (rig.width, rig.height), (rig.frame_width, rig.frame_height)
    events = _lens(sizes[0], 1.0, -0.08, rig.distortion, random)
    frames = _lens(sizes[1], 0.93, -0.13, rig.distortion, random)
    rotation = rotation_of(random.uniform(-0.02, 0.02, 3))
    direction = np.array([1, *random.uniform(-0.03, 0.03, 2)])
    position_m = rig.baseline_m * direction / np.linalg.norm(direction)
    return Calibration(*sizes, Stereo(events, frames, rotation, -rotation @ position_m))


def rotation_of(vector: np.ndarray) -> np.ndarray:
    """The matrix that turns about the vector, by its length in radians."""
    return cv2.Rodrigues(vector)[0]


def _lens(size: Size, focal: float, k1: float, scale: float, random: np.random.Generator) -> Lens:
    """`focal` is in lengths of the longer side."""
    matrix = np.eye(3)
    matrix[0, 0] = matrix[1, 1] = focal * max(size) * random.uniform(0.97, 1.03)
    matrix[:2, 2] = np.array(size) * random.uniform(0.485, 0.515, 2) - 0.5
    radial = np.array([k1, -0.4 * k1]) * random.uniform(0.8, 1.2, 2)
    return Lens(matrix, scale * np.array([*radial, *random.uniform(-5e-4, 5e-4, 2)]))
