"""A pytest plug-in that makes `cuda` mean numba's CUDA simulator. It needs NUMBA_ENABLE_CUDASIM=1.

Kernels go through the real `translation` and `cuda.lanes`, and their arguments through the real
`launching`. Only `primitives`, the compiler and CuPy are stood in for.
"""

import functools
import math
import sys
import threading
from types import SimpleNamespace

import numpy as np
from numba import cuda

import simulated_cupy

corner = SimpleNamespace(rows=math.inf, columns=math.inf)
"""Set these to compute only the top left of an image that is too large to simulate."""
_one_at_a_time = threading.Lock()


def _choose(condition, a, b):
    chosen = a if condition else b
    if isinstance(a, float | np.floating) or isinstance(b, float | np.floating):
        return np.float32(chosen)
    return np.bool_(chosen) if isinstance(chosen, bool) else chosen


def _read(array, index):
    assert min(index) >= 0
    value = array[index]
    return value if array.dtype.kind == "f" else np.int32(value)


def _in_single_precision(function):
    def apply(a, b):
        result = function(a, b)
        return np.float32(result) if isinstance(result, float) else result

    return apply


def _device_function(function):
    """The simulator's wrapper is slow, and only those that use `cuda` need it."""
    return cuda.jit(function, device=True) if "cuda" in function.__code__.co_names else function


PRIMITIVES = SimpleNamespace(
    choose=_choose,
    read=_read,
    in_single_precision=_in_single_precision,
    device_function=_device_function,
    sqrt=np.sqrt,
    floor=np.floor,
    rint=np.rint,
)


def unflattened(kind, flat):
    """Takes an argument from the iterator `flat`, as a compiled kernel would."""
    if not hasattr(kind, "dtype"):
        return tuple(unflattened(each, flat) for each in kind)
    if not kind.dimensions:
        value = next(flat)
        return int(value) if kind.dtype == "l" else value
    _, _, size, itemsize, array, *layout = (next(flat) for _ in range(5 + 2 * kind.dimensions))
    assert [size, itemsize, *layout] == [array.size, array.itemsize, *array.shape, *array.strides]
    return array.memory


@functools.cache
def _loaded(kernel, kinds):
    from streamer.compute.cuda.translation import translated

    function = translated(kernel)

    def launch(grid, block, flat):
        arguments = unflattened(kinds, iter(flat))
        columns, rows, layers = np.multiply(grid, block).tolist()
        # In blocks of one, as the simulator's device functions are not safe in several threads.
        threads = (min(columns, corner.columns), min(rows, corner.rows), layers)

        @cuda.jit
        def thread():
            with np.errstate(all="ignore"):
                function(*arguments)

        def simulate():
            with _one_at_a_time:
                thread[threads, 1]()

        simulated_cupy.queue(simulate)

    return launch


def pytest_configure():
    simulated_cupy.install()
    sys.modules["streamer.compute.cuda.primitives"] = PRIMITIVES
    from streamer.compute.cuda import launching
    from streamer.core import devices

    devices._obstacle_to_cuda = lambda: None
    launching.loaded = _loaded
