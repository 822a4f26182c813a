import io

import cv2
import numpy as np
import pytest
from PIL import Image

import streamer
from streamer.core.images import decoded_image, is_worth_decoding

PICTURE = np.arange(128, dtype=np.uint8).reshape(8, 16)
PNG = cv2.imencode(".png", PICTURE)[1].tobytes()


def decoded(data):
    return decoded_image(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)


def test_a_png_chunk_of_gigabytes_never_reaches_opencv():
    after_header = 33
    assert not is_worth_decoding(io.BytesIO(PNG[:after_header] + b"\xd0\0\0\0tEXt" + PNG[-20:]))


def test_bytes_after_a_pngs_end_are_ignored():
    np.testing.assert_array_equal(decoded(PNG + b"\xff" * 20), PICTURE)


def test_too_many_pixels_are_refused_from_the_header():
    Image.new("1", (8192, 8193)).save(file := io.BytesIO(), "png")
    with pytest.raises(streamer.UsageError, match="67,117,056 pixels is past the limit"):
        decoded(file.getvalue())
