"""From a camera's bytes or words to taps, as its profile describes them."""

import functools

import numpy as np

from streamer.compute.jit import given, kernel
from streamer_drivers.itof.profile import Profile


def limits(profile: Profile) -> list[float]:
    """The ends of the converter's range. A flagged sample is given the upper one."""
    if profile.signed:
        return [-(2.0 ** (profile.bits - 1)), 2.0 ** (profile.bits - 1) - 1]
    return [-1.0, 2.0**profile.bits - 1]


def unpack(buffer: np.ndarray, profile: Profile, row_bytes: int | None = None) -> np.ndarray:
    """One buffer's bytes as (taps, H, W)."""
    row_bytes = row_bytes or profile.row_bytes or profile.used_row_bytes
    rows = buffer[profile.header_bytes :][: profile.height * row_bytes].reshape(-1, row_bytes)
    values = _values(profile.model_dump_json())
    samples = np.empty((profile.height, profile.width * profile.buffer_taps), values.dtype)
    if profile.packing == "12p":
        _from_three_bytes(given(rows, np.uint8), values, samples)
    else:
        _from_two_bytes(given(rows, np.uint8), int(profile.packing == "16be"), values, samples)
    return upright(samples.reshape(profile.height, profile.width, -1).transpose(2, 0, 1), profile)


def flagged(values: np.ndarray, profile: Profile) -> np.ndarray:
    """Taps that are numbers already, as a vendor's library gives them, with the codes replaced."""
    high = limits(profile)[1]
    if values.dtype.kind != "f":
        high = min(high, np.iinfo(values.dtype).max)
    coded = np.isin(values, profile.saturation_codes)
    return upright(np.where(coded, values.dtype.type(high), values), profile)


def upright(taps: np.ndarray, profile: Profile) -> np.ndarray:
    return taps[..., :: -1 if profile.upside_down else 1, :: -1 if profile.mirrored else 1]


@functools.lru_cache(maxsize=8)
def _values(described: str) -> np.ndarray:
    """What each of the 65,536 words stands for."""
    profile = Profile.model_validate_json(described)
    words = np.arange(2**16)
    codes = words >> profile.shift & (2**profile.bits - 1)
    saturated = np.isin(codes, profile.saturation_codes)
    if profile.saturation_bit is not None:
        saturated |= (words >> profile.saturation_bit & 1) == 1
    if profile.signed:
        codes -= (codes >> (profile.bits - 1)) << profile.bits
    dtype = np.int16 if profile.signed or profile.bits < 16 else np.uint16
    return given(np.where(saturated, limits(profile)[1], codes).astype(dtype), dtype)


@kernel
def _from_two_bytes(rows: np.ndarray, swapped: int, values: np.ndarray, out: np.ndarray) -> None:
    for y in range(len(out)):
        for x in range(out.shape[1]):
            low, high = rows[y, np.uint64(2 * x + swapped)], rows[y, np.uint64(2 * x + 1 - swapped)]
            out[y, x] = values[np.uint16(low | high << 8)]


@kernel
def _from_three_bytes(rows: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """MIPI's RAW12: the high bytes of two samples, then the low four bits of both."""
    for y in range(len(out)):
        for pair in range(out.shape[1] // 2):
            low = rows[y, 3 * pair + 2]
            out[y, 2 * pair] = values[np.uint16(rows[y, 3 * pair] << 4 | low & 15)]
            out[y, 2 * pair + 1] = values[np.uint16(rows[y, 3 * pair + 1] << 4 | low >> 4)]
