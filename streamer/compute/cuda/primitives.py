"""What a CUDA thread cannot do in plain Python. Each function's Python twin is in the tests."""

import operator
from collections.abc import Callable
from typing import Any

from numba import cuda
from numba.cuda import cgutils, libdevice, types
from numba.cuda.extending import intrinsic

__all__ = ["device_function", "floor", "rint", "sqrt"]

device_function = cuda.jit(device=True, forceinline=True)
sqrt, floor, rint = libdevice.sqrtf, libdevice.floorf, libdevice.rintf


def _single(kind: Any) -> Any:
    return types.float32 if isinstance(kind, types.Float) else kind


def in_single_precision(function: Callable[[Any, Any], Any]) -> Any:
    """The operator as lanes have it. numba would make float64 of a float32 beside any literal."""

    def typer(typing: Any, a: Any, b: Any) -> Any:
        if function is operator.truediv or types.float32 in (_single(a), _single(b)):
            a = b = types.float32
        signature = typing.resolve_function_type(function, (a, b), {})
        return signature, lambda context, builder, _, operands: context.get_function(
            function, signature
        )(builder, operands)

    return intrinsic(typer)


@intrinsic
def choose(typing: Any, condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`, with no branch and no float64."""
    floats = types.float32 in (_single(a), _single(b))
    kind = types.float32 if floats else typing.unify_types(a, b)
    return kind(types.boolean, kind, kind), lambda _, builder, __, given: builder.select(*given)


@intrinsic
def read(_: Any, array: Any, index: Any) -> Any:
    """`array[index]` as float32 or int32, for an index that is not negative."""
    kind = types.float32 if isinstance(array.dtype, types.Float) else types.int32

    def lower(context: Any, builder: Any, _: Any, given: Any) -> Any:
        memory = context.make_array(array)(context, builder, given[0])
        place = cgutils.unpack_tuple(builder, given[1])
        pointer = cgutils.get_item_pointer(context, builder, array, memory, place)
        return context.cast(builder, builder.load(pointer), array.dtype, kind)

    return kind(array, types.UniTuple(types.intp, len(index))), lower
