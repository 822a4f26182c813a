"""Facts about the Kinect v2, from libfreenect2 v0.2.1."""

import numpy as np

HEIGHT, WIDTH = 424, 512
FRAME_RATE_HZ = 30

# A packet holds ten sub-images of 11-bit codes: three phase steps at each frequency, and a spare.
SUB_IMAGES = 10
ROW_BYTES = WIDTH * 11 // 8
PACKET_BYTES = SUB_IMAGES * HEIGHT * ROW_BYTES

FREQUENCIES_HZ = (80e6, 16e6, 120e6)
GAINS = (1.322581, 1.0, 1.612903)
SATURATED_CODE = 1024
SATURATED_SAMPLE = 32767
MAX_IR = 65535.0

# libfreenect2 takes the speed of light as 3e8 m/s, and the factory calibration is used with that.
UNAMBIGUOUS_RANGE_M = 18.75
METRES_PER_FUSED_TURN = UNAMBIGUOUS_RANGE_M / 9
EMITTER_OFFSET_M = 0.045

P0_HEADER_BYTES = 32
P0_BLOCK_BYTES = 2 * (HEIGHT * WIDTH + 2)
P0_BYTES = P0_HEADER_BYTES + 3 * P0_BLOCK_BYTES
P0_RADIANS_PER_COUNT = -0.000031 * np.pi

TYPICAL_INTRINSICS = {
    "fx": 365.565308,
    "fy": 365.565308,
    "cx": 255.550201,
    "cy": 204.993805,
    "k1": 0.089965,
    "k2": -0.265506,
    "k3": 0.090111,
    "p1": 0.0,
    "p2": 0.0,
}
"""The factory values of the device with which the KDE paper's logs were made."""


def sample_values() -> np.ndarray:
    """The sample that each 11-bit code stands for: a sign, a 3-bit exponent and 7 more bits."""
    code = np.arange(2048)
    exponent, rest = (code >> 7) & 7, code & 127
    size = np.where(exponent == 0, rest, (128 + rest) << np.maximum(exponent - 1, 0))
    values = np.where(code >> 10, -size, size).astype(np.float32)
    values[SATURATED_CODE] = SATURATED_SAMPLE
    return values


COLOR_HEIGHT, COLOR_WIDTH = 1080, 1920
