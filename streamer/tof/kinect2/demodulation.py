"""From a packet's bytes to a phasor for each pixel and frequency."""

import math

import numpy as np

from streamer.compute.jit import inline, kernel
from streamer.compute.lanes import LANES, Lanes, load_padded, spread, store, where
from streamer.compute.maths import magnitude
from streamer.tof.kinect2.sensor import GAINS, HEIGHT, MAX_IR, SATURATED_SAMPLE, WIDTH

AMPLITUDE_PER_MAGNITUDE = 0.6666667
_SIN_120_DEGREES = math.sqrt(3) / 2
_IR_PER_AMPLITUDE = 16 / 3
_QUARTER = WIDTH // 4


def rotations(offsets_rad: np.ndarray) -> np.ndarray:
    """gain × exp(-i offset), as (H, frequency, real and imaginary, W)."""
    gains = np.array(GAINS, np.float32)[:, None, None]
    return np.stack([gains * np.cos(offsets_rad), -gains * np.sin(offsets_rad)]).transpose(
        2, 1, 0, 3
    )


@inline
def stored_row(y: int) -> int:
    """The top half is stored from the top down, and the bottom half from the bottom up."""
    return y if y < HEIGHT // 2 else HEIGHT * 3 // 2 - 1 - y


@inline
def column_of_slot(quarter: int, slot: int) -> int:
    """A stored row holds four interleaved quarters of the mirrored image."""
    return WIDTH - 1 - (4 * slot + quarter)


@inline
def _unpack_row(words: np.ndarray, values: np.ndarray, samples: np.ndarray) -> None:
    """Expand 512 codes of 11 bits. Every 11 words hold 32 of them."""
    for quarter in range(4):
        for group in range(_QUARTER // 32):
            first_word = 11 * (4 * quarter + group)
            for code in range(32):  # Unrolled by the compiler, which makes each shift a constant.
                word, shift = first_word + 11 * code // 32, 11 * code % 32
                bits = np.int64(words[word]) >> shift
                if shift > 32 - 11:
                    bits |= np.int64(words[word + 1]) << (32 - shift)
                samples[column_of_slot(quarter, 32 * group + code)] = values[bits & 2047]
    samples[0] = samples[WIDTH - 1] = 0


@inline
def _phasor(m0: Lanes, m1: Lanes, m2: Lanes) -> tuple[Lanes, Lanes]:
    """The sum of m_j exp(-i j 120°)."""
    return m0 - 0.5 * (m1 + m2), _SIN_120_DEGREES * (m2 - m1)


@kernel
def demodulate(
    packet: np.ndarray,
    values: np.ndarray,
    rotation: np.ndarray,
    samples: np.ndarray,
    phasors: np.ndarray,
    ir: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill rows of `ir` (H, W) and `phasors` (H, frequency, 3, LANES + W + LANES).

    A phasor is kept as the cosine and sine of its angle, and its magnitude, which is 0 where the
    pixel saturates. `packet` is uint32 (10, H, 176), and `samples` is scratch of shape (9, W).
    """
    for y in range(start, stop):
        for image in range(9):
            _unpack_row(packet[image, stored_row(y)], values, samples[image])
        for x in range(0, WIDTH, LANES):
            amplitudes = spread(0.0)
            for f in range(3):
                m0 = load_padded(samples, (3 * f, x))
                m1 = load_padded(samples, (3 * f + 1, x))
                m2 = load_padded(samples, (3 * f + 2, x))
                saturated = max(max(m0, m1), m2) == float(SATURATED_SAMPLE)
                a, b = _phasor(m0, m1, m2)
                c, d = load_padded(rotation, (y, f, 0, x)), load_padded(rotation, (y, f, 1, x))
                re, im = a * c - b * d, a * d + b * c
                size = magnitude(re, im)
                per_size = 1.0 / max(size, 1e-30)
                # Three equal samples are common in the dark. They have no direction, but only
                # three zeros mean no data, which is how libfreenect2's rounding leaves it.
                size = max(size, 1e-7 * abs(m0))
                store(phasors, (y, f, 0, LANES + x), re * per_size)
                store(phasors, (y, f, 1, LANES + x), im * per_size)
                store(phasors, (y, f, 2, LANES + x), where(saturated, 0.0, size))
                amplitudes += where(saturated, MAX_IR, AMPLITUDE_PER_MAGNITUDE * size)
            store(ir, (y, x), min(_IR_PER_AMPLITUDE * amplitudes, MAX_IR))
