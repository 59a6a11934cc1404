"""Candidates that passed a screen, held until their bounds show that an exact distance is needed.

A list keeps every row that may lie within its reach, which only ever shrinks. A hopeful list shrinks it on a
guess. So its answer stands only if its k-th exact distance turns out to be within that reach.

Bounds are float32, in one unit. Rounding keeps their order, so it loses no candidate.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import Floats, Integers, constructor, inline, kernel, plain_int, subroutine
from ..runtime.simd import (
    bit_count,
    bits,
    item,
    load,
    prefetch,
    select,
    splat,
)
from .codes import SLACK, fetch_row
from .direct_scan import N_AHEAD, ROWS_TOGETHER, new_columns, offer_rows
from .distance import BLOCK, Columns, Metric
from .topk import NO_ROW, TopK, clear, emit, new_lists, prune

Single = np.float32
CANDIDATE = np.dtype([("lower", np.float32), ("upper", np.float32), ("row", np.uint32)])
_LINE_CANDIDATES = 64 // CANDIDATE.itemsize
MOST_ROWS = 2**32
FEWEST_NEW = 16  # Candidates between one tightening and the next.
_N_MARKS = 32
# Shares of a reach to try at once. Each cuts it by a fifth less than the one before, down to a thousandth.
_MARKS = (1 - 0.8 ** np.arange(1, _N_MARKS + 1)).astype(np.float32)
_FLOAT32_SPACING = 2.0**-149  # Near zero.


class Shortlists(NamedTuple):
    """A slot for each query. Padding has query -1."""

    queries: Integers
    excluded: Integers
    reach: NDArray[np.float32]
    counts: Integers
    limits: Integers  # The count at which a list is next tightened.
    candidates: NDArray[np.void]  # (slot, place)
    k: int
    unit: float
    spare_ranks: int  # Beyond those that the share of rows seen calls for. With k, nothing is guessed.
    caution: float  # The share of a code's error that an upper bound allows for. With 1, nothing is guessed.


class Exact(NamedTuple):
    """What rechecks read, and the results that they write."""

    reference: NDArray[Any]
    queries: NDArray[Any]
    metric: Metric
    distances: Floats
    rows: Integers


class Scratch(NamedTuple):
    top: TopK
    query: Floats
    due: Integers
    block: Columns


@constructor
def new_scratch(k: int, capacity: int, n_features: int) -> Scratch:
    return Scratch(
        new_lists(plain_int(1), k),
        np.empty(n_features),
        np.empty(capacity + 1, np.int64),
        new_columns(n_features, plain_int(BLOCK)),
    )


@inline
def reach_of(lists: Shortlists, slot: int) -> float:
    """As a distance, rounded up."""
    return (np.float64(lists.reach[slot]) * (1 + SLACK) + _FLOAT32_SPACING) * lists.unit


@inline
def fetch_list(lists: Shortlists, slot: int) -> None:
    """Bring its end into cache, and the rest too if it may soon be tightened."""
    count, base = item(lists.counts, slot), slot * lists.candidates.shape[1]
    start = 0 if count + FEWEST_NEW // 2 >= item(lists.limits, slot) else count
    for place in range(start, count + 2 * _LINE_CANDIDATES, _LINE_CANDIDATES):
        prefetch(lists.candidates, base + place)


@inline
def admit(lists: Shortlists, slot: int, row: int, lower: Single, upper: Single) -> bool:
    """Add a candidate, if it is within reach. True means that the list must be tightened."""
    count = item(lists.counts, slot)
    candidate = lists.candidates[np.uint64(slot), np.uint64(count)]
    candidate.lower, candidate.upper, candidate.row = lower, upper, row
    count += lower <= item(lists.reach, slot)
    lists.counts[np.uint64(slot)] = count
    return count == item(lists.limits, slot)


@inline
def safe_rank(lists: Shortlists, share_seen: float) -> int:
    """Rows come in random order, so those seen hold a binomial number of the k nearest. This is seldom reached."""
    expected = lists.k * share_seen
    deviation = math.sqrt(expected * max(1 - share_seen, 0.0))
    return min(lists.k, int(expected + 3 * deviation) + lists.spare_ranks)


@inline
def _covering(candidates: NDArray[Any], count: int, rank: int, reach: Single) -> Single:
    """The lowest of some marks below `reach` that covers `rank` upper bounds, or else `reach`."""
    top = reach
    if not reach < np.inf:
        top = np.float32(0)
        for index in range(count):
            if candidates[index].upper < np.inf:
                top = max(top, candidates[index].upper / _MARKS[-2])
    marks, covered = load(_MARKS, 0, _N_MARKS) * top, splat(np.int32(0), _N_MARKS)
    for index in range(count):
        covered = select(candidates[np.uint64(index)].upper <= marks, covered + 1, covered)
    n_short = bit_count(bits(covered < rank))
    return item(_MARKS, n_short) * top if n_short < _N_MARKS else reach


@subroutine
def tighten(lists: Shortlists, slot: int, share_seen: float) -> bool:
    """Shrink a list's reach, and drop what lies beyond. True means that it is still crowded, and needs a recheck."""
    candidates, count, kept = lists.candidates[slot], lists.counts[slot], 0
    reach = lists.reach[slot] = _covering(candidates, count, safe_rank(lists, share_seen), lists.reach[slot])
    for index in range(count):
        candidate, place = candidates[np.uint64(index)], candidates[np.uint64(kept)]
        lower = candidate.lower
        place.lower, place.upper, place.row = lower, candidate.upper, candidate.row
        kept += lower <= reach
    lists.counts[slot] = kept
    lists.limits[slot] = min(kept + max(FEWEST_NEW, kept // 2), len(candidates))
    return 8 * kept > 7 * len(candidates)


@inline
def _likeliest_first(lists: Shortlists, slot: int, due: Integers) -> None:
    """Fill `due` with the list's places, first those whose upper bound is within reach."""
    candidates, front, back = lists.candidates[slot], 0, lists.counts[slot] - 1
    for index in range(lists.counts[slot]):
        due[np.uint64(front)] = due[np.uint64(back)] = index
        is_likely = candidates[np.uint64(index)].upper <= lists.reach[slot]
        front, back = front + is_likely, back - (not is_likely)


@subroutine
def recheck(lists: Shortlists, slot: int, exact: Exact, scratch: Scratch) -> int:
    """Write a list's k nearest to the results, and return how many rows that read.

    The likeliest go first, which rules out many others.
    """
    candidates, n_listed = lists.candidates[slot], lists.counts[slot]
    top, query, due, block = scratch
    first, own = plain_int(0), exact.queries[lists.queries[slot]]
    for feature in range(len(query)):
        query[feature] = own[feature]
    clear(top, first, reach_of(lists, slot))
    _likeliest_first(lists, slot, due)
    turn, n_read = 0, 0
    while turn < n_listed:
        count, reach = plain_int(0), np.float32(top.bounds[0] / lists.unit)
        while turn < n_listed and count < BLOCK:
            candidate = candidates[np.uint64(item(due, turn))]
            block.rows[np.uint64(count)] = candidate.row
            count += candidate.lower <= reach
            turn += 1
        for ahead in range(N_AHEAD):
            block.rows[np.uint64(count + ahead)] = candidates[item(due, min(turn + ahead, n_listed - 1))].row
        if count:
            offer_rows(exact.reference, count, block, query, exact.metric, top, first)
            prune(top, first)
        n_read += count
    emit(top, first, exact.distances, exact.rows, lists.queries[slot])
    return n_read


@subroutine
def keep_nearest(lists: Shortlists, slot: int, exact: Exact) -> None:
    """Cut a list to the rows that its recheck found."""
    query = lists.queries[slot]
    lists.counts[slot], lists.limits[slot] = 0, lists.k + FEWEST_NEW
    for rank in range(lists.k):
        distance = np.float32(exact.distances[query, rank] / lists.unit)
        if exact.rows[query, rank] != NO_ROW:
            admit(lists, slot, exact.rows[query, rank], distance, distance)
    lists.reach[slot] = min(lists.reach[slot], distance)


@subroutine
def _settle(lists: Shortlists, start: int, lowest: Integers) -> None:
    for slot in range(start, start + len(lowest)):
        for _ in range(2):  # The second cut is the finer.
            tighten(lists, slot, 1.0)
        row = MOST_ROWS
        for index in range(lists.counts[slot]):
            row = min(row, plain_int(lists.candidates[slot, index].row))
        lowest[slot - start] = row


@kernel
def settle_lists(lists: Shortlists, start: int, stop: int) -> Integers:
    """Tighten lists that have seen all their rows. Returns the lowest row of each.

    Lists that share it are likely to share many, which are in cache if those lists are rechecked in turn.
    """
    lowest = np.empty(stop - start, np.int64)
    _settle(lists, start, lowest)
    return lowest


@subroutine
def _recheck_in_turn(lists: Shortlists, slots: Integers, exact: Exact, scratch: Scratch) -> int:
    n_read = 0
    for turn, slot in enumerate(slots):
        following, later = slots[min(turn + 1, len(slots) - 1)], slots[min(turn + 2, len(slots) - 1)]
        for index in range(0, lists.counts[later], _LINE_CANDIDATES):
            prefetch(lists.candidates, later * lists.candidates.shape[1] + index)
        fetch_row(exact.queries, lists.queries[following])
        fetch_row(exact.distances, lists.queries[following])
        fetch_row(exact.rows, lists.queries[following])
        _likeliest_first(lists, following, scratch.due)
        n_fetched = min(lists.counts[following], ROWS_TOGETHER)  # A recheck looks ahead for the rest.
        for place in scratch.due[:n_fetched]:
            fetch_row(exact.reference, plain_int(lists.candidates[following, place].row))
        n_read += recheck(lists, slot, exact, scratch)
    return n_read


@kernel
def recheck_lists(lists: Shortlists, slots: Integers, exact: Exact) -> int:
    """Write the results of these slots, and return how many rows that read."""
    scratch = new_scratch(lists.k, lists.candidates.shape[1], exact.queries.shape[1])
    return _recheck_in_turn(lists, slots, exact, scratch)
