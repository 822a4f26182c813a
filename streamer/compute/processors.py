"""Memory and kernel launches behind one interface, so that an algorithm serves both devices."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from streamer.compute import bands, buffers

Array: TypeAlias = Any
"""A numpy array, or a CuPy array on the GPU."""


class Processor:
    """The CPU. `Gpu` overrides each method."""

    is_gpu = False

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
        return buffers.aligned_zeros(shape, dtype)

    def empty(
        self,
        shape: tuple[int, ...],
        dtype: DTypeLike = np.float32,
        pool: buffers.BufferPool | None = None,
    ) -> Array:
        """`pool` serves the CPU. The GPU's memory is always pooled."""
        return (pool or np).empty(shape, dtype)

    def given(self, array: Any, dtype: DTypeLike) -> Array:
        """A kernel's input: here, contiguous and of `dtype`. It is copied only if need be."""
        from streamer.compute.jit import given

        return given(array, dtype)

    def constant(self, values: tuple[Any, ...], dtype: type) -> Array:
        """A small table, made once and kept."""
        return _constant(self, values, dtype)

    def put(self, array: Array) -> Array:
        """The array, on this device."""
        return to_host(array)

    def get(self, arrays: Sequence[Array]) -> list[np.ndarray]:
        """Arrays of this device, on the host, once all the work on them is done."""
        return list(arrays)

    def in_bands(
        self, work: Callable[[int, int], object], rows: int, bands_per_thread: int = 1
    ) -> None:
        """As `bands.in_bands`. A GPU takes all the rows as one band."""
        bands.in_bands(work, rows, bands_per_thread)

    def launch(self, kernel: Any, extent: tuple[int, ...], *arguments: Any) -> None:
        """Call a kernel whose loops, those of `pixels`, cover ([[layers,] rows,] columns)."""
        kernel(*arguments)

    def over_rows(self, kernel: Any, shape: tuple[int, ...], *arguments: Any) -> None:
        """Launch on all of an image a kernel whose last arguments are `start` and `stop`."""
        self.in_bands(functools.partial(self.launch, kernel, shape, *arguments), shape[0])

    def replayed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, made cheap to call again with arguments of the same kind. See `Replay`."""
        return function

    def kept(self, array: Array) -> Array:
        """A result of a replayed function, made to outlast its next call."""
        return array


CPU = Processor()


@functools.cache
def processor_for(device: Literal["cpu", "cuda"]) -> Processor:
    if device == "cpu":
        return CPU
    from streamer.compute.cuda.gpu import Gpu

    return Gpu()


def on_gpu(array: Array) -> bool:
    return hasattr(type(array), "__cuda_array_interface__")


def processor_of(array: Array) -> Processor:
    return processor_for("cuda" if on_gpu(array) else "cpu")


def to_host(array: Array) -> np.ndarray:
    return processor_of(array).get([array])[0]


def beside(given: Array, results: Sequence[Array]) -> list[Array]:
    """The results of a replayed function, for a caller: on the device that `given` came from."""
    processor = processor_of(results[0])
    return list(map(processor.kept, results)) if on_gpu(given) else processor.get(results)


@functools.cache
def _constant(processor: Processor, values: tuple[Any, ...], dtype: type) -> Array:
    return processor.given(np.array(values), dtype)
