"""Screens: compact codes of points, whose dot products bound distances from both sides.

A screen is the dtype of its codes. float32 runs anywhere. int32 holds four 8-bit values and needs
AVX-512 VNNI. Each code comes with its `error`, the distance to the point it stands for, so that
by the triangle inequality no true neighbour is screened out.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.codegen import get_host_cpu_features
from numpy.typing import NDArray

from .jit import Floats, inline
from .simd import (
    Vector,
    call_llvm,
    convert,
    fma,
    item,
    lane_max,
    lane_sum,
    larger,
    load,
    magnitude,
    primitive,
    reinterpret,
    rounded,
    shuffle,
    splat,
    store,
    widen,
)

# As Numba's code generator chooses them. Any other instruction would abort the process.
_GIVEN_FEATURES = getattr(numba.config, "CPU_FEATURES", None)
_FEATURES = (get_host_cpu_features() if _GIVEN_FEATURES is None else _GIVEN_FEATURES).split(",")
HAS_BYTE_SCREEN = "+avx512vnni" in _FEATURES
PANEL = 64 if "+avx512f" in _FEATURES else 16  # Six rows of this many sums fill the registers.
STEP = 16
_LONGEST_BYTE_CODE = 100_000  # Longer sums could overflow 32 bits.
_WILD = 1e15  # Squares of larger values could overflow float32.


class Screen(NamedTuple):
    dtype: Any
    features_per_word: int

    def n_words(self, n_features: int) -> int:
        return -(-n_features // self.features_per_word)

    def rounding(self, n_features: int) -> float:
        """Bounds the error of a squared distance between codes, as a share of their squared norms."""
        return (32 + (n_features if self is FLOATS else n_features / STEP)) * 2.0**-23


FLOATS, BYTES = Screen(np.float32, 1), Screen(np.int32, 4)


def usable_screens(n_features: int) -> list[Screen]:
    """Fastest first."""
    return [BYTES, FLOATS] if HAS_BYTE_SCREEN and n_features <= _LONGEST_BYTE_CODE else [FLOATS]


@primitive
def holds_bytes(_: Any, codes: Any) -> Any:
    return types.boolean(codes), lambda c, *_: c.get_constant(types.boolean, codes.dtype == types.int32)


@primitive
def dot_step(_: Any, sums: Any, references: Any, query: Any) -> Any:
    """Add one word's products: of floats, or of unsigned reference bytes and signed query bytes."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        operands = args[0], args[1], widen(context, builder, args[2], query, sums)
        if sums.dtype == types.float32:
            return call_llvm(builder, f"llvm.fmuladd.v{PANEL}f32", args[0].type, *operands[::-1])
        register = ir.VectorType(ir.IntType(32), 16)
        parts = [
            call_llvm(
                builder,
                "llvm.x86.avx512.vpdpbusd.512",
                register,
                *(shuffle(builder, operand, operand, range(start, start + 16)) for operand in operands),
            )
            for start in range(0, PANEL, 16)
        ]
        low, high = (shuffle(builder, parts[first], parts[first + 1], range(32)) for first in (0, 2))
        return shuffle(builder, low, high, range(64))

    return Vector(sums.dtype, PANEL)(sums, references, query), emit


@inline
def encode(
    points: NDArray[Any], row: int, centre: Floats, inverse_unit: float, scratch: Any, code: Any, offset: int
) -> tuple[float, float, float, float]:
    """Write the code of (point - centre) / unit, with `offset` added to each byte.

    Returns its scale, squared norm, error and the sum of its bytes. `scratch` and `code` are padded
    to whole steps. A point too wild for float32 gets an infinite error, and so always passes.
    """
    n_features, first = points.shape[1], row * points.shape[1]
    whole = n_features - n_features % STEP
    for feature in range(whole, n_features):
        scratch[feature] = (item(points, first + feature) - centre[feature]) * inverse_unit
    peaks = magnitude(load(scratch, whole, STEP))
    for feature in range(0, whole, STEP):
        exact = convert(load(points, first + feature, STEP), np.float64) - load(centre, feature, STEP)
        values = convert(exact * inverse_unit, np.float32)
        store(scratch, feature, values)
        peaks = larger(peaks, magnitude(values))
    peak = lane_max(peaks)
    if not peak < _WILD:
        code[:] = 0
        return 0.0, 0.0, np.inf, 0.0
    scale = np.float32(max(peak, 1 / _WILD) / 127 if holds_bytes(code) else 1)
    squares = residues = totals = splat(np.float32(0), STEP)
    for feature in range(0, n_features, STEP):
        values = load(scratch, feature, STEP)
        if holds_bytes(code):
            levels = rounded(values * (1 / scale))
            residue = fma(levels, -scale, values)
            residues, totals, values = fma(residue, residue, residues), totals + levels, levels
            packed = convert(convert(levels, np.int32) + offset, np.int8)
            store(code, feature // 4, reinterpret(packed, np.int32))
        else:
            store(code, feature, values)
        squares = fma(values, values, squares)
    norm = np.float64(lane_sum(squares)) * scale * scale
    error = 1.001 * math.sqrt(lane_sum(residues)) + 1e-6 * math.sqrt(norm) + 1 / _WILD
    return np.float64(scale), norm, error, np.float64(lane_sum(totals))
