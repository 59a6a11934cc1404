"""Exact distances to rows of a plain array: all of them, or those that a screen let through."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import SPARE, Floats, Integers, aligned, constructor, inline, kernel, plain_int, subroutine
from ..runtime.simd import Lanes, bits, item, load, load_tile, magnitude, prefetch, splat, square_root, store
from .distance import BLOCK, Columns, Metric, is_final, key_limit, offer_range
from .topk import TopK, bound_of, clear, emit, new_lists, offer_batch

_CACHED_VALUES = 3000  # A block of this many stays in the first-level cache.
_LIST_VALUES = 2**15
ROWS_TOGETHER = 8  # Of a tile, as `load_tile` gives it.
# Rows that fill a last tile, and those of the next, which are fetched meanwhile.
N_AHEAD = 2 * ROWS_TOGETHER - 1


@constructor
def new_columns(n_features: int, n_points: int) -> Columns:
    """`n_points` is a whole number of blocks."""
    length = n_points + 8
    values = aligned(np.zeros(n_features * length + SPARE)).reshape(n_features, length)
    return Columns(values, np.zeros(length + 8, np.int64))


@subroutine
def gather(reference: NDArray[Any], count: int, block: Columns) -> None:
    """Fill the block with its first `count` rows."""
    n_features, stride = block.values.shape
    whole = n_features - n_features % 8
    for lane in range(count, count + 7):
        block.rows[lane] = block.rows[0]
    for lane in range(0, count, 8):
        for feature in range(0, whole, 8):
            tile = load_tile(reference, block.rows, lane, feature)
            for step in range(8):
                store(block.values, (feature + step) * stride + lane, tile[step])
    for feature in range(whole, n_features):
        for lane in range(count):
            block.values[feature, np.uint64(lane)] = item(
                reference, item(block.rows, lane) * n_features + feature
            )


@subroutine
def offer_block(
    block: Columns, count: int, query: Floats, excluded_row: int, metric: Metric, top: TopK, slot: int
) -> None:
    offer_range(block, plain_int(0), count, query, excluded_row, metric, top, slot)


@inline
def _row_keys(reference: NDArray[Any], count: int, block: Columns, query: Floats, power: float) -> Lanes:
    """The sums are those of `block_keys`, but no other query shares these rows, so they stay in registers."""
    n_features = reference.shape[1]
    whole = n_features - n_features % 8
    for lane in range(0, count, ROWS_TOGETHER):
        keys = splat(0.0, 8)
        for feature in range(0, whole, 8):
            tile = load_tile(reference, block.rows, lane, feature)
            for step in range(8):
                prefetch(reference, item(block.rows, lane + 8 + step) * n_features + feature)
                gaps = tile[step] - item(query, feature + step)
                keys = keys + (gaps * gaps if power == 2 else magnitude(gaps))
        store(block.values, lane, keys)
    for lane in range(count):
        for feature in range(whole, n_features):
            gap = item(reference, item(block.rows, lane) * n_features + feature) - item(query, feature)
            block.values[0, lane] += gap * gap if power == 2 else abs(gap)
    return load(block.values, 0, BLOCK)


@subroutine
def offer_rows(
    reference: NDArray[Any], count: int, block: Columns, query: Floats, metric: Metric, top: TopK, slot: int
) -> None:
    """Offer the block's first `count` rows, at most BLOCK, to one Euclidean or Manhattan query.

    N_AHEAD more rows must follow them.
    """
    keys = _row_keys(reference, count, block, query, metric.power)
    waiting = bits(keys <= key_limit(item(top.bounds, slot), metric.power)) & ((1 << count) - 1)
    if waiting & ~bits(is_final(keys, metric.power)):
        gather(reference, count, block)
        offer_block(block, count, query, plain_int(-1), metric, top, slot)
    else:
        offer_batch(
            top, slot, square_root(keys) if metric.power == 2 else keys, block.rows, plain_int(0), waiting
        )


@kernel
def scan_directly(
    reference: NDArray[Any],
    queries: Floats,
    excluded: Integers,
    bounds: Floats,
    metric: Metric,
    distances: Floats,
    rows: Integers,
) -> None:
    (n_rows, n_features), k = reference.shape, distances.shape[1]
    block_size = max(1, min(_CACHED_VALUES // n_features, n_rows) // BLOCK) * BLOCK
    tile_size = min(len(queries), max(8, min(_LIST_VALUES // k, 2 * _LIST_VALUES // n_features)))
    block, top = new_columns(n_features, block_size), new_lists(tile_size, k)
    for first in range(0, len(queries), tile_size):
        tile = range(first, min(first + tile_size, len(queries)))
        for index in tile:
            clear(top, index - first, bound_of(bounds, index))
        for start in range(0, n_rows, block_size):
            count = min(block_size, n_rows - start)
            for lane in range(count):
                block.rows[lane] = start + lane
            gather(reference, count, block)
            for index in tile:
                excluded_row = excluded[index] if excluded.size else -1
                offer_block(block, count, queries[index], excluded_row, metric, top, index - first)
        for index in tile:
            emit(top, index - first, distances, rows, index)
