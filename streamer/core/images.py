"""Decodes image files, whose few bytes can stand for far more pixels than any camera has."""

import contextlib
import io
from pathlib import Path

import numpy as np

from streamer.core.errors import UsageError
from streamer.core.limits import IMAGE_PIXELS, check_limit


def check_image_size(file: Path | io.BytesIO) -> None:
    """From the header alone, which OpenCV cannot read by itself."""
    from PIL import Image

    pixels = 0
    try:
        with contextlib.suppress(OSError, ValueError), Image.open(file) as image:
            pixels = image.width * image.height
    except Image.DecompressionBombError:
        raise UsageError(f"An image is far past the limit of {IMAGE_PIXELS:,} pixels.") from None
    check_limit(pixels, IMAGE_PIXELS, "An image of {} pixels")


def decoded_image(data: np.ndarray, flags: int) -> np.ndarray | None:
    """As `cv2.imdecode` gives it. None if it is damaged, or no image."""
    import cv2

    check_image_size(io.BytesIO(data.data))
    try:
        return cv2.imdecode(data, flags)
    except cv2.error:
        return None
