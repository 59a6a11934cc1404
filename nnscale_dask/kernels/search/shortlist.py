"""Candidates that passed a screen, held until their bounds show that an exact distance is needed."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import Floats, Integers, constructor, inline, plain_int, subroutine
from ..runtime.simd import convert, fma, lane_sum, load, prefetch, splat
from .direct_scan import new_columns, offer_rows
from .distance import BLOCK, Columns, Metric, key_limit
from .topk import TopK, clear, new_lists, offer, prune


class Shortlists(NamedTuple):
    """One for each slot of a tile of queries."""

    exact: TopK
    uppers: TopK  # The k smallest upper bounds.
    reach: Floats  # No neighbour is farther than this.
    counts: Integers
    bounds: Floats  # (slot, candidate, lower or upper)
    rows: Integers
    due: Integers  # Scratch, for one slot's rows.
    block: Columns
    work: Integers  # Candidates seen, and exact distances found.


@inline
def capacity_for(k: int) -> int:
    return 16 * k + 256


@constructor
def new_shortlists(n_slots: int, k: int, n_features: int) -> Shortlists:
    return Shortlists(
        new_lists(n_slots, k),
        new_lists(n_slots, k),
        np.empty(n_slots),
        np.empty(n_slots, np.int64),
        np.empty((n_slots, capacity_for(k), 2)),
        np.empty((n_slots, capacity_for(k)), np.int64),
        np.empty(capacity_for(k) + 1, np.int64),
        new_columns(n_features, plain_int(BLOCK)),
        np.zeros(2, np.int64),
    )


@inline
def reset(lists: Shortlists, slot: int, bound: float) -> None:
    clear(lists.exact, slot, bound)
    clear(lists.uppers, slot, bound)
    lists.reach[slot], lists.counts[slot] = bound, 0


@inline
def _may_enter(reference: NDArray[Any], row: int, next_row: int, query: Floats, reach: float) -> bool:
    """A second, finer screen: the Euclidean sum along the row, in any order, which needs no transposing."""
    n_features, squares = reference.shape[1], splat(0.0, 32)
    for feature in range(0, n_features - 31, 32):
        for line in range(0, 32, 64 // reference.itemsize):
            prefetch(reference, next_row * n_features + feature + line)
        gaps = convert(load(reference, row * n_features + feature, 32), np.float64) - load(query, feature, 32)
        squares = fma(gaps, gaps, squares)
    return lane_sum(squares) <= key_limit(reach, 2.0)


@subroutine
def recheck(lists: Shortlists, slot: int, reference: NDArray[Any], query: Floats, metric: Metric) -> None:
    """Empty a shortlist into the exact list. The likeliest go first, which rules out many others."""
    prune(lists.uppers, slot)
    lists.reach[slot] = min(lists.reach[slot], lists.uppers.bounds[slot])
    likely, n_candidates = lists.reach[slot], lists.counts[slot]
    count = plain_int(0)
    for is_first_round in (True, False):
        n_due = 0
        for index in range(n_candidates):
            lists.due[n_due] = lists.rows[slot, index]
            is_due = (lists.bounds[slot, index, 1] <= likely) == is_first_round
            n_due += is_due & (lists.bounds[slot, index, 0] <= lists.reach[slot])
        for index in range(n_due):
            row = lists.block.rows[count] = lists.due[index]
            count += (
                is_first_round
                or metric.power != 2
                or _may_enter(reference, row, lists.due[min(index + 2, n_due - 1)], query, lists.reach[slot])
            )
            if count == BLOCK or (count and index == n_due - 1):
                offer_rows(reference, count, lists.block, query, metric, lists.exact, slot)
                prune(lists.exact, slot)
                lists.reach[slot] = min(lists.reach[slot], lists.exact.bounds[slot])
                count = 0
        lists.work[1] += n_due
    lists.counts[slot] = 0


@inline
def admit(lists: Shortlists, slot: int, row: int, lower: float, upper: float) -> bool:
    """Add a candidate. True means that the list is crowded, and needs a recheck."""
    lists.work[0] += 1
    count = lists.counts[slot]
    lists.bounds[slot, count, 0], lists.bounds[slot, count, 1], lists.rows[slot, count] = lower, upper, row
    lists.counts[slot] = count + 1
    if upper < lists.reach[slot]:
        offer(lists.uppers, slot, upper, row)
        lists.reach[slot] = min(lists.reach[slot], lists.uppers.bounds[slot])
    if count + 1 < lists.rows.shape[1]:
        return False
    kept = 0
    for index in range(count + 1):
        lower, upper = lists.bounds[slot, index, 0], lists.bounds[slot, index, 1]
        lists.bounds[slot, kept, 0], lists.bounds[slot, kept, 1] = lower, upper
        lists.rows[slot, kept] = lists.rows[slot, index]
        kept += lower <= lists.reach[slot]
    lists.counts[slot] = kept
    return 4 * kept > 3 * count
