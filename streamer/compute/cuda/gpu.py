"""The GPU as a `Processor`."""

from collections.abc import Callable, Sequence
from typing import Any

import cupy
import numpy as np
from numpy.typing import DTypeLike

from streamer.compute.buffers import BufferPool
from streamer.compute.cuda import launching, transfers
from streamer.compute.cuda.replay import Replay
from streamer.compute.processors import Array, Processor


class Gpu(Processor):
    is_gpu = True

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
        return cupy.zeros(shape, dtype)

    def empty(
        self, shape: tuple[int, ...], dtype: DTypeLike = np.float32, pool: BufferPool | None = None
    ) -> Array:
        return cupy.empty(shape, dtype)

    def given(self, array: Any, dtype: DTypeLike) -> Array:
        if isinstance(array, cupy.ndarray):
            return cupy.ascontiguousarray(array, dtype)
        return self.put(np.asarray(array, dtype))

    def put(self, array: Array) -> Array:
        if isinstance(array, cupy.ndarray):
            return array
        array = np.asarray(array, array.dtype.newbyteorder("="))
        out = cupy.empty(array.shape, array.dtype)
        transfers.upload(array, out)
        return out

    def get(self, arrays: Sequence[Array]) -> list[np.ndarray]:
        return transfers.download(arrays)

    def in_bands(
        self, work: Callable[[int, int], object], rows: int, bands_per_thread: int = 1
    ) -> None:
        work(0, rows)

    def launch(self, kernel: Any, extent: tuple[int, ...], *arguments: Any) -> None:
        launching.launch(kernel, extent, arguments)

    def replayed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return Replay(function)

    def kept(self, array: Array) -> Array:
        return array.copy()
