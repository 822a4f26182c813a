"""Runs on the GPU any filter that treats the two axes of an image one after the other.

The CPU's own function is applied to an identity matrix, which shows the weight of each input in
each output. So sizes, borders and coefficients are OpenCV's by construction.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamer.compute.jit import kernel
from streamer.compute.lanes import load_padded, spread, store
from streamer.compute.pixels import each_column, each_layer, each_row
from streamer.compute.processors import Array, processor_for

_MOST_TAPS_IN_ONE_PASS = 16


class _Band(NamedTuple):
    first: Array
    """(outputs,): the first input that each output takes."""
    weights: Array
    """(taps, outputs)"""


def resampled(
    function: Callable[..., np.ndarray], images: Array, down: Any, across: Any, highest: bool
) -> Array:
    """As `separable.apply`."""
    *leading, height, width = images.shape
    stack = processor_for("cuda").given(images, np.float32).reshape(-1, height, width)
    rows, columns = _band(function, height, down), _band(function, width, across)
    if len(rows.weights) * len(columns.weights) > _MOST_TAPS_IN_ONE_PASS:
        stack = _pass(stack, rows, _band(_unchanged, width, None), highest)
        rows = _band(_unchanged, stack.shape[1], None)
    out = _pass(stack, rows, columns, highest)
    return out.reshape(*leading, *out.shape[1:])


def _pass(stack: Array, rows: _Band, columns: _Band, highest: bool) -> Array:
    gpu = processor_for("cuda")
    out = gpu.empty((len(stack), len(rows.first), len(columns.first)))
    gpu.launch(_resample, out.shape, stack, *rows, *columns, highest, out)
    return out


def _unchanged(image: np.ndarray, down: None, across: None) -> np.ndarray:
    return image


@functools.cache  # With no limit, because recorded graphs go on reading these.
def _band(function: Callable[..., np.ndarray], length: int, parameter: Any) -> _Band:
    matrix = function(np.eye(length, dtype=np.float32), parameter, None)
    used = matrix != 0
    first, stop = used.argmax(axis=1), length - used[:, ::-1].argmax(axis=1)
    taps = (stop - first).max()
    first = np.minimum(first, length - taps)
    weights = np.take_along_axis(matrix, first[:, None] + np.arange(taps), axis=1)
    gpu = processor_for("cuda")
    return _Band(gpu.given(first, np.int32), gpu.given(weights.T, np.float32))


@kernel
def _resample(
    stack: np.ndarray,
    first_rows: np.ndarray,
    row_weights: np.ndarray,
    first_columns: np.ndarray,
    column_weights: np.ndarray,
    highest: bool,
    out: np.ndarray,
) -> None:
    for layer in each_layer(len(out)):
        for y in each_row(0, out.shape[1]):
            for x in each_column(out.shape[2]):
                top, left = load_padded(first_rows, (y,)), load_padded(first_columns, (x,))
                total = spread(0.0)
                for j in range(len(column_weights)):
                    across = load_padded(column_weights, (j, x))
                    for i in range(len(row_weights)):
                        weight = across * load_padded(row_weights, (i, y))
                        term = weight * load_padded(stack, (layer, top + i, left + j))
                        total = max(total, term) if highest else total + term
                store(out, (layer, y, x), total)
