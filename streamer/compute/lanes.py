"""Sixteen float32, int32 or bool values that a kernel treats as one.

Operators work on lanes as on numbers, and a number beside lanes is spread over them. They compile
to LLVM's portable vectors: one AVX-512 register, two of AVX2 or four of NEON. That a loop is
vectorised then does not depend on the optimiser, sums stay in registers, and a kernel can
skip work when no lane needs it. `>>` shifts in zeros.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 16
Lanes: TypeAlias = Any
"""For annotations, which only document: numba infers the types in a kernel."""

Builder: TypeAlias = ir.IRBuilder
_I32 = ir.IntType(32)


class _Lanes(types.Type):
    def __init__(self, element: Any, llvm_element: ir.Type) -> None:
        super().__init__(f"lanes({element})")
        self.element = element
        self.llvm = ir.VectorType(llvm_element, LANES)


@extending.register_model(_Lanes)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, lanes.llvm)


FLOATS = _Lanes(types.float32, ir.FloatType())
INTEGERS = _Lanes(types.int32, _I32)
MASK = _Lanes(types.boolean, ir.IntType(1))
_WIDE = _Lanes(types.int64, ir.IntType(64))


def _common(*operands: Any) -> _Lanes | None:
    """The type that the operands are converted to, if they are lanes and numbers that can mix."""
    if not all(isinstance(each, _Lanes | types.Number | types.Boolean) for each in operands):
        return None
    if any(each == FLOATS or isinstance(each, types.Float) for each in operands):
        return None if INTEGERS in operands or MASK in operands else FLOATS
    return MASK if MASK in operands else INTEGERS


def _spread(context: Any, builder: Builder, value: Any, given: Any, lanes: _Lanes) -> Any:
    if given == lanes:
        return value
    value = context.cast(builder, value, given, lanes.element)
    first = builder.insert_element(lanes.llvm(ir.Undefined), value, _I32(0))
    return builder.shuffle_vector(first, first, INTEGERS.llvm(None))


def _call(builder: Builder, name: str, result: ir.Type, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


# Operators


def _operator(
    functions: list[Any], emit: Callable[[Builder, _Lanes, Any, Any], Any], result: Any = None
) -> None:
    def typer(a: Any, b: Any) -> Any:
        lanes = _common(a, b) if isinstance(a, _Lanes) or isinstance(b, _Lanes) else None
        return lanes and (result or lanes)

    def lower(context: Any, builder: Builder, signature: Any, arguments: Any) -> Any:
        lanes = _common(*signature.args)
        assert lanes
        a, b = (
            _spread(context, builder, value, given, lanes)
            for value, given in zip(arguments, signature.args, strict=True)
        )
        return emit(builder, lanes, a, b)

    for function in functions:
        extending.type_callable(function)(lambda _: typer)
        for operands in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
            extending.lower_builtin(function, *operands)(lower)


def _arithmetic(name: str, on_floats: str, on_integers: str) -> None:
    def emit(builder: Builder, lanes: _Lanes, a: Any, b: Any) -> Any:
        if lanes == FLOATS:  # Fusing a multiply and an add is the only liberty: NaN still works.
            return getattr(builder, on_floats)(a, b, flags=["contract"])
        return getattr(builder, on_integers)(a, b)

    _operator([getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")], emit)


def _compare(builder: Builder, lanes: _Lanes, symbol: str, a: Any, b: Any) -> Any:
    if lanes != FLOATS:
        return builder.icmp_signed(symbol, a, b)
    return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, a, b)


def _comparison(function: Any, symbol: str) -> None:
    _operator([function], lambda builder, lanes, a, b: _compare(builder, lanes, symbol, a, b), MASK)


def _choice(function: Any, symbol: str) -> None:
    """`min` and `max` give their second operand where either is NaN."""
    _operator(
        [function],
        lambda builder, lanes, a, b: builder.select(_compare(builder, lanes, symbol, a, b), a, b),
    )


def _unary(function: Any, lanes: _Lanes, emit: Callable[[Builder, Any], Any]) -> None:
    extending.type_callable(function)(lambda _: lambda a: lanes if a == lanes else None)
    extending.lower_builtin(function, lanes)(lambda _, builder, __, args: emit(builder, args[0]))


_arithmetic("add", "fadd", "add")
_arithmetic("sub", "fsub", "sub")
_arithmetic("mul", "fmul", "mul")
_arithmetic("truediv", "fdiv", "")
_arithmetic("and", "", "and_")
_arithmetic("or", "", "or_")
_arithmetic("xor", "", "xor")
_arithmetic("lshift", "", "shl")
_arithmetic("rshift", "", "lshr")
_comparison(operator.lt, "<")
_comparison(operator.le, "<=")
_comparison(operator.gt, ">")
_comparison(operator.ge, ">=")
_comparison(operator.eq, "==")
_comparison(operator.ne, "!=")
_choice(min, "<")
_choice(max, ">")
_unary(operator.neg, FLOATS, Builder.fneg)
_unary(operator.invert, MASK, Builder.not_)
_unary(abs, FLOATS, lambda builder, a: _call(builder, f"llvm.fabs.v{LANES}f32", a.type, a))


# Functions


def _conversion(takes: _Lanes, gives: Any, emit: Callable[[Builder, Any], Any]) -> Any:
    def typer(_: Any, value: Any) -> Any:
        if value == gives != takes:  # Already converted, so that one kernel can serve both types.
            return gives(value), lambda _, __, ___, arguments: arguments[0]
        if value != takes:
            return None
        return gives(value), lambda _, builder, __, arguments: emit(builder, arguments[0])

    return extending.intrinsic(typer)


def _llvm_function(name: str) -> Any:
    full_name = f"llvm.{name}.v{LANES}f32"
    return _conversion(FLOATS, FLOATS, lambda builder, a: _call(builder, full_name, a.type, a))


def _bits(builder: Builder, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(64))


def _running_max(builder: Builder, lanes: Any) -> Any:
    for step in (1, 2, 4, 8):
        earlier = [max(lane - step, 0) for lane in range(LANES)]
        other = builder.shuffle_vector(lanes, lanes, INTEGERS.llvm(earlier))
        lanes = builder.select(builder.icmp_signed(">", other, lanes), other, lanes)
    return lanes


running_max = _conversion(INTEGERS, INTEGERS, _running_max)
sqrt = _llvm_function("sqrt")
floor = _llvm_function("floor")
rint = _llvm_function("rint")
to_float = _conversion(INTEGERS, FLOATS, lambda builder, a: builder.sitofp(a, FLOATS.llvm))
truncate = _conversion(FLOATS, INTEGERS, lambda builder, a: builder.fptosi(a, INTEGERS.llvm))
bits_of = _conversion(FLOATS, INTEGERS, lambda builder, a: builder.bitcast(a, INTEGERS.llvm))
from_bits = _conversion(INTEGERS, FLOATS, lambda builder, a: builder.bitcast(a, FLOATS.llvm))
mask_bits = _conversion(MASK, types.int64, _bits)
"""An integer whose bit n is lane n, and so is zero if no lane is true."""


@extending.intrinsic
def spread(_: Any, number: Any) -> Any:
    """Lanes that all hold `number`."""
    lanes = MASK if isinstance(number, types.Boolean) else _common(number)
    assert lanes
    return lanes(number), lambda ctx, builder, _, args: _spread(
        ctx, builder, args[0], number, lanes
    )


@extending.intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, ... 15."""
    return INTEGERS(), lambda *_: INTEGERS.llvm(list(range(LANES)))


@extending.intrinsic
def lane_value(_: Any, lanes: Any, lane: Any) -> Any:
    return lanes.element(lanes, lane), lambda _, builder, __, args: builder.extract_element(*args)


@extending.intrinsic
def where(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    lanes = _common(if_true, if_false)
    if mask != MASK or lanes is None:
        return None

    def lower(context: Any, builder: Builder, signature: Any, arguments: Any) -> Any:
        a, b = (_spread(context, builder, arguments[i], signature.args[i], lanes) for i in (1, 2))
        return builder.select(arguments[0], a, b)

    return lanes(mask, if_true, if_false), lower


@extending.intrinsic
def compress(_: Any, mask: Any, lanes: Any) -> Any:
    """The lanes where `mask` is true, moved to the front. The rest are undefined."""

    def lower(_: Any, builder: Builder, __: Any, arguments: Any) -> Any:
        name = f"llvm.experimental.vector.compress.v{LANES}i32"
        rest = INTEGERS.llvm(ir.Undefined)
        return _call(builder, name, INTEGERS.llvm, arguments[1], arguments[0], rest)

    return (INTEGERS(mask, lanes), lower) if (mask, lanes) == (MASK, INTEGERS) else None


@extending.intrinsic
def unzip(_: Any, first: Any, second: Any) -> Any:
    """The even and the odd of 32 values, such as the two parts of 16 complex numbers."""

    def lower(context: Any, builder: Builder, signature: Any, arguments: Any) -> Any:
        picks = (INTEGERS.llvm(list(range(start, 2 * LANES, 2))) for start in (0, 1))
        halves = [builder.shuffle_vector(*arguments, pick) for pick in picks]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(first, 2)(first, first), lower


@extending.intrinsic
def trailing_zeros(_: Any, number: Any) -> Any:
    """The position of the lowest set bit of an integer that is not zero."""
    return number(number), lambda _, builder, __, args: builder.cttz(args[0], cgutils.true_bit)


@extending.intrinsic
def count_ones(_: Any, number: Any) -> Any:
    return number(number), lambda _, builder, __, args: builder.ctpop(args[0])


# Memory. Arrays are float32, or integers of up to 32 bits, which widen to int32 in lanes. An index
# is a tuple with one integer for each axis, and the lanes run along the last axis.


class _Access:
    """The address of `array[index]`, and how many elements its row has from there."""

    def __init__(self, context: Any, builder: Builder, signature: Any, arguments: Any) -> None:
        self.builder = builder
        array_type, index_type = signature.args[:2]
        self.dtype = array_type.dtype
        array = context.make_array(array_type)(context, builder, arguments[0])
        index = [
            context.cast(builder, value, given, types.intp)
            for value, given in zip(
                cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True
            )
        ]
        self.pointer = cgutils.get_item_pointer(
            context, builder, array_type, array, index, boundscheck=context.enable_boundscheck
        )
        self.left = builder.sub(builder.extract_value(array.shape, len(index) - 1), index[-1])
        self.vector = ir.VectorType(context.get_data_type(self.dtype), LANES)
        self.address = builder.bitcast(self.pointer, self.vector.as_pointer())
        self.suffix = f"v{LANES}{'f' if self.dtype == types.float32 else 'i'}{self.dtype.bitwidth}"

    def whole(self) -> Any:
        return self.builder.icmp_signed(">=", self.left, self.left.type(LANES))

    def check_whole(self, context: Any) -> None:
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, self.builder, self.left.type(LANES - 1), self.left)

    def inside(self, context: Any) -> Any:
        left = _spread(context, self.builder, self.left, types.intp, INTEGERS)
        return self.builder.icmp_signed("<", INTEGERS.llvm(list(range(LANES))), left)

    def widened(self, value: Any) -> Any:
        if self.dtype.bitwidth == 32:
            return value
        return (self.builder.sext if self.dtype.signed else self.builder.zext)(value, INTEGERS.llvm)


def _lanes_in(array: Any, index: Any) -> _Lanes | None:
    if array.layout != "C" or len(index) != array.ndim or array.dtype.bitwidth > 32:
        return None
    return _common(array.dtype)


@extending.intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Lanes from `array[index]` on. Those past the end of the row read as zero."""

    def lower(context: Any, builder: Builder, signature: Any, arguments: Any) -> Any:
        at = _Access(context, builder, signature, arguments)
        result = cgutils.alloca_once(builder, at.vector)
        with builder.if_else(at.whole(), likely=True) as (whole, partial):
            with whole:
                builder.store(builder.load(at.address, align=1), result)
            with partial:
                operands = (at.address, _I32(1), at.inside(context), at.vector(None))
                name = f"llvm.masked.load.{at.suffix}.p0"
                builder.store(_call(builder, name, at.vector, *operands), result)
        return at.widened(builder.load(result))

    lanes = _lanes_in(array, index)
    return lanes and (lanes(array, index), lower)


@extending.intrinsic
def load_padded(_: Any, array: Any, index: Any) -> Any:
    """`load` without the test, for a row that is known to hold all the lanes."""

    def lower(context: Any, builder: Builder, signature: Any, arguments: Any) -> Any:
        at = _Access(context, builder, signature, arguments)
        at.check_whole(context)
        return at.widened(builder.load(at.address, align=1))

    lanes = _lanes_in(array, index)
    return lanes and (lanes(array, index), lower)


@extending.intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring `array[index]` into the cache, for streams that the CPU does not spot."""

    def lower(context: Any, builder: Builder, signature: Any, arguments: Any) -> None:
        at = _Access(context, builder, signature, arguments)
        address = builder.bitcast(at.pointer, cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(2), _I32(1))

    return types.none(array, index), lower


@extending.intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write lanes from `array[index]` on, except for those past the end of the row."""

    def lower(context: Any, builder: Builder, signature: Any, arguments: Any) -> None:
        at = _Access(context, builder, signature, arguments)
        narrow = arguments[2]
        if narrow.type != at.vector:
            narrow = builder.trunc(narrow, at.vector)
        with builder.if_else(at.whole(), likely=True) as (whole, partial):
            with whole:
                builder.store(narrow, at.address, align=1)
            with partial:
                operands = (narrow, at.address, _I32(1), at.inside(context))
                _call(builder, f"llvm.masked.store.{at.suffix}.p0", ir.VoidType(), *operands)

    if array.mutable and _lanes_in(array, index) == value:
        return types.none(array, index, value), lower
    return None


@extending.intrinsic
def store_sum(_: Any, array: Any, index: Any, base: Any, offsets: Any) -> Any:
    """Write `base + offsets` to an int64 row that is known to hold all the lanes."""

    def lower(context: Any, builder: Builder, signature: Any, arguments: Any) -> None:
        at = _Access(context, builder, signature, arguments)
        at.check_whole(context)
        bases = _spread(context, builder, arguments[2], base, _WIDE)
        builder.store(
            builder.add(bases, builder.sext(arguments[3], at.vector)), at.address, align=1
        )

    if array.mutable and array.dtype == types.int64 and array.layout == "C" and offsets == INTEGERS:
        return types.none(array, index, base, offsets), lower
    return None


@extending.intrinsic
def look_up(_: Any, table: Any, indices: Any) -> Any:
    """`table[indices]`, for a float32 vector and indices that are known to lie inside it."""

    def lower(context: Any, builder: Builder, signature: Any, arguments: Any) -> Any:
        array = context.make_array(table)(context, builder, arguments[0])
        result = FLOATS.llvm(ir.Undefined)
        for lane in map(_I32, range(LANES)):
            index = builder.sext(builder.extract_element(arguments[1], lane), cgutils.intp_t)
            pointer = cgutils.get_item_pointer(
                context, builder, table, array, [index], boundscheck=context.enable_boundscheck
            )
            result = builder.insert_element(result, builder.load(pointer), lane)
        return result

    if table.dtype == types.float32 and table.ndim == 1 and indices == INTEGERS:
        return FLOATS(table, indices), lower
    return None
