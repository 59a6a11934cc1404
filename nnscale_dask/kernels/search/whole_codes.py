"""Byte codes of whole rows, which bound the distance of a pair whose shadows passed the screen."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from ..runtime.jit import inline
from ..runtime.simd import INT32, Vector, convert, lane_sum, load, primitive, shuffle, splat
from .screens import STEP

_WORDS, _PAIRS = 8, 16  # At a time.


class WholeCodes(NamedTuple):
    """Row by row, all coded as visitors are. They are empty if the screen itself sees whole rows."""

    of_lanes: NDArray[np.int32]
    lane_terms: NDArray[np.float32]
    of_visitors: NDArray[np.int32]
    visitor_terms: NDArray[np.float32]
    rounding: float


_NO_CODES, _NO_TERMS = np.zeros((0, 0), np.int32), np.zeros((0, 0), np.float32)
NO_WHOLE_CODES = WholeCodes(_NO_CODES, _NO_TERMS, _NO_CODES, _NO_TERMS, 0.0)


@primitive
def _paired_products(_: Any, first: Any, second: Any) -> Any:
    """Of signed bytes, added two by two. LLVM knows this pattern, and gives it the processor's instruction."""
    n_bytes = 4 * first.width

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        narrow, wide = ir.VectorType(ir.IntType(8), n_bytes), ir.VectorType(INT32, n_bytes)
        products = builder.mul(*(builder.sext(builder.bitcast(words, narrow), wide) for words in args))
        return builder.add(*(shuffle(builder, products, products, range(at, n_bytes, 2)) for at in range(2)))

    return Vector(types.int32, n_bytes // 2)(first, second), emit


@inline
def whole_product(codes: WholeCodes, visitor: int, lane: int) -> float:
    """Of their levels. `lane` counts from the first panel."""
    stride, sums = codes.of_lanes.shape[1], splat(np.int32(0), _PAIRS)
    for word in range(0, stride - STEP, _WORDS):
        own = load(codes.of_visitors, visitor * stride + word, _WORDS)
        sums = sums + _paired_products(own, load(codes.of_lanes, lane * stride + word, _WORDS))
    return lane_sum(convert(sums, np.float32))
