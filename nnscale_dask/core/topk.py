"""The top-k reduction: the k smallest (distance, row) pairs, so that ties go to the lowest row.

Lists live side by side in two flat arrays; `base` is where one starts. A short list is kept
sorted by branch-free vector moves, a long one as a heap with its worst entry first.
"""

from typing import NamedTuple

import numpy as np

from .jit import Floats, Integers, inline, kernel, subroutine
from .simd import item, load, select, shift_in, splat, store

NO_ROW = np.iinfo(np.int64).max  # Fills a list that has seen fewer than k rows.
_WIDTH = 8
_LONGEST_SORTED = 384


class TopK(NamedTuple):
    distances: Floats
    rows: Integers
    k: int
    stride: int


@kernel
def new_lists(n_lists: int, k: int) -> TopK:
    stride = -(-k // _WIDTH) * _WIDTH
    return TopK(np.empty(n_lists * stride), np.empty(n_lists * stride, np.int64), k, stride)


@inline
def clear(top: TopK, base: int) -> None:
    for offset in range(base, base + top.stride, _WIDTH):
        store(top.distances, offset, splat(np.inf, _WIDTH))
        store(top.rows, offset, splat(NO_ROW, _WIDTH))


@inline
def worst(top: TopK, base: int) -> float:
    """The k-th distance so far."""
    return item(top.distances, base + (top.k - 1 if top.k <= _LONGEST_SORTED else 0))


@inline
def _precedes(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@subroutine
def _sink(top: TopK, base: int, size: int, distance: float, row: int) -> None:
    """Replace the worst entry of a heap."""
    distances, rows = top.distances, top.rows
    hole = base
    while hole - base < size // 2:
        child = 2 * hole - base + 1
        if child + 1 < base + size:
            child += _precedes(distances[child], rows[child], distances[child + 1], rows[child + 1])
        if not _precedes(distance, row, distances[child], rows[child]):
            break
        distances[hole], rows[hole] = distances[child], rows[child]
        hole = child
    distances[hole], rows[hole] = distance, row


@inline
def offer(top: TopK, base: int, distance: float, row: int) -> None:
    if top.k > _LONGEST_SORTED:
        if _precedes(distance, row, top.distances[base], top.rows[base]):
            _sink(top, base, top.k, distance, row)
        return
    carried_distances, carried_rows = splat(distance, _WIDTH), splat(row, _WIDTH)
    for offset in range(base, base + top.stride, _WIDTH):
        distances, rows = load(top.distances, offset, _WIDTH), load(top.rows, offset, _WIDTH)
        moves = _precedes(distance, row, distances, rows)
        carried_below, rows_below = carried_distances, carried_rows
        # A lane that moves takes the later of the newcomer and its lower neighbour.
        carried_distances, carried_rows = select(moves, distances, distance), select(moves, rows, row)
        store(top.distances, offset, select(moves, shift_in(carried_below, carried_distances), distances))
        store(top.rows, offset, select(moves, shift_in(rows_below, carried_rows), rows))


@inline
def emit(top: TopK, base: int, distances: Floats, rows: Integers, query: int) -> None:
    """Write a list, nearest first, into row `query` of the results. This uses the list up."""
    if top.k <= _LONGEST_SORTED:
        for rank in range(top.k):
            distances[query, rank] = item(top.distances, base + rank)
            rows[query, rank] = item(top.rows, base + rank)
        return
    for rank in range(top.k - 1, -1, -1):
        distances[query, rank], rows[query, rank] = top.distances[base], top.rows[base]
        _sink(top, base, rank, top.distances[base + rank], top.rows[base + rank])
