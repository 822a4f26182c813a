"""Dense flow between pictures, and warping by it. A flow is float32 (H, W, 2), x and y."""

import functools

import cv2
import numpy as np

_LEAST_SIDE = 32
_MOST_FINE_PIXELS = 300_000
"""Larger pictures are matched at a quarter of their size, and not at half."""


class Matcher:
    """OpenCV's dense inverse search (Kroeger and others, 2016), for one thread."""

    def __init__(self) -> None:
        self._search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        self._search.setPatchStride(4)
        self._search.setGradientDescentIterations(16)
        self._search.setVariationalRefinementIterations(3)

    def __call__(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Where each pixel of `source` lies in `target`. Both are from `for_matching`."""
        height, width = source.shape
        below, beside = (max(0, _LEAST_SIDE - side) for side in source.shape)
        a, b = (
            cv2.copyMakeBorder(each, 0, below, 0, beside, cv2.BORDER_REPLICATE)
            for each in (source, target)
        )
        self._search.setFinestScale(1 if height * width <= _MOST_FINE_PIXELS else 2)
        return np.ascontiguousarray(self._search.calc(a, b, None)[:height, :width])  # type: ignore[call-overload]


def for_matching(brightness: np.ndarray) -> np.ndarray:
    """uint8, with the shadows lifted."""
    return cv2.convertScaleAbs(np.sqrt(np.maximum(brightness, 0) + np.float32(0.02)), alpha=240)


@functools.lru_cache(maxsize=2)
def _grid(height: int, width: int) -> np.ndarray:
    return cv2.merge(list(np.indices((height, width), np.float32)[::-1]))


def warp(image: np.ndarray, flow: np.ndarray) -> np.ndarray:
    places = flow + _grid(*flow.shape[:2])
    return cv2.remap(image, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def flow_back(flow: np.ndarray, share: float) -> np.ndarray:
    """From a picture `share` of the way along `flow`, back to where that began."""
    backward = flow * np.float32(-share)
    return warp(backward, warp(backward, backward))
