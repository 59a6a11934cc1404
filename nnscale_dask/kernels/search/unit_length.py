"""Rows at length one."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import Floats, frozen, kernel
from ..runtime.simd import convert, item, lane_max, lane_sum, larger, load, magnitude, splat, store
from ..runtime.threads import in_parts

_WIDTH = 8
_SECONDS_PER_VALUE = 1e-9


@kernel
def _fill_unit_rows(points: NDArray[Any], units: Floats, start: int, stop: int) -> None:
    n_features = points.shape[1]
    padded = np.zeros(-(-n_features // _WIDTH) * _WIDTH)
    whole = n_features - n_features % _WIDTH
    for row in range(start, stop):
        for feature in range(0, whole, _WIDTH):
            store(padded, feature, convert(load(points, row * n_features + feature, _WIDTH), np.float64))
        for feature in range(whole, n_features):
            padded[feature] = item(points, row * n_features + feature)
        peaks = squares = splat(0.0, _WIDTH)
        for feature in range(0, n_features, _WIDTH):
            peaks = larger(peaks, magnitude(load(padded, feature, _WIDTH)))
        # A power of two is exact, and no square then overflows.
        factor = math.ldexp(1.0, min(-math.frexp(lane_max(peaks))[1], 1000))
        for feature in range(0, n_features, _WIDTH):
            values = load(padded, feature, _WIDTH) * factor
            squares = squares + values * values
        norm = math.sqrt(lane_sum(squares)) or 1.0
        for feature in range(0, whole, _WIDTH):
            store(units, row * n_features + feature, load(padded, feature, _WIDTH) * factor / norm)
        for feature in range(whole, n_features):
            units[row, feature] = padded[feature] * factor / norm


def unit_rows(points: NDArray[Any], n_threads: int = 1) -> Floats:
    """A row of zeros stays zero."""
    points = frozen(points, np.float32 if points.dtype == np.float32 else np.float64)
    units = np.empty(points.shape)
    in_parts(
        lambda *span: _fill_unit_rows(points, units, *span),
        len(points),
        n_threads,
        _SECONDS_PER_VALUE * points.size,
    )
    return units
