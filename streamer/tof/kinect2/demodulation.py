"""From a packet's bytes to a phasor for each pixel and frequency."""

import math

import numpy as np

from streamer.compute.buffers import aligned_zeros
from streamer.compute.jit import inline, kernel
from streamer.compute.lanes import LANES, Lanes, load_padded, spread, store, where
from streamer.compute.maths import magnitude
from streamer.compute.pixels import each_column, each_row
from streamer.compute.processors import (
    Array,
    on_gpu,
    processor_of,
)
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
def _code(words: np.ndarray, first_word: int, code: int) -> np.int64:
    """The 11 bits of that number, counting from a word at which a code begins."""
    word, shift = first_word + 11 * code // 32, 11 * code % 32
    bits = np.int64(words[word]) >> shift
    if shift > 32 - 11:
        bits |= np.int64(words[word + 1]) << (32 - shift)
    return bits & 2047


@inline
def _unpack_row(words: np.ndarray, values: np.ndarray, samples: np.ndarray) -> None:
    """Expand 512 codes of 11 bits. Every 11 words hold 32 of them."""
    for quarter in range(4):
        for group in range(_QUARTER // 32):
            first_word = 11 * (4 * quarter + group)
            for code in range(32):  # Unrolled by the compiler, which makes each shift a constant.
                column = column_of_slot(quarter, 32 * group + code)
                samples[column] = values[_code(words, first_word, code)]
    samples[0] = samples[WIDTH - 1] = 0


@inline
def _sample(packet: np.ndarray, values: np.ndarray, image: int, y: int, x: int) -> float:
    """One pixel's share of `_unpack_row`."""
    slot, quarter = divmod(WIDTH - 1 - x, 4)
    code = _code(packet[image, stored_row(y)], 0, quarter * _QUARTER + slot)
    return values[code if 0 < x < WIDTH - 1 else 0]


@inline
def _phasor(m0: Lanes, m1: Lanes, m2: Lanes) -> tuple[Lanes, Lanes]:
    """The sum of m_j exp(-i j 120°)."""
    return m0 - 0.5 * (m1 + m2), _SIN_120_DEGREES * (m2 - m1)


@inline
def _store_phasor(
    m0: Lanes,
    m1: Lanes,
    m2: Lanes,
    rotation: np.ndarray,
    phasors: np.ndarray,
    y: int,
    f: int,
    x: int,
) -> Lanes:
    """Returns the amplitude."""
    saturated = max(max(m0, m1), m2) == float(SATURATED_SAMPLE)
    a, b = _phasor(m0, m1, m2)
    c, d = load_padded(rotation, (y, f, 0, x)), load_padded(rotation, (y, f, 1, x))
    re, im = a * c - b * d, a * d + b * c
    size = magnitude(re, im)
    per_size = 1.0 / max(size, 1e-30)
    # Three equal samples are common in the dark. They have no direction, but only three zeros
    # mean no data, which is how libfreenect2's rounding leaves it.
    size = max(size, 1e-7 * abs(m0))
    store(phasors, (y, f, 0, LANES + x), re * per_size)
    store(phasors, (y, f, 1, LANES + x), im * per_size)
    store(phasors, (y, f, 2, LANES + x), where(saturated, 0.0, size))
    return where(saturated, MAX_IR, AMPLITUDE_PER_MAGNITUDE * size)


@inline
def _infrared(amplitudes: Lanes) -> Lanes:
    return min(_IR_PER_AMPLITUDE * amplitudes, MAX_IR)


def demodulate(
    packet: Array, values: Array, rotation: Array, phasors: Array, ir: Array, start: int, stop: int
) -> None:
    """Fill rows of `ir` (H, W) and `phasors` (H, frequency, 3, LANES + W + LANES).

    A phasor is kept as the cosine and sine of its angle, and its magnitude, which is 0 where the
    pixel saturates. `packet` is uint32 (9, H, 176).
    """
    arguments = (packet, values, rotation, phasors, ir, start, stop)
    if on_gpu(ir):
        processor_of(ir).launch(_demodulate_by_thread, ir.shape, *arguments)
    else:
        _demodulate_by_row(aligned_zeros((9, WIDTH)), *arguments)


@kernel
def _demodulate_by_row(
    samples: np.ndarray,
    packet: np.ndarray,
    values: np.ndarray,
    rotation: np.ndarray,
    phasors: np.ndarray,
    ir: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for y in range(start, stop):
        for image in range(9):
            _unpack_row(packet[image, stored_row(y)], values, samples[image])
        for x in range(0, WIDTH, LANES):
            amplitudes = spread(0.0)
            for f in range(3):
                m0 = load_padded(samples, (3 * f, x))
                m1 = load_padded(samples, (3 * f + 1, x))
                m2 = load_padded(samples, (3 * f + 2, x))
                amplitudes += _store_phasor(m0, m1, m2, rotation, phasors, y, f, x)
            store(ir, (y, x), _infrared(amplitudes))


@kernel
def _demodulate_by_thread(
    packet: np.ndarray,
    values: np.ndarray,
    rotation: np.ndarray,
    phasors: np.ndarray,
    ir: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """A GPU's threads share no row of samples, so each unpacks its own."""
    for y in each_row(start, stop):
        for x in each_column(WIDTH):
            amplitudes = spread(0.0)
            for f in range(3):
                m0 = _sample(packet, values, 3 * f, y, x)
                m1 = _sample(packet, values, 3 * f + 1, y, x)
                m2 = _sample(packet, values, 3 * f + 2, y, x)
                amplitudes += _store_phasor(m0, m1, m2, rotation, phasors, y, f, x)
            store(ir, (y, x), _infrared(amplitudes))
