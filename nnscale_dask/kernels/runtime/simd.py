"""Fixed-width vectors for Numba kernels.

LLVM maps a vector of any width onto the registers the processor has, so all of this is portable.
Operators work lane by lane, broadcast scalars, and round exactly as scalar code does.
Offsets count elements from the start of a C-ordered array, and are checked only under NNSCALE_CHECKED=1.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .cache import IS_CHECKED

Lanes = Any  # The annotation of a vector inside a kernel.
INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.width))


def primitive(typer: Callable[..., Any]) -> Any:
    """Define an instruction: `typer` maps argument types to (result type, emitter)."""
    return intrinsic(prefer_literal=True)(typer)


def shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(lanes))(lanes))


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, width: int = 1) -> Any:
    """Of `width` elements. Nothing is read at a width of zero."""
    members = context.make_array(array_type)(context, builder, array)
    if IS_CHECKED and width:
        is_before = builder.icmp_signed("<", offset, offset.type(0))
        is_after = builder.icmp_signed(">", builder.add(offset, offset.type(width)), members.nitems)
        with cgutils.if_unlikely(builder, builder.or_(is_before, is_after)):
            context.call_conv.return_user_exc(builder, IndexError, ("A vector lies outside its array.",))
    return builder.gep(members.data, [offset])


def _suffix(vector: Vector) -> str:
    return f"v{vector.width}{vector.dtype.name[0]}{vector.dtype.bitwidth}"


def widen(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    empty = context.get_value_type(vector)(ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, given, vector.dtype), INT32(0))
    return shuffle(builder, first, empty, [0] * vector.width)


def _lanewise(function: Any, on_floats: Any, on_integers: Any, *, compares: bool = False) -> None:
    def result_type(left: Any, right: Any) -> Vector | None:
        vector = left if isinstance(left, Vector) else right
        if not isinstance(vector, Vector):
            return None
        return Vector(types.boolean, vector.width) if compares else vector

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = next(given for given in signature.args if isinstance(given, Vector))
        pairs = zip(values, signature.args, strict=True)
        operands = [widen(context, builder, value, given, vector) for value, given in pairs]
        operation = on_floats if isinstance(vector.dtype, types.Float) else on_integers
        return operation(builder, *operands)

    type_callable(function)(lambda _: result_type)
    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *operands)(emit)


def _comparison(method: str, symbol: str) -> Any:
    return lambda builder, left, right: getattr(builder, method)(symbol, left, right)


def _choice(symbol: str) -> Any:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), a, b)


_Builder = ir.IRBuilder
_lanewise(operator.add, _Builder.fadd, _Builder.add)
_lanewise(operator.sub, _Builder.fsub, _Builder.sub)
_lanewise(operator.mul, _Builder.fmul, _Builder.mul)
_lanewise(operator.truediv, _Builder.fdiv, None)
_lanewise(operator.and_, None, _Builder.and_)
_lanewise(operator.or_, None, _Builder.or_)
_lanewise(operator.xor, None, _Builder.xor)
_lanewise(operator.lshift, None, _Builder.shl)
_lanewise(operator.rshift, None, _Builder.ashr)
for _function, _symbol in {operator.lt: "<", operator.gt: ">", operator.le: "<=", operator.eq: "=="}.items():
    _emitters = _comparison("fcmp_ordered", _symbol), _comparison("icmp_signed", _symbol)
    _lanewise(_function, *_emitters, compares=True)


def larger(first: Lanes, second: Lanes) -> Lanes:
    """Lane-wise maximum; `second` where either is NaN."""


def smaller(first: Lanes, second: Lanes) -> Lanes:
    """Lane-wise minimum; `second` where either is NaN."""


_lanewise(larger, _choice(">"), None)
_lanewise(smaller, _choice("<"), None)


@primitive
def splat(_: Any, value: Any, width: Any) -> Any:
    """`value` in every lane."""
    vector = Vector(types.unliteral(value), width.literal_value)
    return vector(value, width), lambda c, b, _, args: widen(c, b, args[0], value, vector)


@primitive
def lane_numbers(_: Any, width: Any) -> Any:
    vector = Vector(types.int64, width.literal_value)
    return vector(width), lambda c, *_: c.get_value_type(vector)(list(range(vector.width)))


@primitive
def load(_: Any, array: Any, offset: Any, width: Any) -> Any:
    vector = Vector(array.dtype, width.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointer = address(context, builder, array, args[0], args[1], vector.width)
        return builder.load(builder.bitcast(pointer, context.get_value_type(vector).as_pointer()), align=1)

    return vector(array, types.intp, width), emit


@primitive
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        n_elements = vector.width * vector.dtype.bitwidth // array.dtype.bitwidth
        pointer = address(context, builder, array, args[0], args[1], n_elements)
        builder.store(args[2], builder.bitcast(pointer, args[2].type.as_pointer()), align=1)

    return types.void(array, types.intp, vector), emit


@primitive
def item(_: Any, array: Any, offset: Any) -> Any:
    """One element, without Numba's test for a negative index."""
    return array.dtype(array, types.intp), lambda c, b, _, args: b.load(address(c, b, array, *args))


@primitive
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        pointer = builder.bitcast(address(context, builder, array, args[0], args[1], 0), cgutils.voidptr_t)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, INT32(0), INT32(3), INT32(1))

    return types.void(array, types.intp), emit


@primitive
def select(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    vector = chosen if isinstance(chosen, Vector) else otherwise

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        first = widen(context, builder, args[1], chosen, vector)
        return builder.select(args[0], first, widen(context, builder, args[2], otherwise, vector))

    return vector(mask, chosen, otherwise), emit


@primitive
def fma(_: Any, first: Any, second: Any, addend: Any) -> Any:
    """first * second + addend, fused where the processor can: never for an exact distance."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        operands = [widen(context, builder, value, given, first) for value, given in pairs]
        return call_llvm(builder, f"llvm.fmuladd.{_suffix(first)}", args[0].type, *operands)

    return first(first, second, addend), emit


def _unary(name: str) -> Any:
    def typer(_: Any, vector: Any) -> Any:
        full_name = f"llvm.{name}.{_suffix(vector)}"
        return vector(vector), lambda _, b, __, args: call_llvm(b, full_name, args[0].type, *args)

    return primitive(typer)


def _reduction(combine: Any) -> Any:
    def typer(_: Any, vector: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
            value = args[0]
            while half := value.type.count // 2:
                low = shuffle(builder, value, value, range(half))
                value = combine(builder, low, shuffle(builder, value, value, range(half, 2 * half)))
            return builder.extract_element(value, INT32(0))

        return vector.dtype(vector), emit

    return primitive(typer)


magnitude = _unary("fabs")
bit_counts = _unary("ctpop")
rounded = _unary("rint")
square_root = _unary("sqrt")
lane_sum = _reduction(_Builder.fadd)
lane_min = _reduction(_choice("<"))
lane_max = _reduction(_choice(">"))


@primitive
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """The same values in another lane type."""
    source, result = vector.dtype, Vector(dtype.instance_type, vector.width)
    if source == result.dtype:
        return result(vector, dtype), lambda _, __, ___, args: args[0]
    if isinstance(source, types.Integer):
        operation = _Builder.sitofp if isinstance(result.dtype, types.Float) else _Builder.trunc
    elif isinstance(result.dtype, types.Integer):
        operation = _Builder.fptosi
    else:
        operation = _Builder.fpext if source.bitwidth < result.dtype.bitwidth else _Builder.fptrunc
    return result(vector, dtype), lambda c, b, _, args: operation(b, args[0], c.get_value_type(result))


@primitive
def reinterpret(_: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as lanes of another type."""
    lane = dtype.instance_type
    result = Vector(lane, vector.width * vector.dtype.bitwidth // lane.bitwidth)
    return result(vector, dtype), lambda c, b, _, args: b.bitcast(args[0], c.get_value_type(result))


@primitive
def shift_in(_: Any, below: Any, vector: Any) -> Any:
    """Move every lane up by one; lane 0 takes the top lane of `below`."""
    lanes = range(vector.width - 1, 2 * vector.width - 1)
    return vector(below, vector), lambda _, b, __, args: shuffle(b, args[0], args[1], lanes)


@primitive
def bits(_: Any, mask: Any) -> Any:
    """A mask of up to 64 lanes as an integer, lane 0 lowest."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.width)), ir.IntType(64))

    return types.int64(mask), emit


@primitive
def lanes_of(_: Any, value: Any, width: Any) -> Any:
    """The inverse of `bits`."""
    mask = Vector(types.boolean, width.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.bitcast(builder.trunc(args[0], ir.IntType(mask.width)), context.get_value_type(mask))

    return mask(types.int64, width), emit


@primitive
def bit_count(_: Any, value: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@primitive
def lowest_bit(_: Any, value: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), emit


@primitive
def load_tile(_: Any, source: Any, rows: Any, first: Any, column: Any) -> Any:
    """The eight columns of source[rows[first:first + 8], column:column + 8], as float64."""
    tile = types.UniTuple(Vector(types.float64, 8), 8)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        width = builder.extract_value(context.make_array(source)(context, builder, args[0]).shape, 1)
        narrow, wide = (context.get_value_type(Vector(dtype, 8)) for dtype in (source.dtype, types.float64))
        lines = []
        for step in map(width.type, range(8)):
            row = builder.load(address(context, builder, rows, args[1], builder.add(args[2], step)))
            pointer = address(
                context, builder, source, args[0], builder.add(builder.mul(row, width), args[3]), 8
            )
            lines.append(
                builder.fpext(builder.load(builder.bitcast(pointer, narrow.as_pointer()), align=1), wide)
            )
        for _ in range(3):  # Three perfect shuffles transpose eight lines.
            halves = (0, 8, 1, 9, 2, 10, 3, 11), (4, 12, 5, 13, 6, 14, 7, 15)
            lines = [
                shuffle(builder, lines[line], lines[line + 4], half) for line in range(4) for half in halves
            ]
        return context.make_tuple(builder, tile, lines)

    return tile(source, rows, types.intp, types.intp), emit
