"""Binary pixels, each of which shows 1 if at least one photon or dark count came in a plane."""

import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

from streamer.compute.buffers import aligned_zeros
from streamer.compute.jit import given, inline, kernel
from streamer.compute.lanes import (
    LANES,
    Lanes,
    load,
    load_padded,
    mask_bits,
    spread,
    store,
    truncate,
)
from streamer.compute.maths import exp

_LEVELS = 10
"""Bits in a probability. Dither makes finer ones right on average."""
_TABLE_WORDS = 2**17
_TILE_WORDS = 512


class BinaryPixels:
    """Draws 512 pixels at a time, from random words and the bits of their probabilities.

    The random words come from random places in one table. That is several times quicker than a
    generator, which a full-rate sensor would keep busy for 16 GB a second.
    """

    def __init__(self, dark_flux: np.ndarray, seed: int) -> None:
        self._dark_flux = given(dark_flux.reshape(-1), np.float32)
        self._random = random = np.random.default_rng(seed)
        pixels = dark_flux.size
        half = random.integers(-(2**31), 2**31, _TABLE_WORDS // 2, np.int32)
        # With its complement and a wrapped tail, each drawn bit is 1 exactly half the time.
        self._table = aligned_zeros((_TABLE_WORDS + _TILE_WORDS,), np.int32)
        self._table[:] = np.concatenate([half, ~half, half[:_TILE_WORDS]])
        self._dither = given(np.tile((random.permutation(pixels) + 0.5) / pixels, 2), np.float32)
        self._levels = aligned_zeros((_LEVELS, (-(-pixels // 512) + 3) * LANES), np.int32)

    def look_at(self, brightness: np.ndarray, flux_per_brightness: float) -> None:
        dither = self._dither[self._random.integers(len(self._dark_flux)) :]
        light = given(brightness.reshape(-1), np.float32)
        levels = (self._levels, self._levels.view(np.uint16))
        _slice_probabilities(light, flux_per_brightness, self._dark_flux, dither, *levels)

    def expose(self, planes: np.ndarray) -> None:
        """Fill `planes`, uint8 (T, H, W/8), as `numpy.packbits` would."""
        words = planes.reshape(len(planes), -1).view(np.int32)
        tiles = -(-words.shape[1] // _TILE_WORDS)
        places = self._random.integers(_TABLE_WORDS, size=(tiles, len(planes), _LEVELS))
        _draw(self._levels, self._table, places, words)


@inline
def _bits_reversed_in_bytes(words: Lanes) -> Lanes:
    for shift, mask in ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F)):
        words = ((words & mask) << shift) | ((words >> shift) & mask)
    return words


@kernel
def _slice_probabilities(
    brightness: np.ndarray,
    flux_per_brightness: float,
    dark_flux: np.ndarray,
    dither: np.ndarray,
    levels: np.ndarray,
    level_halves: np.ndarray,
) -> None:
    """Row n of `levels` gets bit n of each pixel's probability, packed like a plane."""
    for x in range(0, len(brightness), LANES):
        flux = max(load(brightness, (x,)), 0.0) * flux_per_brightness + load(dark_flux, (x,))
        scaled = (1.0 - exp(-flux)) * 2**_LEVELS + load(dither, (x,))
        probability = min(truncate(scaled), 2**_LEVELS - 1)
        for level in range(_LEVELS):
            level_halves[level, np.uint64(x // LANES)] = mask_bits(probability & (1 << level) != 0)
    for level in range(_LEVELS):
        for x in range(0, levels.shape[1], LANES):
            store(levels, (level, x), _bits_reversed_in_bytes(load(levels, (level, x))))


@inline
def _toss(fired: Lanes, bit: Lanes, table: np.ndarray, place: int, x: int) -> Lanes:
    # Whole vectors load quickest, so the last bits of a place turn the words.
    coin, turn = load_padded(table, ((place & -LANES) + x,)), 1 + (place & (LANES - 1))
    coin = (coin << turn) | (coin >> (32 - turn))
    return (fired & coin) | (bit & (fired | coin))


@kernel
def _draw(levels: np.ndarray, table: np.ndarray, places: np.ndarray, words: np.ndarray) -> None:
    """From the lowest bit up, OR with a fair coin where it is 1, and AND where it is 0."""
    for tile in range(len(places)):
        start = tile * _TILE_WORDS
        for plane in range(len(words)):
            own = to_fixed_tuple(places[tile, plane], _LEVELS)  # Which stays in registers.
            for x in range(0, min(_TILE_WORDS, words.shape[1] - start), LANES):
                fired = spread(0)
                for level in range(_LEVELS):
                    bit = load_padded(levels, (level, start + x))
                    fired = _toss(fired, bit, table, own[level], x)
                store(words, (plane, start + x), fired)
