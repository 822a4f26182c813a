"""The real libfreenect2, for the tests that run wherever it is found."""

import pytest

from streamer import UsageError
from streamer_drivers.kinect2.freenect2 import Library


def real_library():
    try:
        return Library()
    except UsageError:
        pytest.skip("libfreenect2 is not installed, and LIBFREENECT2 does not name it")
