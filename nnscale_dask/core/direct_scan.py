"""Exact distances to rows of a plain array: all of them, or those that a screen let through."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .distance import BLOCK, Columns, Metric, offer_range
from .jit import SPARE, Floats, Integers, aligned, kernel, plain_int, subroutine
from .simd import item, transpose_tile
from .topk import TopK, clear, emit, new_lists

_CACHED_VALUES = 3000  # A block of this many stays in the first-level cache.
_LIST_VALUES = 2**15


@kernel
def new_columns(n_features: int, n_points: int) -> Columns:
    """`n_points` is a whole number of blocks."""
    length = n_points + 8
    values = aligned(np.zeros(n_features * length + SPARE)).reshape(n_features, length)
    return Columns(values, np.zeros(length, np.int64))


@subroutine
def gather(reference: NDArray[Any], count: int, block: Columns) -> None:
    """Fill the block with its first `count` rows."""
    n_features, stride = block.values.shape
    whole = n_features - n_features % 8
    for lane in range(count, count + 7):
        block.rows[lane] = block.rows[0]
    for lane in range(0, count, 8):
        for feature in range(0, whole, 8):
            transpose_tile(
                block.values, feature * stride + lane, stride, reference, block.rows, lane, feature
            )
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


@kernel
def scan_directly(
    reference: NDArray[Any],
    queries: Floats,
    excluded: Integers,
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
            clear(top, index - first)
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
