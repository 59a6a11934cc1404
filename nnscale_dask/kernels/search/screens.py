"""Screens: compact codes of points, whose sums bound distances from both sides.

A screen is the dtype of its codes. float32 runs anywhere. int32 holds four bytes for Euclidean distance, and
uint32 four for Manhattan. Each code comes with its `error`, the distance to the point it stands for, so that
by the triangle inequality no true neighbour is screened out.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from ..runtime.jit import Floats, inline
from ..runtime.simd import (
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
    smaller,
    splat,
    store,
)
from .tiles import HAS_BYTES, IS_PAIRED, IS_SIGNED

STEP = 16
SCRATCH_PADDING = 2 * STEP
_LONGEST_BYTE_CODE = 60_000  # Longer sums could overflow 32 bits.
WILD = 1e15  # Squares of larger values could overflow float32.
# A reference's levels run this far either way, and are stored with BYTE_OFFSET added.
_LEVELS, BYTE_OFFSET = (100, 100) if IS_PAIRED else (127, 0 if IS_SIGNED else 128)
# What four of a query's levels of one sign may add up to, before rounding, so that their products fit 16 bits.
_MOST_PAIRED = 2**15 // (2 * _LEVELS) - 3
MANHATTAN_OFFSET = 128


class Screen(NamedTuple):
    dtype: Any
    features_per_word: int

    def n_words(self, n_features: int) -> int:
        together = 2 if IS_PAIRED and self is not FLOATS else 1
        return -(-n_features // (self.features_per_word * together)) * together

    def rounding(self, n_features: int) -> float:
        """Bounds the error of a squared distance between codes, as a share of their squared norms."""
        if self is MANHATTAN:  # Its codes' errors allow for rounding.
            return 0.0
        return (32 + (n_features if self is FLOATS else n_features / STEP)) * 2.0**-23


FLOATS, BYTES, MANHATTAN = Screen(np.float32, 1), Screen(np.int32, 4), Screen(np.uint32, 4)


def usable_screens(n_features: int, power: float = 2) -> list[Screen]:
    """Fastest first."""
    has_bytes = HAS_BYTES and n_features <= _LONGEST_BYTE_CODE
    return {1.0: [MANHATTAN] * has_bytes, 2.0: [BYTES] * has_bytes + [FLOATS]}.get(power, [])


def _holds(dtype: Any) -> Any:
    def typer(_: Any, codes: Any) -> Any:
        return types.boolean(codes), lambda c, *_: c.get_constant(types.boolean, codes.dtype == dtype)

    return primitive(typer)


holds_bytes, is_manhattan = _holds(types.int32), _holds(types.uint32)


@inline
def centre_point(points: NDArray[Any], row: int, centre: Floats, inverse_unit: float, scratch: Any) -> float:
    """Fill `scratch` with (point - centre) / unit, and return its largest magnitude."""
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
    return lane_max(peaks)


@inline
def _paired_peak(scratch: Any, n_features: int) -> float:
    """The largest sum of one sign among features f, f + 1, f + 4 and f + 5, which share 16 bits."""
    peaks = splat(np.float32(0), STEP)
    for feature in range(0, n_features, STEP):
        first, second = load(scratch, feature, STEP), load(scratch, feature + 1, STEP)
        third, fourth = load(scratch, feature + 4, STEP), load(scratch, feature + 5, STEP)
        sizes = magnitude(first) + magnitude(second) + magnitude(third) + magnitude(fourth)
        peaks = larger(peaks, sizes + magnitude(first + second + third + fourth))
    return lane_max(peaks) / 2


@inline
def _store_bytes(code: Any, feature: int, levels: Any, offset: int) -> None:
    store(code, feature // 4, reinterpret(convert(convert(levels, np.int32) + offset, np.int8), np.int32))


@inline
def _encode_manhattan(scratch: Any, n_features: int, code: Any) -> tuple[float, float, float, float]:
    """All of a cell's codes share one scale. The sum of |a - b| is twice that of the larger, less both sums."""
    residues = totals = splat(np.float32(0), STEP)
    for feature in range(0, n_features, STEP):
        values = load(scratch, feature, STEP)
        levels = smaller(larger(rounded(values * 127), -127), 127)
        residues, totals = residues + magnitude(fma(levels, -1 / 127, values)), totals + levels
        _store_bytes(code, feature, levels, MANHATTAN_OFFSET)
    # The second term covers the rounding of float32 sums of that many values up to one.
    return 1 / 127, -np.float64(lane_sum(totals)) / 127, 1.001 * lane_sum(residues) + 2e-6 * n_features, 0.0


@inline
def encode(
    points: NDArray[Any],
    row: int,
    centre: Floats,
    inverse_unit: float,
    scratch: Any,
    code: Any,
    is_query: np.bool_,
) -> tuple[float, float, float, float]:
    """Write the code of (point - centre) / unit.

    Returns its scale, its own term of the distance, its error and the sum of its levels. `scratch` and `code`
    are padded. A point too wild for float32 gets an infinite error, and so always passes.
    """
    n_features, peak = points.shape[1], centre_point(points, row, centre, inverse_unit, scratch)
    if not peak < WILD:
        for word in range(len(code)):
            code[word] = 0
        return 0.0, 0.0, np.inf, 0.0
    if is_manhattan(code):
        return _encode_manhattan(scratch, n_features, code)
    step = max(peak, 1 / WILD) / _LEVELS
    if IS_PAIRED and is_query and holds_bytes(code):
        step = max(step * _LEVELS / 127, _paired_peak(scratch, n_features) / _MOST_PAIRED)
    scale = np.float32(step if holds_bytes(code) else 1)
    squares = residues = totals = splat(np.float32(0), STEP)
    for feature in range(0, n_features, STEP):
        values = load(scratch, feature, STEP)
        if holds_bytes(code):
            levels = rounded(values * (1 / scale))
            residue = fma(levels, -scale, values)
            residues, totals, values = fma(residue, residue, residues), totals + levels, levels
            _store_bytes(code, feature, levels, 0 if is_query else BYTE_OFFSET)
        else:
            store(code, feature, values)
        squares = fma(values, values, squares)
    norm = np.float64(lane_sum(squares)) * scale * scale
    error = 1.001 * math.sqrt(lane_sum(residues)) + 1e-6 * math.sqrt(norm) + 1 / WILD
    return np.float64(scale), norm, error, np.float64(lane_sum(totals))
