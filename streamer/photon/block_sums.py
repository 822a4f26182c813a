"""Sums frames over time. Packed bits are added 512 at a time, and unpacked only as sums."""

import functools

import numpy as np

from streamer.compute.jit import given, inline, kernel
from streamer.compute.lanes import LANES, Lanes, load, load_padded, prefetch, spread, store
from streamer.compute.pixels import each_item, each_layer
from streamer.compute.processors import (
    Array,
    on_gpu,
    processor_for,
    processor_of,
)
from streamer.core.errors import UsageError, unknown
from streamer.photon.layouts import LAYOUTS, PACKED, Layout

_MOST_PLANES = 255
"""In one pass, whose sums are bytes."""
_TILE_WORDS = 1024
"""The counters for this much of a frame take 32 kB, and so stay in the first-level cache."""


def count_dtype(planes: int) -> np.dtype:
    return np.min_scalar_type(max(planes, 1))


def sum_frames(frames: Array, layout: str = PACKED, planes_per_frame: int = 1) -> Array:
    """The upright image (H, W) of how many photons each pixel counted in `frames` (T, ...).

    By default they are uint8 (T, H, W/8), as `numpy.packbits` gives. `layout` can name a camera's
    order, or "unpacked" for one number per pixel. The result has the smallest type that fits.
    A CuPy array is summed on the GPU, and gives a CuPy array.
    """
    bit_order, _, upright = _checked(frames, layout)
    dtype = count_dtype(len(frames) * planes_per_frame)
    if bit_order is None:
        if frames.size and (largest := frames.max()) > planes_per_frame:
            raise UsageError(f"A frame of {planes_per_frame} bit plane(s) cannot count {largest}.")
        return frames.sum(axis=0, dtype=dtype)
    if on_gpu(frames):
        return _sum_on_gpu(frames, layout, range(1), len(frames))[0]
    total = _sum_bits(frames[:_MOST_PLANES], bit_order).astype(dtype, copy=False)
    for start in range(_MOST_PLANES, len(frames), _MOST_PLANES):
        total += _sum_bits(frames[start : start + _MOST_PLANES], bit_order)
    return np.ascontiguousarray(upright(total))


def sum_blocks(frames: Array, layout: str, planes_per_frame: int, starts: range) -> list[Array]:
    """`sum_frames` of `starts.step` frames from each start, or of as many of them as there are.

    The first start may be negative. All the sums have the type of a whole block's.
    """
    length = starts.step
    if on_gpu(frames) and _checked(frames, layout).bit_order:
        return list(_sum_on_gpu(frames, layout, starts, length))
    dtype = count_dtype(length * planes_per_frame)
    blocks = (frames[max(start, 0) : start + length] for start in starts)
    return [sum_frames(each, layout, planes_per_frame).astype(dtype, copy=False) for each in blocks]


def _checked(frames: Array, name: str) -> Layout:
    if name not in LAYOUTS:
        raise unknown("layout", name, LAYOUTS)
    layout = LAYOUTS[name]
    if frames.ndim != 3 or layout.frame_shape not in (None, frames.shape[1:]):
        raise UsageError(f"{name} frames cannot have the shape {frames.shape}.")
    if layout.bit_order and frames.dtype != np.uint8:
        raise UsageError(f"Packed frames are uint8, not {frames.dtype}.")
    return layout


def _sum_on_gpu(frames: Array, layout: str, starts: range, length: int) -> Array:
    gpu = processor_of(frames)
    shape, places = _upright_places(layout, frames.shape[1:])
    totals = gpu.empty((len(starts), len(places)), count_dtype(length))
    flat = gpu.given(frames, np.uint8).reshape(len(frames), len(places) // 8)
    big, extent = LAYOUTS[layout].bit_order == "big", (len(starts), 1, flat.shape[1])
    gpu.launch(_count_by_thread, extent, flat, big, starts.start, length, places, totals)
    return totals.reshape(len(starts), *shape)


@functools.lru_cache(maxsize=4)
def _upright_places(layout: str, frame_shape: tuple[int, int]) -> tuple[tuple[int, ...], Array]:
    """The shape of the upright image, and where in it each stored pixel goes."""
    rows, columns = frame_shape
    order = LAYOUTS[layout].upright(np.arange(8 * rows * columns).reshape(rows, -1))
    return order.shape, processor_for("cuda").given(np.argsort(order, axis=None), np.int32)


@kernel
def _count_by_thread(
    frames: np.ndarray, big: bool, first: int, length: int, places: np.ndarray, totals: np.ndarray
) -> None:
    """A GPU has a thread for each byte of each block, and so needs none of the adders below."""
    for block in each_layer(len(totals)):
        start = first + block * length
        for byte in each_item(frames.shape[1]):
            a = b = c = d = e = f = g = h = 0
            for plane in range(max(start, 0), min(start + length, len(frames))):
                bits = load_padded(frames, (plane, byte))
                a, b, c, d = a + (bits & 1), b + (bits & 2), c + (bits & 4), d + (bits & 8)
                e, f, g, h = e + (bits & 16), f + (bits & 32), g + (bits & 64), h + (bits & 128)
            for bit, total in enumerate((a, b, c, d, e, f, g, h)):
                totals[block, places[8 * byte + (7 - bit if big else bit)]] = total >> bit


def _sum_bits(frames: np.ndarray, bit_order: str) -> np.ndarray:
    planes, rows, columns = frames.shape
    flat = np.ascontiguousarray(frames).reshape(planes, rows * columns)
    if flat.shape[1] % 4:
        flat = np.pad(flat, [(0, 0), (0, -flat.shape[1] % 4)])
    sums = np.empty(flat.shape[1], np.uint64)
    counters = np.empty((8, _TILE_WORDS + LANES), np.int32)  # Rows 4 kB apart would collide.
    words = given(flat.view(np.int32), np.int32)
    _count_bits(words, bit_order == "big", counters, counters.view(np.uint8), sums)
    return sums.view(np.uint8)[: 8 * rows * columns].reshape(rows, 8 * columns)


@inline
def _add(a: Lanes, b: Lanes, c: Lanes) -> tuple[Lanes, Lanes]:
    """A full adder on every bit: the sum and the carry."""
    return a ^ b ^ c, (a & b) | (c & (a ^ b))


@inline
def _add_four(words: np.ndarray, plane: int, x: int, ones: Lanes, twos: Lanes) -> tuple[Lanes, ...]:
    ones, first = _add(ones, load(words, (plane, x)), load(words, (plane + 1, x)))
    ones, second = _add(ones, load(words, (plane + 2, x)), load(words, (plane + 3, x)))
    twos, fours = _add(twos, first, second)
    return ones, twos, fours


@inline
def _carry(counters: np.ndarray, x: int, carry: Lanes, first: int, levels: int) -> None:
    for level in range(first, levels):
        held = load(counters, (level, x))
        store(counters, (level, x), held ^ carry)
        carry &= held


@inline
def _transposed(bits: np.uint64) -> np.uint64:
    """Swap the rows and columns of the 8×8 bits in a word."""
    for shift, mask in ((7, 0x00AA00AA00AA00AA), (14, 0x0000CCCC0000CCCC), (28, 0xF0F0F0F0)):
        swapped = (bits ^ (bits >> np.uint64(shift))) & np.uint64(mask)
        bits ^= swapped ^ (swapped << np.uint64(shift))
    return bits


@inline
def _reversed_bytes(word: np.uint64) -> np.uint64:
    result = np.uint64(0)
    for byte in range(8):
        result |= ((word >> np.uint64(8 * byte)) & np.uint64(255)) << np.uint64(56 - 8 * byte)
    return result


@kernel
def _count_bits(
    words: np.ndarray, big: bool, counters: np.ndarray, counter_bytes: np.ndarray, sums: np.ndarray
) -> None:
    """Row n of `counters` holds bit n of each pixel's count, in the place of the pixel's bit."""
    planes, length = words.shape
    levels = 3
    while planes >> levels:
        levels += 1
    for start in range(0, length, _TILE_WORDS):
        tile = min(_TILE_WORDS, length - start)
        for level in range(8):
            for x in range(0, tile, LANES):
                store(counters, (level, x), spread(0))
        for plane in range(0, planes - 7, 8):
            for x in range(0, tile, LANES):
                for ahead in range(8):
                    prefetch(words, (min(plane + 8 + ahead, planes - 1), start + x))
                ones, twos = load(counters, (0, x)), load(counters, (1, x))
                ones, twos, first = _add_four(words, plane, start + x, ones, twos)
                ones, twos, second = _add_four(words, plane + 4, start + x, ones, twos)
                fours, eights = _add(load(counters, (2, x)), first, second)
                store(counters, (0, x), ones)
                store(counters, (1, x), twos)
                store(counters, (2, x), fours)
                _carry(counters, x, eights, 3, levels)
        for plane in range(planes - planes % 8, planes):
            for x in range(0, tile, LANES):
                _carry(counters, x, load(words, (plane, start + x)), 0, levels)
        out = sums[4 * start : 4 * (start + tile)]
        for byte in range(len(out)):
            bits = np.uint64(0)
            for level in range(8):
                bits |= np.uint64(counter_bytes[level, byte]) << np.uint64(8 * level)
            bits = _transposed(bits)
            out[byte] = _reversed_bytes(bits) if big else bits
