"""Exact Euclidean or Manhattan neighbours by a screened scan.

The rows are grouped into cells, each coded around its own centre. That keeps codes sharp on
clustered data, and lets a query skip the cells that are too far.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import Floats, Integers, inline, kernel, subroutine
from ..runtime.simd import Lanes, bits, convert, fma, item, lane_sum, load, lowest_bit, splat, store
from .distance import Metric
from .screens import BYTE_OFFSET, MANHATTAN_OFFSET, SCRATCH_PADDING, STEP, encode, holds_bytes, is_manhattan
from .shortlist import Shortlists, admit, capacity_for, new_shortlists, recheck, reset
from .tiles import PANEL, TILE_MULTIPLE, tile_sums
from .topk import bound_of, emit

SCALE, NORM, ERROR, BIAS = range(4)  # Rows of `Panels.terms`.
_LIMIT, _SLOPE = 3, 4  # What a query has in place of BIAS.
_MOST_SLOTS = 20 * TILE_MULTIPLE
_SLACK = 1e-5  # Covers float32 rounding of a threshold, and float64 rounding of a distance.


class Panels(NamedTuple):
    """Coded references, PANEL at a time. A cell's last panel is padded with row -1."""

    codes: NDArray[Any]  # (panel, word, lane)
    terms: NDArray[np.float32]  # (panel, term, lane), in units of the cell
    rows: Integers  # (panel, lane)
    first: Integers  # Each cell's first panel, then the number of panels.
    centres: Floats
    units: Floats
    radii: Floats
    rounding: float


@kernel
def encode_panels(reference: NDArray[Any], panels: Panels, start: int, stop: int) -> None:
    n_features, n_words = reference.shape[1], panels.codes.shape[1]
    scratch, code = (
        np.zeros(n_features + SCRATCH_PADDING, np.float32),
        np.zeros(n_words + STEP, panels.codes.dtype),
    )
    for panel in range(start, stop):
        cell = np.searchsorted(panels.first, panel, "right") - 1
        centre, inverse_unit = panels.centres[cell], 1 / panels.units[cell]
        codes, terms = panels.codes[panel], panels.terms[panel]
        for lane in range(PANEL):
            row = panels.rows[panel, lane]
            scale, norm, error, bias = 0.0, 0.0, 0.0, np.nan  # NaN passes no test.
            if row >= 0:
                scale, norm, error, _ = encode(
                    reference, row, centre, inverse_unit, scratch, code, np.bool_(False)
                )
                bias = norm * (1 - panels.rounding) - error * error * (1 + _SLACK)
                bias = norm if is_manhattan(code) else bias
            terms[SCALE, lane], terms[NORM, lane], terms[ERROR, lane], terms[BIAS, lane] = (
                scale,
                norm,
                error,
                bias,
            )
            for word in range(n_words):
                codes[np.uint64(word), np.uint64(lane)] = item(code, word)


@inline
def _set_limit(panels: Panels, terms: Any, index: int, reach: float) -> None:
    """A row may be within `reach` only if its code is within reach + both errors of the query's."""
    radius = (reach + terms[index, ERROR]) * (1 + _SLACK)
    if is_manhattan(panels.codes):
        terms[index, _LIMIT] = radius - terms[index, NORM]
        terms[index, _SLOPE] = -(1 + _SLACK)
    else:
        terms[index, _LIMIT] = radius * radius - terms[index, NORM] * (1 - panels.rounding)
        terms[index, _SLOPE] = -2 * radius


@inline
def _test(
    sums: Lanes, panels: Panels, panel: int, terms: Any, index: int, products: Any, masks: Integers
) -> int:
    at, own = panel * 4 * PANEL, index * terms.shape[1]
    scaled = convert(sums, np.float32) * load(panels.terms, at + SCALE * PANEL, PANEL)
    keys = load(panels.terms, at + BIAS * PANEL, PANEL)
    keys = fma(load(panels.terms, at + ERROR * PANEL, PANEL), item(terms, own + _SLOPE), keys)
    mask = bits(fma(scaled, item(terms, own + SCALE), keys) <= item(terms, own + _LIMIT))
    masks[np.uint64(index)] = mask
    if mask:
        store(products, index * PANEL, scaled)
    return mask


@subroutine
def _screen_panel(
    panels: Panels,
    panel: int,
    codes: Any,
    terms: Any,
    starts: Any,
    n_active: int,
    products: Any,
    masks: Integers,
) -> None:
    """Set each active query's mask of the rows that pass, and keep their scaled dot products."""
    first = 0
    while first < n_active:
        sums = tile_sums(panels.codes, panel, codes, first, starts)
        for query in range(len(sums)):
            _test(sums[query], panels, panel, terms, first + query, products, masks)
        first += len(sums)


@inline
def _bounds(
    panels: Panels, panel: int, lane: int, terms: Any, index: int, product: float
) -> tuple[float, float]:
    """On the true distance, in units of the cell."""
    norms = np.float64(terms[index, NORM]) + panels.terms[panel, NORM, lane]
    square, rounding = norms + np.float64(terms[index, SCALE]) * product, panels.rounding * norms
    error = (np.float64(terms[index, ERROR]) + panels.terms[panel, ERROR, lane]) * (1 + _SLACK)
    if is_manhattan(panels.codes):
        return square * (1 - _SLACK) - error, square * (1 + _SLACK) + error
    lower = math.sqrt(max(square - rounding, 0.0)) * (1 - _SLACK) - error
    return lower, math.sqrt(square + rounding) * (1 + _SLACK) + error


@inline
def _distance_to_centre(query: Floats, centre: Floats, inverse_unit: float) -> float:
    squares = splat(0.0, STEP)
    whole = len(query) - len(query) % STEP
    for feature in range(0, whole, STEP):
        gaps = (load(query, feature, STEP) - load(centre, feature, STEP)) * inverse_unit
        squares = fma(gaps, gaps, squares)
    total = lane_sum(squares)
    for feature in range(whole, len(query)):
        total += ((query[feature] - centre[feature]) * inverse_unit) ** 2
    return math.sqrt(total)


class _Tile(NamedTuple):
    """A few queries, and the codes of those that are active in the current cell."""

    queries: Floats
    excluded: Integers
    slots: Integers
    codes: NDArray[Any]
    terms: NDArray[np.float32]
    starts: NDArray[Any]
    products: NDArray[np.float32]
    masks: Integers
    scratch: NDArray[np.float32]


@subroutine
def _scan_cell(
    reference: NDArray[Any],
    panels: Panels,
    cell: int,
    tile: _Tile,
    n_active: int,
    lists: Shortlists,
    metric: Metric,
) -> None:
    unit, terms = panels.units[cell], tile.terms
    for index in range(n_active):
        slot, code = tile.slots[index], tile.codes[index]
        scale, norm, error, total = encode(
            tile.queries, slot, panels.centres[cell], 1 / unit, tile.scratch, code, np.bool_(True)
        )
        terms[index, SCALE], terms[index, NORM], terms[index, ERROR] = -2 * scale, norm, error
        tile.starts[index] = -BYTE_OFFSET * np.int64(total) if holds_bytes(code) else 0
        if is_manhattan(code):
            terms[index, SCALE] = 2
            tile.starts[index] = -4 * MANHATTAN_OFFSET * panels.codes.shape[1]
        _set_limit(panels, terms, index, lists.reach[slot] / unit)
    for panel in range(panels.first[cell], panels.first[cell + 1]):
        _screen_panel(panels, panel, tile.codes, terms, tile.starts, n_active, tile.products, tile.masks)
        for group in range(0, n_active, 32):
            passed = ~bits(load(tile.masks, group, 32) == 0) & ((1 << min(n_active - group, 32)) - 1)
            while passed:
                index = group + lowest_bit(passed)
                passed &= passed - 1
                slot, mask = tile.slots[index], tile.masks[index]
                while mask:
                    lane = lowest_bit(mask)
                    mask &= mask - 1
                    row = panels.rows[panel, lane]
                    lower, upper = _bounds(panels, panel, lane, terms, index, tile.products[index, lane])
                    if row != tile.excluded[slot] and admit(lists, slot, row, lower * unit, upper * unit):
                        recheck(lists, slot, reference, tile.queries[slot], metric)
                _set_limit(panels, terms, index, lists.reach[slot] / unit)


@kernel
def scan_screened(
    reference: NDArray[Any],
    panels: Panels,
    queries: NDArray[Any],
    order: Integers,
    excluded: Integers,
    bounds: Floats,
    metric: Metric,
    distances: Floats,
    rows: Integers,
) -> tuple[int, int, int]:
    """Answer the queries listed in `order`. Returns the rows screened, shortlisted and rechecked."""
    n_features, k, n_cells = reference.shape[1], distances.shape[1], len(panels.units)
    n_tiles = -(-len(order) // max(TILE_MULTIPLE, min(_MOST_SLOTS, 2**20 // capacity_for(k))))
    size = -(-len(order) // n_tiles // TILE_MULTIPLE) * TILE_MULTIPLE
    tile = _Tile(
        np.empty((size, n_features)),
        np.full(size, -1),
        np.empty(size, np.int64),
        np.zeros((size, panels.codes.shape[1] + STEP), panels.codes.dtype),
        np.zeros((size, 5), np.float32),
        np.zeros(size, panels.codes.dtype),
        np.empty((size, PANEL), np.float32),
        np.zeros(size + 32, np.int64),
        np.zeros(n_features + SCRATCH_PADDING, np.float32),
    )
    lists = new_shortlists(size, k, n_features)
    gaps, homes, n_screened = np.zeros((size, n_cells)), np.zeros(size, np.int64), 0
    for first in range(0, len(order), size):
        n_slots = min(size, len(order) - first)
        for slot in range(n_slots):
            index, nearest = order[first + slot], np.inf
            reset(lists, slot, bound_of(bounds, index))
            for feature in range(n_features):
                tile.queries[slot, feature] = queries[index, feature]
            if excluded.size:
                tile.excluded[slot] = excluded[index]
            for cell in range(n_cells if n_cells > 1 else 0):
                unit = panels.units[cell]
                distance = _distance_to_centre(tile.queries[slot], panels.centres[cell], 1 / unit) * unit
                gaps[slot, cell] = distance * (1 - _SLACK) - panels.radii[cell] if distance < np.inf else 0
                if distance < nearest:
                    nearest, homes[slot] = distance, cell
        # Every query starts in its nearest cell, which brings its reach down before it meets the rest.
        for turn in range(2 * n_cells):
            cell, n_active = turn % n_cells, 0
            for slot in range(n_slots):
                tile.slots[n_active] = slot
                n_active += (homes[slot] == cell) == (turn < n_cells) and not gaps[slot, cell] > lists.reach[
                    slot
                ]
            if n_active:
                _scan_cell(reference, panels, cell, tile, n_active, lists, metric)
                n_screened += n_active * PANEL * (panels.first[cell + 1] - panels.first[cell])
        for slot in range(n_slots):
            recheck(lists, slot, reference, tile.queries[slot], metric)
            emit(lists.exact, slot, distances, rows, order[first + slot])
    return n_screened, lists.work[0], lists.work[1]
