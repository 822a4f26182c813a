"""The decoder run backwards: depth and brightness to the bytes of a packet."""

import numpy as np

from streamer.compute.jit import given, inline, kernel
from streamer.compute.lanes import (
    LANES,
    Lanes,
    bits_of,
    load_padded,
    rint,
    sqrt,
    store,
    truncate,
    where,
)
from streamer.compute.maths import cos_turns
from streamer.tof.kinect2 import sensor, tables
from streamer.tof.kinect2.demodulation import column_of_slot, stored_row
from streamer.tof.kinect2.sensor import (
    EMITTER_OFFSET_M,
    GAINS,
    HEIGHT,
    SATURATED_CODE,
    UNAMBIGUOUS_RANGE_M,
    WIDTH,
)
from streamer.tof.lens import pixel_rays

# Assumed, not measured: a sample's variance is 9 + 0.05 × its amplitude, and it saturates here.
_READ_VARIANCE, _SHOT_VARIANCE = 9.0, 0.05
_LARGEST_SAMPLE = 16320.0
_TURNS_PER_M = tuple(cycles / UNAMBIGUOUS_RANGE_M for cycles in (10, 2, 15))
_NOISE_TABLE = 2**18


def simulated_p0(seed: int) -> np.ndarray:
    """A P0 response like a device's: smooth, but half a turn apart on neighbouring stored rows."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    parity = np.where(y < HEIGHT // 2, y, HEIGHT * 3 // 2 - 1 - y) % 2
    blocks = np.zeros((3, HEIGHT * WIDTH + 2), "<u2")
    for block in blocks:
        smooth = random.uniform(0, 2**16) + 6.0 * x + 14.0 * np.abs(y - HEIGHT / 2)
        block[1:-1] = ((smooth + 2**15 * parity + random.normal(0, 60, x.shape)) % 2**16).ravel()
    return np.frombuffer(bytes(sensor.P0_HEADER_BYTES) + blocks.tobytes(), np.uint8)


class Modulator:
    """Makes the packets that a device with this calibration would send."""

    def __init__(self, p0: np.ndarray, ir: dict[str, float], noise: float, seed: int) -> None:
        self.rays = given(pixel_rays(tables.upright_intrinsics(ir), HEIGHT, WIDTH), np.float32)
        self._offsets = given(tables.phase_offsets_rad(p0) / (2 * np.pi), np.float32)
        self._seed = seed
        # Each row takes its noise from a random place in one table, which is far quicker than
        # drawing two million numbers a frame.
        normal = np.random.default_rng(seed).standard_normal(_NOISE_TABLE + WIDTH)
        self._noise = given(noise * normal, np.float32)

    def packet(self, depth_m: np.ndarray, ir: np.ndarray, frame: int) -> np.ndarray:
        """uint8 (2984960,), from images (424, 512) that are not mirrored."""
        places = np.random.default_rng([self._seed, frame]).integers(_NOISE_TABLE, size=(HEIGHT, 9))
        words = np.empty((sensor.SUB_IMAGES, HEIGHT, sensor.ROW_BYTES // 4), "<u4")
        words[9] = 0
        images = (given(depth_m, np.float32), given(ir, np.float32))
        codes = np.empty((9, WIDTH), np.int32)
        _modulate(*images, self.rays, self._offsets, self._noise, places, codes, words)
        return words.reshape(-1).view(np.uint8)


@inline
def _range_m(z: Lanes, x: Lanes, y: Lanes) -> Lanes:
    """Half the path from the emitter, which is beside the lens, to the surface and back."""
    along = z * sqrt(1.0 + x * x + y * y)
    return 0.5 * (along + sqrt(max(along * along + 2 * EMITTER_OFFSET_M * x * z, 0.0)))


@inline
def _code(sample: Lanes) -> Lanes:
    """The nearest 11-bit code. From 128 up, a code is a float32's exponent and first seven bits."""
    size = abs(sample)
    code = where(size < 128.0, truncate(rint(size)), ((bits_of(size) + 0x8000) >> 16) - (133 << 7))
    code |= where((sample < 0.0) & (code != 0), 1024, 0)
    return where(size > _LARGEST_SAMPLE, SATURATED_CODE, code)


@inline
def _pack_row(codes: np.ndarray, words: np.ndarray) -> None:
    for quarter in range(4):
        for group in range(WIDTH // 4 // 32):
            first_word, bits = 11 * (4 * quarter + group), np.int64(0)
            for code in range(32):
                shift = 11 * code % 32
                bits |= np.int64(codes[column_of_slot(quarter, 32 * group + code)]) << shift
                if shift >= 32 - 11:
                    words[first_word + 11 * code // 32] = bits
                    bits >>= 32


@kernel
def _modulate(
    depth: np.ndarray,
    ir: np.ndarray,
    rays: np.ndarray,
    offsets: np.ndarray,
    noise: np.ndarray,
    places: np.ndarray,
    codes: np.ndarray,
    words: np.ndarray,
) -> None:
    for y in range(HEIGHT):
        for x in range(0, WIDTH, LANES):
            ray = (load_padded(rays, (0, y, x)), load_padded(rays, (1, y, x)))
            range_m = _range_m(load_padded(depth, (y, x)), ray[0], ray[1])
            for f in range(3):
                amplitude = load_padded(ir, (y, x)) * (1 / (16 * GAINS[f]))
                sigma = sqrt(_READ_VARIANCE + _SHOT_VARIANCE * amplitude)
                turns = load_padded(offsets, (f, y, x)) + range_m * _TURNS_PER_M[f]
                for step in range(3):
                    image = 3 * f + step
                    sample = amplitude * cos_turns(turns + step / 3)
                    sample += sigma * load_padded(noise, (places[y, image] + x,))
                    store(codes, (image, x), _code(sample))
        for image in range(9):
            _pack_row(codes[image], words[image, stored_row(y)])
