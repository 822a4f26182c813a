"""Records a function's GPU work as a CUDA graph, which then costs one launch in place of dozens."""

from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from streamer.compute.cuda.launching import specialised
from streamer.compute.cuda.transfers import upload


class Replay:
    """Stands for `function`, and records it the second time that it gets the same arguments.

    Arrays count as the same if their shapes and types are. They may be on either device, and are
    copied to where the recorded work reads them. So `function` must depend on nothing else that
    changes, must not copy to or from the host after its first call, and must be harmless to call
    twice. Its result is valid until the next call.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._kinds: list[Any] | None = None
        self._inputs: list[Any] = []
        self._graph: Any = None

    def __call__(self, *arguments: Any) -> Any:
        kinds = [(each.shape, each.dtype) if _is_array(each) else each for each in arguments]
        changed = kinds != self._kinds
        if changed:
            self._kinds, self._graph = kinds, None
            self._inputs = [
                cupy.empty(each.shape, each.dtype) if _is_array(each) else each
                for each in arguments
            ]
        for argument, place in zip(arguments, self._inputs, strict=True):
            if isinstance(argument, np.ndarray):
                upload(argument, place)
            elif isinstance(argument, cupy.ndarray):
                cupy.copyto(place, argument)
        if changed:
            return self._function(*self._inputs)
        if self._graph is None:
            with specialised():
                self._record()
        self._graph.launch()
        return self._result

    def _record(self) -> None:
        self._function(*self._inputs)  # Loads the kernels, which a capture should not.
        cupy.cuda.get_current_stream().synchronize()  # The last recording's memory goes below.
        # The graph goes on using what the function allocated and dropped, so nobody else may.
        self._memory = cupy.cuda.MemoryPool()
        self._stream = cupy.cuda.Stream(non_blocking=True)
        with self._stream, cupy.cuda.using_allocator(self._memory.malloc):
            self._stream.begin_capture()
            try:
                self._result = self._function(*self._inputs)
            finally:
                graph = self._stream.end_capture()
        self._graph = graph


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | cupy.ndarray)
