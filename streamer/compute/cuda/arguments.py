"""A kernel's arguments, as numba's calling convention passes them and as its compiler sees them."""

from typing import Any, NamedTuple, TypeAlias

import cupy
import numpy as np

_NULL = np.int64(0)


class Kind(NamedTuple):
    dtype: str
    """numpy's character for it."""
    dimensions: int
    """0 for a number."""
    known: Any = None
    """An array's shape or a whole number's value, if the kernel is compiled for that alone."""


Kinds: TypeAlias = tuple[Any, ...]
"""A Kind for each argument, or Kinds for one that is a tuple."""


def flatten(value: Any, flat: list[Any], specialised: bool) -> Any:
    """Append the words that pass `value` to `flat`, and return its Kind, or a tuple's Kinds."""
    if isinstance(value, tuple):
        return tuple([flatten(each, flat, specialised) for each in value])
    if isinstance(value, cupy.ndarray):
        if not value.flags.c_contiguous:
            raise ValueError("a CUDA kernel takes only contiguous arrays")
        flat += (_NULL, _NULL, np.int64(value.size), np.int64(value.itemsize), value)
        flat += map(np.int64, value.shape + value.strides)
        return Kind(value.dtype.char, value.ndim, value.shape if specialised else None)
    if isinstance(value, float | np.floating):
        flat.append(np.float32(value))
        return Kind("f", 0)
    if isinstance(value, int | np.integer | np.bool_):
        flat.append(np.bool_(value) if isinstance(value, bool | np.bool_) else np.int64(value))
        return Kind(flat[-1].dtype.char, 0, int(value) if specialised else None)
    raise TypeError(f"a CUDA kernel cannot take a {type(value).__module__}.{type(value).__name__}")
