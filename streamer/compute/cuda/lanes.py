"""`lanes` and `pixels` for a CUDA thread, whose lanes are one number.

`translation` puts each function here in the place of its namesake. `LANES` stays 16, as kernels
also use it for the width of their margins.
"""

import numpy as np
from numba import cuda

from streamer.compute.cuda.primitives import choose, floor, read, rint, sqrt
from streamer.compute.lanes import Lanes

__all__ = [
    "bits_of",
    "complex_at",
    "each_column",
    "each_item",
    "each_layer",
    "each_row",
    "exchange_if",
    "floor",
    "from_bits",
    "increment",
    "lane_numbers",
    "load",
    "load_padded",
    "look_up",
    "mask_bits",
    "rint",
    "spread",
    "sqrt",
    "store",
    "to_float",
    "truncate",
    "where",
]

where, load_padded = choose, read


def _own(index: int, stop: int) -> range:
    return range(index, index + (index < stop))


def each_layer(count: int) -> range:
    return _own(cuda.grid(3)[2], count)


def each_row(start: int, stop: int) -> range:
    return _own(start + cuda.grid(2)[1], stop)


def each_column(width: int) -> range:
    return _own(cuda.grid(1), width)


each_item = each_column


def exchange_if(array: np.ndarray, index: int, expected: int, value: int) -> int:
    return cuda.atomic.cas(array, index, np.int32(expected), np.int32(value))


def increment(array: np.ndarray, index: int) -> None:
    cuda.atomic.add(array, index, 1)


def spread(number: float) -> Lanes:
    return choose(True, number, number)


def lane_numbers() -> Lanes:
    return np.int32(0)


def mask_bits(mask: Lanes) -> int:
    return 1 if mask else 0


def to_float(x: Lanes) -> Lanes:
    return np.float32(x)


def truncate(x: Lanes) -> Lanes:
    return np.int32(x)


def bits_of(x: Lanes) -> Lanes:
    return np.float32(x).view(np.int32)


def from_bits(bits: Lanes) -> Lanes:
    return np.int32(bits).view(np.float32)


def load(array: np.ndarray, index: tuple[int, ...]) -> Lanes:
    if index[-1] < array.shape[-1]:
        return read(array, index)
    return np.int8(0)  # The one type that both float32 and int32 can hold.


def store(array: np.ndarray, index: tuple[int, ...], value: Lanes) -> None:
    if index[-1] < array.shape[-1]:
        array[index] = value


def look_up(table: np.ndarray, index: Lanes) -> Lanes:
    return read(table, (index,))


def complex_at(response: np.ndarray, index: tuple[int, ...], x: int) -> tuple[Lanes, Lanes]:
    return read(response, (*index, 2 * x)), read(response, (*index, 2 * x + 1))


def smaller(a: Lanes, b: Lanes) -> Lanes:
    """Stands for `min`, which on lanes gives its second operand where either is NaN."""
    return choose(a < b, a, b)


def larger(a: Lanes, b: Lanes) -> Lanes:
    return choose(a > b, a, b)
