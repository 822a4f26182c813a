"""Numbers to colours. Pictures are uint8, grey (H, W) or BGR (H, W, 3), as OpenCV has them."""

import functools
import math

import cv2
import numpy as np

_SAMPLES = 4000
_UNKNOWN = (24, 24, 24)
_TRACKING = 0.03
"""How far a range moves toward each new picture's, so that video does not flicker."""


class Range:
    """Follows the usual values of a stream of images."""

    def __init__(self) -> None:
        self._ends: np.ndarray | None = None

    def __call__(self, image: np.ndarray) -> tuple[float, float]:
        step = max(1, round(math.sqrt(image.size / _SAMPLES)))
        sample = image[::step, ::step].astype(np.float32)
        if (sample := sample[np.isfinite(sample)]).size:
            ends = np.quantile(sample, [0.005, 0.995]).astype(float)
            ends[1] = ends[1] if ends[1] > ends[0] else sample.max()
            known = ends if self._ends is None else self._ends
            # A scene that is quite unlike the last is shown at once.
            far = not 0.25 * np.ptp(known) <= np.ptp(ends) <= 4 * np.ptp(known)
            self._ends = ends if far else known + _TRACKING * (ends - known)
        low, high = (0.0, 1.0) if self._ends is None else self._ends.tolist()
        return low, high if high > low else low + 1


def levels(image: np.ndarray, low: float, high: float, gamma: float = 1.0) -> np.ndarray:
    """0 to 255. NaN gives 0."""
    share = cv2.patchNaNs((image.astype(np.float32) - low) * np.float32(1 / (high - low)), 0)
    share.clip(0, 1, out=share)
    return cv2.convertScaleAbs(share if gamma == 1 else cv2.pow(share, gamma), alpha=255)


@functools.cache
def palette(name: str) -> np.ndarray:
    """(256, 1, 3)."""
    ramp = np.arange(256, dtype=np.uint8)[:, None]
    if name == "turbo":
        return cv2.applyColorMap(ramp, cv2.COLORMAP_TURBO)
    stops = {"grey": [(0, 0, 0), (255, 255, 255)], "signed": [DARKER, _UNKNOWN, BRIGHTER]}[name]
    places = np.linspace(0, 255, len(stops))
    return np.dstack([np.interp(ramp, places, each) for each in np.transpose(stops)]).astype("u1")


BRIGHTER, DARKER = (60, 170, 255), (255, 150, 50)
"""Orange and blue, which every kind of colour vision tells apart."""


def coloured(image: np.ndarray, low: float, high: float, name: str) -> np.ndarray:
    picture = cv2.applyColorMap(levels(image, low, high), palette(name))
    if image.dtype.kind == "f":
        picture[np.isnan(image)] = _UNKNOWN
    return picture


def on_wheel(angle_rad: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """Hue for the direction, from red at x toward y, and brightness for `strength`, up to 1."""
    hue = cv2.convertScaleAbs(np.nan_to_num(angle_rad) % (2 * np.pi), alpha=128 / np.pi)
    planes = [hue, np.full_like(hue, 255), levels(strength, 0, 1)]
    return cv2.cvtColor(cv2.merge(planes), cv2.COLOR_HSV2BGR_FULL)
