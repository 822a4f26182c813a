"""The part of CuPy that streamer uses, on host memory, and as strict as the real one.

Its arrays do not mix with numpy's or turn into them. A capture records the work without the Python
around it and refuses transfers, so a replay that depends on stale state gives a wrong result.
"""

import contextlib
import ctypes
import operator
import sys
import threading
from types import ModuleType, SimpleNamespace

import numpy as np

_thread = threading.local()


def queue(work):
    """Do it now, or each time that the graph which is being captured is launched."""
    if (recording := getattr(_thread, "recording", None)) is None:
        work()
    else:
        recording.append(work)


def _outside_a_capture(*_):
    assert getattr(_thread, "recording", None) is None, "the host cannot wait during a capture"


def _poison(memory):
    memory[...] = float("nan") if memory.dtype.kind == "f" else 113
    return memory


def _memory(value):
    if isinstance(value, tuple | list):
        return type(value)(map(_memory, value))
    assert not isinstance(value, np.ndarray), "a numpy array was used on the GPU"
    return value.memory if isinstance(value, ndarray) else value


def _computed(function, *arguments, out=None, **options):
    arguments = _memory(arguments)
    with np.errstate(all="ignore"):  # During a capture the inputs are not yet there.
        result = out[0] if out else ndarray(np.array(function(*arguments, **options), order="C"))
    memory = result.memory
    queue(lambda: np.copyto(memory, function(*arguments, **options)))
    return result


def _method(name):
    return lambda self, *given, **options: _computed(
        operator.methodcaller(name, *given, **options), self
    )


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    __cuda_array_interface__ = ()

    def __init__(self, memory, base=None):
        self.memory, self._base = memory, base
        self._pooled = base is None and getattr(_thread, "recording", None) is None

    def __del__(self, poison=_poison):
        if self._pooled:  # The real pool would lend it to someone else.
            poison(self.memory)

    def __getattr__(self, name):
        if name in ("shape", "dtype", "ndim", "size", "itemsize", "nbytes", "strides", "flags"):
            return getattr(self.memory, name)
        raise AttributeError(name)

    def __array__(self, *_, **__):
        raise TypeError("a GPU array was used on the host")

    def __array_ufunc__(self, function, _, *operands, **options):
        return _computed(function, *operands, **options)

    def __array_function__(self, function, _, arguments, options):
        if function is np.empty:
            return empty(*arguments, **options)
        assert function is np.may_share_memory
        return function(*_memory(arguments))

    def __len__(self):
        return len(self.memory)

    def __bool__(self):
        _outside_a_capture()
        return bool(self.memory)

    def __getitem__(self, index):
        return ndarray(self.memory[index], self)

    def __setitem__(self, index, value):
        value = _memory(value)
        queue(lambda: self.memory.__setitem__(index, value))

    def reshape(self, *shape):
        return ndarray(self.memory.reshape(*shape), self)

    def view(self, dtype):
        return ndarray(self.memory.view(dtype), self)

    def astype(self, dtype, copy=True):
        return self if dtype == self.dtype and not copy else _method("astype")(self, dtype)

    def fill(self, value):
        self[...] = value

    copy, mean, sum, min, max = map(_method, ["copy", "mean", "sum", "min", "max"])

    def set(self, array):
        _outside_a_capture()
        assert (array.shape, array.dtype) == (self.shape, self.dtype)
        self.memory[...] = array

    @property
    def data(self):
        def copy_to_host_async(target, size, stream):
            _outside_a_capture()
            ctypes.memmove(target, address, size)

        address, allocation = (
            self.memory.ctypes.data,
            self._base.data.mem if self._base is not None else self,
        )
        return SimpleNamespace(ptr=address, mem=allocation, copy_to_host_async=copy_to_host_async)


def empty(shape, dtype):
    return ndarray(_poison(np.empty(shape, dtype)))


def zeros(shape, dtype):
    return ndarray(np.zeros(shape, dtype))


def ascontiguousarray(array, dtype=None):
    array = array.astype(dtype or array.dtype, copy=False)
    return array if array.flags.c_contiguous else array.copy()


def copyto(target, source):
    target[...] = source


class _Stream(contextlib.nullcontext):
    def __init__(self, non_blocking=False):
        super().__init__()

    synchronize = wait_event = _outside_a_capture

    def begin_capture(self):
        _thread.recording = []

    def end_capture(self):
        recording, _thread.recording = _thread.recording, None
        return SimpleNamespace(launch=lambda: [work() for work in recording])


def _fft(source, target, direction):
    forward = direction < 0
    transform = np.fft.fft2 if forward else np.fft.ifft2
    _computed(transform, source, out=[target], norm="backward" if forward else "forward")


cuda = SimpleNamespace(
    Stream=_Stream,
    get_current_stream=_Stream,
    Event=lambda disable_timing: SimpleNamespace(record=_outside_a_capture, done=True),
    MemoryPool=lambda: SimpleNamespace(malloc=None),
    using_allocator=contextlib.nullcontext,
    runtime=SimpleNamespace(
        pointerGetAttributes=lambda address: SimpleNamespace(type=0), memoryTypeHost=1
    ),
    cufft=SimpleNamespace(CUFFT_FORWARD=-1, CUFFT_INVERSE=1),
)


def install():
    cupyx = ModuleType("cupyx")
    cupyx.empty_pinned = np.empty
    cupyx.get_fft_plan = lambda array, axes: SimpleNamespace(fft=_fft)
    sys.modules.update({"cupy": sys.modules[__name__], "cupy.cuda": cuda})
    sys.modules.update({"cupyx": cupyx, "cupyx.scipy.fft": cupyx})
