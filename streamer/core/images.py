"""Decodes image files, whose few bytes can stand for far more pixels than any camera has."""

import contextlib
import io
from typing import BinaryIO

import numpy as np

from streamer.core.errors import UsageError
from streamer.core.limits import IMAGE_PIXELS, check_limit

_PNG = b"\x89PNG\r\n\x1a\n"


def _has_overlong_chunk(file: BinaryIO) -> bool:
    """Whether it is a PNG with a chunk that runs past its end, which OpenCV would allocate."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    if file.read(len(_PNG)) == _PNG:
        while (head := file.read(8)) and head[4:] != b"IEND":
            if file.seek(int.from_bytes(head[:4]) + 4, io.SEEK_CUR) > size:
                return True
    return False


def is_worth_decoding(file: BinaryIO) -> bool:
    """From the headers alone, which OpenCV cannot read by itself. Too many pixels raise."""
    from PIL import Image

    pixels = 0
    try:
        with contextlib.suppress(OSError, ValueError), Image.open(file) as image:
            pixels = image.width * image.height
    except Image.DecompressionBombError:
        raise UsageError(f"An image is far past the limit of {IMAGE_PIXELS:,} pixels.") from None
    check_limit(pixels, IMAGE_PIXELS, "An image of {} pixels")
    return not _has_overlong_chunk(file)


def decoded_image(data: np.ndarray, flags: int) -> np.ndarray | None:
    """As `cv2.imdecode` gives it. None if it is damaged, or no image."""
    import cv2

    if not is_worth_decoding(io.BytesIO(data.data)):
        return None
    try:
        return cv2.imdecode(data, flags)
    except cv2.error:
        return None
