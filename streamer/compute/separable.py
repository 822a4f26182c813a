"""OpenCV's separable filters, on float32 images (H, W) or stacks of them, on either device."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from streamer.compute.processors import Array, on_gpu


def apply(
    function: Callable[..., np.ndarray],
    images: Array,
    down: Any,
    across: Any,
    highest: bool = False,
) -> Array:
    """`function(image, down, across)` of each image, where those are each axis's parameters.

    With `across=None` the function must filter each column alone. It is linear, or with `highest`
    it takes maxima of values that are not negative.
    """
    if on_gpu(images):
        from streamer.compute.cuda.resampling import resampled

        return resampled(function, images, down, across, highest)
    if images.ndim == 2:
        return function(images, down, across)
    return np.stack([function(image, down, across) for image in images])


def blurred(images: Array, sigma: float) -> Array:
    return apply(_gaussian, images, sigma, sigma)


def _gaussian(image: np.ndarray, sigma: float, across: float | None) -> np.ndarray:
    return cv2.GaussianBlur(image, (0 if across else 1, 0), sigma)


def box_mean(images: Array, side: int) -> Array:
    return apply(_box, images, side, side)


def _box(image: np.ndarray, down: int, across: int | None) -> np.ndarray:
    return cv2.blur(image, (across or 1, down))


def binned(images: Array, factor: int) -> Array:
    """The mean of each square of pixels. An odd row or column at the end is repeated."""
    return images if factor == 1 else apply(_bins, images, factor, factor)


def _bins(image: np.ndarray, down: int, across: int | None) -> np.ndarray:
    across = across or 1
    bottom, right = -image.shape[0] % down, -image.shape[1] % across
    if bottom or right:
        image = cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
    return _area(image, image.shape[0] // down, image.shape[1] // across)


def shrunk(images: Array, shape: tuple[int, int]) -> Array:
    """The mean over the area of each new pixel."""
    return apply(_area, images, *shape)


def _area(image: np.ndarray, height: int, width: int | None) -> np.ndarray:
    return cv2.resize(image, (width or image.shape[1], height), interpolation=cv2.INTER_AREA)


def enlarged(images: Array, factor: int, shape: tuple[int, ...]) -> Array:
    """Binned images, interpolated back to the `shape` that they had."""
    return images if factor == 1 else apply(_linear, images, (factor, shape[0]), (factor, shape[1]))


def _linear(image: np.ndarray, down: tuple[int, int], across: tuple[int, int] | None) -> np.ndarray:
    (fy, height), (fx, width) = down, across or (1, image.shape[1])
    return np.ascontiguousarray(cv2.resize(image, None, fx=fx, fy=fy)[:height, :width])


def highest_nearby(images: Array, reach: int) -> Array:
    """The highest of every other pixel within twice `reach`, for values that are not negative."""
    return apply(_dilated, images, reach, reach, highest=True)


def _dilated(image: np.ndarray, down: int, across: int | None) -> np.ndarray:
    sparse = np.ascontiguousarray(image[::2, :: 2 if across else 1])
    highest = cv2.dilate(sparse, np.ones((2 * down + 1, 2 * (across or 0) + 1), np.uint8))
    return cv2.resize(highest, image.shape[::-1], interpolation=cv2.INTER_NEAREST)
