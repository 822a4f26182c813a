"""How a kernel that runs on either device goes over an image.

On the CPU these are plain loops. On a GPU each thread takes one turn of every one, so such a kernel
must not read what it wrote for another pixel, and its launch must give the loops' full extent.
"""

import numpy as np

from streamer.compute.jit import inline
from streamer.compute.lanes import LANES, Lanes, load, unzip


@inline
def each_layer(count: int) -> range:
    return range(count)


@inline
def each_row(start: int, stop: int) -> range:
    return range(start, stop)


@inline
def each_column(width: int) -> range:
    """The columns at which lanes begin."""
    return range(0, width, LANES)


@inline
def each_item(count: int) -> range:
    """In place of `each_column`, for a kernel that works on numbers and not on lanes."""
    return range(count)


@inline
def exchange_if(array: np.ndarray, index: int, expected: int, value: int) -> int:
    """Write `value` if `expected` is there, and give what was there. Atomic on a GPU."""
    found = array[index]
    if found == expected:
        array[index] = value
    return found


@inline
def increment(array: np.ndarray, index: int) -> None:
    """Atomic on a GPU."""
    array[index] += 1


@inline
def complex_at(response: np.ndarray, index: tuple[int, ...], x: int) -> tuple[Lanes, Lanes]:
    """Lanes of numbers from `response[*index]`, a row of real and imaginary parts in turn."""
    return unzip(load(response, (*index, 2 * x)), load(response, (*index, 2 * x + LANES)))
