"""References and queries, coded for the screened scan.

The rows are grouped into cells, each coded around its own centre. That keeps codes sharp on
clustered data, and lets a query skip the cells that are too far.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import Floats, Integers, inline, kernel
from ..runtime.simd import item, prefetch
from ..runtime.threads import in_parts
from .screens import (
    BYTE_OFFSET,
    MANHATTAN_OFFSET,
    SCRATCH_PADDING,
    STEP,
    Screen,
    encode,
    holds_bytes,
    is_manhattan,
)
from .tiles import PANEL, TILE_MULTIPLE

# A code's terms, in units of its cell. NORM is lowered by its share of the rounding, and is NaN for padding.
SCALE, NORM, ERROR = range(3)
N_TERMS = 3
SLACK = 1e-5  # Covers float32 rounding of a bound, and float64 rounding of a distance.


class Panels(NamedTuple):
    """Coded references, PANEL at a time. A cell's last panel is padded with row -1."""

    codes: NDArray[Any]  # (panel, word, lane)
    terms: NDArray[np.float32]  # (panel, term, lane)
    rows: Integers  # (panel, lane)
    first: Integers  # Each cell's first panel, then the number of panels.
    centres: Floats
    units: Floats
    radii: Floats
    rounding: float


class Visitors(NamedTuple):
    """Queries, each coded for a cell that it will meet. A last tile may read beyond them."""

    codes: NDArray[Any]  # (visitor, word)
    terms: NDArray[np.float32]  # (visitor, term)
    starts: NDArray[Any]  # Of their sums.


@inline
def _rows_ahead(points: NDArray[Any]) -> int:
    """Coding that many takes about as long as memory takes to answer."""
    return 2 + 256 // points.shape[1]


@inline
def fetch_row(points: NDArray[Any], row: int) -> None:
    """Rows are taken in no order that the processor could foresee."""
    for feature in range(0, points.shape[1], 64 // points.itemsize):
        prefetch(points, row * points.shape[1] + feature)


@kernel
def encode_panels(reference: NDArray[Any], panels: Panels, start: int, stop: int) -> None:
    n_features, n_words = reference.shape[1], panels.codes.shape[1]
    scratch = np.zeros(n_features + SCRATCH_PADDING, np.float32)
    code = np.zeros(n_words + STEP, panels.codes.dtype)
    for panel in range(start, stop):
        cell = np.searchsorted(panels.first, panel, "right") - 1
        centre, inverse_unit = panels.centres[cell], 1 / panels.units[cell]
        codes, terms = panels.codes[panel], panels.terms[panel]
        for lane in range(PANEL):
            fetch_row(
                reference,
                item(panels.rows, min(panel * PANEL + lane + _rows_ahead(reference), panels.rows.size - 1)),
            )
            row = panels.rows[panel, lane]
            scale, norm, error = 0.0, np.nan, 0.0
            if row >= 0:
                scale, norm, error, _ = encode(
                    reference, row, centre, inverse_unit, scratch, code, np.bool_(False)
                )
            terms[SCALE, lane] = scale
            terms[NORM, lane] = norm * (1 - panels.rounding)
            terms[ERROR, lane] = error * (1 + SLACK)
            for word in range(n_words):
                codes[np.uint64(word), np.uint64(lane)] = item(code, word)


@kernel
def _encode_visitors(
    queries: NDArray[Any],
    chosen: Integers,
    cells: Integers,
    centres: Floats,
    units: Floats,
    rounding: float,
    visitors: Visitors,
    start: int,
    stop: int,
) -> None:
    scratch = np.zeros(queries.shape[1] + SCRATCH_PADDING, np.float32)
    for index in range(start, stop):
        if chosen[index] < 0:
            continue
        fetch_row(queries, chosen[min(index + _rows_ahead(queries), stop - 1)])
        code, terms, cell = visitors.codes[index], visitors.terms[index], cells[index]
        scale, norm, error, total = encode(
            queries, chosen[index], centres[cell], 1 / units[cell], scratch, code, np.bool_(True)
        )
        terms[SCALE], terms[NORM], terms[ERROR] = -2 * scale, norm * (1 - rounding), error * (1 + SLACK)
        if holds_bytes(code):
            visitors.starts[index] = -BYTE_OFFSET * np.int64(total)
        if is_manhattan(code):
            terms[SCALE] = 2
            visitors.starts[index] = -4 * MANHATTAN_OFFSET * (len(code) - STEP)


def code_visitors(
    queries: NDArray[Any],
    chosen: Integers,
    cells: Integers,
    centres: Floats,
    units: Floats,
    screen: Screen,
    n_threads: int,
) -> Visitors:
    """Visitor i is queries[chosen[i]] in cells[i], or padding if that query is -1."""
    size, n_features = len(chosen) + TILE_MULTIPLE, queries.shape[1]
    visitors = Visitors(
        np.zeros((size, screen.n_words(n_features) + STEP), screen.dtype),
        np.full((size, N_TERMS), np.nan, np.float32),
        np.zeros(size, screen.dtype),
    )
    given = queries, chosen, cells, centres, units, screen.rounding(n_features), visitors
    in_parts(lambda *span: _encode_visitors(*given, *span), len(chosen), n_threads, 1e-9 * size * n_features)
    return visitors
