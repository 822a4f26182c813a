"""Compiles a kernel to a GPU's machine code."""

import math
from typing import Any

import numpy as np
from cuda.bindings import nvjitlink
from numba import cuda
from numba.cuda import cgutils, types
from numba.cuda.extending import intrinsic

from streamer.compute.cuda.arguments import Kind, Kinds
from streamer.compute.cuda.translation import translated


def ptx_of(kernel: Any, kinds: Kinds, capability: int) -> str:
    """`capability` is 90 for compute capability 9.0."""
    signature = tuple(map(_numba_type, kinds))
    function = translated(kernel, [_making_known(kind) for kind in kinds])
    return cuda.compile_ptx(function, signature, cc=divmod(capability, 10))[0]


def cubin_of(ptx: str, capability: int) -> bytes:
    """The driver could do this, but not with the PTX of a toolkit that is newer than itself."""
    linker = nvjitlink.create(1, [f"-arch=sm_{capability}"])
    try:
        source = ptx.encode()
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, source, len(source), "kernel")
        nvjitlink.complete(linker)
        cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, cubin)
    finally:
        nvjitlink.destroy(linker)
    return bytes(cubin)


def _numba_type(kind: Kind | Kinds) -> Any:
    if not isinstance(kind, Kind):
        return types.BaseTuple.from_types([_numba_type(each) for each in kind])
    element = getattr(types, np.dtype(kind.dtype).name.replace("bool", "boolean"))
    return types.Array(element, kind.dimensions, "C") if kind.dimensions else element


def _making_known(kind: Kind | Kinds) -> Any:
    """A function that gives its argument back, with what is known of it as constants."""

    def typer(_: Any, argument: Any) -> Any:
        def lower(context: Any, builder: Any, _: Any, given: Any) -> Any:
            return _with_constants(context, builder, given[0], kind)

        return argument(argument), lower

    return intrinsic(typer)


def _with_constants(context: Any, builder: Any, value: Any, kind: Kind | Kinds) -> Any:
    numba_type = _numba_type(kind)
    if not isinstance(kind, Kind):
        items = zip(cgutils.unpack_tuple(builder, value, len(kind)), kind, strict=True)
        parts = [_with_constants(context, builder, *item) for item in items]
        return context.make_tuple(builder, numba_type, parts)
    if kind.known is None:
        return value
    if not kind.dimensions:
        return context.get_constant(numba_type, kind.known)
    whole, shape = cgutils.intp_t, kind.known
    itemsize = np.dtype(kind.dtype).itemsize
    strides = [itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    array = context.make_array(numba_type)(context, builder, value)
    array.nitems, array.itemsize = whole(math.prod(shape)), whole(itemsize)
    array.shape = cgutils.pack_array(builder, list(map(whole, shape)))
    array.strides = cgutils.pack_array(builder, list(map(whole, strides)))
    return array._getvalue()
