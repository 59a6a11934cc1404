"""The screens' inner loop: the products of a few queries' codes with a panel's, kept in registers.

A word is one float32, or four bytes. Each processor has its own way to multiply bytes.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ..runtime.processor import FEATURES, has_arm_dot_product
from ..runtime.simd import INT32, Vector, address, call_llvm, primitive, shuffle, widen

_IS_WIDE = "+avx512bw" in FEATURES
_HAS_VNNI = ("+avx512vnni" if _IS_WIDE else "+avxvnni") in FEATURES
# x86 multiplies a reference's unsigned bytes by a query's signed ones. ARM needs both to be signed.
IS_SIGNED = has_arm_dot_product()
HAS_BYTES = _HAS_VNNI or "+avx2" in FEATURES or IS_SIGNED
# Without VNNI, four products are added in 16 bits before they are widened, so codes must be narrower.
IS_PAIRED = "+avx2" in FEATURES and not _HAS_VNNI
PANEL = 64 if _IS_WIDE else 16  # Six queries' sums of this many rows fill the registers.
TILE_MULTIPLE = 12  # Of every tile's queries.
_LANES = 16 if _IS_WIDE else 4 if IS_SIGNED else 8
_PAIR_PRODUCTS = "llvm.x86.avx512.pmaddubs.w.512" if _IS_WIDE else "llvm.x86.avx2.pmadd.ub.sw"
_WIDENING = "llvm.x86.avx512.pmaddw.d.512" if _IS_WIDE else "llvm.x86.avx2.pmadd.wd"
_WORDS = ir.VectorType(INT32, _LANES)
_SHORTS = ir.VectorType(ir.IntType(16), 2 * _LANES)
_BYTES = ir.VectorType(ir.IntType(8), 4 * _LANES)


def _add_x86_products(builder: Any, sums: Any, unsigned: Sequence[Any], signed: Sequence[Any]) -> Any:
    """Of one register, and one word or two."""
    if _HAS_VNNI:
        return call_llvm(builder, f"llvm.x86.avx512.vpdpbusd.{32 * _LANES}", _WORDS, sums, *unsigned, *signed)
    first, second = (
        call_llvm(builder, _PAIR_PRODUCTS, _SHORTS, *(builder.bitcast(word, _BYTES) for word in pair))
        for pair in zip(unsigned, signed, strict=True)
    )
    return builder.add(sums, call_llvm(builder, _WIDENING, _WORDS, builder.add(first, second), _SHORTS(1)))


def _add_arm_products(builder: Any, instruction: str, sums: Any, *words: Any) -> Any:
    operands = (builder.bitcast(word, _BYTES) for word in words)
    return call_llvm(builder, f"llvm.aarch64.neon.{instruction}.v4i32.v16i8", _WORDS, sums, *operands)


def _larger_bytes(builder: Any, first: Any, second: Any) -> Any:
    operands = (builder.bitcast(word, _BYTES) for word in (first, second))
    return builder.bitcast(call_llvm(builder, f"llvm.umax.v{_BYTES.count}i8", _BYTES, *operands), _WORDS)


def _step(builder: Any, dtype: Any, sums: Any, references: Sequence[Any], query: Sequence[Any]) -> Any:
    if dtype == types.float32:
        return call_llvm(builder, f"llvm.fmuladd.v{_LANES}f32", sums.type, *references, *query, sums)
    if dtype == types.int32:
        if IS_SIGNED:
            return _add_arm_products(builder, "sdot", sums, *references, *query)
        return _add_x86_products(builder, sums, references, query)
    larger = [_larger_bytes(builder, *pair) for pair in zip(references, query, strict=True)]
    ones = [_WORDS(0x01010101)] * len(larger)
    if IS_SIGNED:
        return _add_arm_products(builder, "udot", sums, *larger, *ones)
    return _add_x86_products(builder, sums, larger, ones)


def _joined(builder: Any, registers: Sequence[Any]) -> Any:
    while len(registers) > 1:
        lanes = range(2 * registers[0].type.count)
        registers = [
            shuffle(builder, registers[at], registers[at + 1], lanes) for at in range(0, len(registers), 2)
        ]
    return registers[0]


@primitive
def tile_sums(_: Any, panels: Any, panel: Any, codes: Any, first: Any, starts: Any) -> Any:
    """For a few queries from `first` on: their `starts`, plus their sums with each row of the panel.

    Codes of uint32 add up the larger of each two bytes, and the others their products.
    """
    dtype = codes.dtype
    n_words = 2 if IS_PAIRED and dtype != types.float32 else 1
    n_queries = 4 if n_words == 2 else 6  # Two words at a time leave fewer registers for sums.
    register = Vector(dtype, _LANES)
    result = types.UniTuple(Vector(dtype if dtype == types.float32 else types.int32, PANEL), n_queries)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        index, register_type = args[1].type, context.get_value_type(register)
        length, stride = (
            builder.extract_value(context.make_array(kind)(context, builder, array).shape, 1)
            for kind, array in ((panels, args[0]), (codes, args[2]))
        )
        queries = [builder.add(args[3], index(query)) for query in range(n_queries)]

        def spread(kind: Any, array: Any, offset: Any) -> Any:
            return widen(
                context,
                builder,
                builder.load(address(context, builder, kind, array, offset)),
                dtype,
                register,
            )

        def references(word: Any, lane: int) -> Any:
            offset = builder.mul(builder.add(builder.mul(args[1], length), word), index(PANEL))
            pointer = address(context, builder, panels, args[0], builder.add(offset, index(lane)), _LANES)
            return builder.load(builder.bitcast(pointer, register_type.as_pointer()), align=1)

        lanes = range(0, PANEL, _LANES)
        sums = [
            [cgutils.alloca_once_value(builder, spread(starts, args[4], query)) for _ in lanes]
            for query in queries
        ]
        with cgutils.for_range_slice(builder, index(0), length, index(n_words)) as (word, _):
            words = [builder.add(word, index(step)) for step in range(n_words)]
            loaded = [[references(own, lane) for own in words] for lane in lanes]
            for query, cells in zip(queries, sums, strict=True):
                code = [spread(codes, args[2], builder.add(builder.mul(query, stride), own)) for own in words]
                for cell, rows in zip(cells, loaded, strict=True):
                    builder.store(_step(builder, dtype, builder.load(cell), rows, code), cell)
        totals = [_joined(builder, list(map(builder.load, cells))) for cells in sums]
        return context.make_tuple(builder, result, totals)

    return result(panels, types.intp, codes, types.intp, starts), emit
