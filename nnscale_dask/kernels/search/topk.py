"""The top-k reduction: the k smallest (distance, row) pairs, so that ties go to the lowest row.

A short list is kept sorted by branch-free vector moves. A long one is an unsorted buffer, pruned
when it fills and sorted once at the end. Lists lie side by side, `stride` apart.
"""

from typing import NamedTuple

import numpy as np

from ..runtime.jit import SPARE, Floats, Integers, aligned, constructor, inline, kernel, subroutine
from ..runtime.simd import (
    Lanes,
    bit_count,
    bits,
    item,
    lane_max,
    lane_min,
    larger,
    load,
    lowest_bit,
    select,
    shift_in,
    smaller,
    splat,
    store,
)

NO_ROW = np.iinfo(np.int64).max  # Fills a list that has seen fewer than k rows.
NO_ROWS = np.zeros(0, np.int64)  # As the rows to exclude: none.
NO_BOUNDS = np.zeros(0)
LONGEST_SORTED = 16
BATCH = 32  # A buffer always has room for this many more.
_WIDTH = 8
_LONGEST_COUNTING_SORT = 160
_FULLEST_BUCKET = 24


class TopK(NamedTuple):
    distances: Floats  # Two lists more than asked for, as scratch.
    rows: Integers
    counts: Integers
    bounds: Floats  # The k-th distance is at most this.
    k: int
    stride: int


@constructor
def new_lists(n_lists: int, k: int) -> TopK:
    stride = -(-(k if k <= LONGEST_SORTED else k + k // 2 + 2 * BATCH) // _WIDTH) * _WIDTH
    size = (n_lists + 2) * stride + BATCH + SPARE
    distances, rows = aligned(np.empty(size)), aligned(np.empty(size, np.int64))
    return TopK(distances, rows, np.empty(n_lists, np.int64), np.empty(n_lists), k, stride)


@inline
def bound_of(bounds: Floats, query: int) -> float:
    return item(bounds, query) if bounds.size else np.inf


@inline
def clear(top: TopK, slot: int, bound: float) -> None:
    """Rows beyond `bound` may then be passed over."""
    top.counts[slot], top.bounds[slot] = 0, bound
    if top.k <= LONGEST_SORTED:
        for offset in range(slot * top.stride, (slot + 1) * top.stride, _WIDTH):
            store(top.distances, offset, splat(np.inf, _WIDTH))
            store(top.rows, offset, splat(NO_ROW, _WIDTH))


@inline
def _precedes(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@subroutine
def _heap_sort(distances: Floats, rows: Integers, size: int) -> None:
    """Tied rows mostly come in order, and are then left as they are."""
    end = 1
    while end < size and _precedes(distances[end - 1], rows[end - 1], distances[end], rows[end]):
        end += 1
    if end >= size:
        return
    parent = size // 2
    while size > 1:
        if parent:
            parent -= 1
            distance, row = distances[parent], rows[parent]
        else:
            size -= 1
            distance, row = distances[size], rows[size]
            distances[size], rows[size] = distances[0], rows[0]
        hole = parent
        while hole < size // 2:
            child = 2 * hole + 1
            if child + 1 < size:
                child += _precedes(distances[child], rows[child], distances[child + 1], rows[child + 1])
            if not _precedes(distance, row, distances[child], rows[child]):
                break
            distances[hole], rows[hole] = distances[child], rows[child]
            hole = child
        distances[hole], rows[hole] = distance, row


@subroutine
def _bucket_sort(top: TopK, base: int, count: int, scratch: int) -> None:
    """Spread the entries over as many even buckets, which leaves them nearly in order."""
    distances, rows, ends = top.distances[base:], top.rows[base:], top.rows[scratch + top.stride :]
    highest, lowest, second = 0.0, np.inf, np.inf
    for index in range(count):
        distance = top.distances[scratch + index] = distances[index]
        top.rows[scratch + index], ends[index] = rows[index], 0
        highest, lowest, second = (
            max(highest, distance),
            min(lowest, distance),
            min(second, max(lowest, distance)),
        )
    # From the second lowest, since a row's distance to itself is far below the rest.
    scale = (count - 1) / (highest - second)
    if not 0 < scale < np.inf:
        _heap_sort(distances, rows, count)
        return
    for index in range(count):
        ends[np.uint64(max(distances[index] - second, 0.0) * scale)] += 1
    total = 0
    for bucket in range(count):
        total, ends[bucket] = total + ends[bucket], total
    for index in range(scratch, scratch + count):
        distance = item(top.distances, index)
        own = np.uint64(max(distance - second, 0.0) * scale)
        place = np.uint64(ends[own])
        distances[place], rows[place] = distance, item(top.rows, index)
        ends[own] += 1
    start = 0
    for bucket in range(count):
        if ends[bucket] - start > _FULLEST_BUCKET:
            _heap_sort(distances[start:], rows[start:], ends[bucket] - start)
        start = ends[bucket]
    for index in range(1, count):
        distance, row, hole = item(distances, index), item(rows, index), index
        while hole and _precedes(distance, row, item(distances, hole - 1), item(rows, hole - 1)):
            distances[np.uint64(hole)], rows[np.uint64(hole)] = (
                item(distances, hole - 1),
                item(rows, hole - 1),
            )
            hole -= 1
        distances[np.uint64(hole)], rows[np.uint64(hole)] = distance, row


@subroutine
def _sort(top: TopK, slot: int) -> None:
    """Sort a buffer and cut it to k. Each entry's place is the count of those before it."""
    base, count, scratch = slot * top.stride, top.counts[slot], len(top.counts) * top.stride
    if count > _LONGEST_COUNTING_SORT:
        _bucket_sort(top, base, count, scratch)
    else:
        for block in range(0, count, BATCH):
            store(top.distances, scratch + block, load(top.distances, base + block, BATCH))
            store(top.rows, scratch + block, load(top.rows, base + block, BATCH))
        top.rows[base : base + count] = -1
        for block in range(0, count, BATCH):
            distances, places = load(top.distances, scratch + block, BATCH), splat(np.int64(0), BATCH)
            for other in range(scratch, scratch + count):
                places = select(item(top.distances, other) < distances, places + 1, places)
            spare = scratch + top.stride - BATCH
            store(top.rows, spare, places + base)
            for lane in range(min(BATCH, count - block)):
                place, row = np.uint64(item(top.rows, spare + lane)), item(top.rows, scratch + block + lane)
                distance = item(top.distances, scratch + block + lane)
                # Equal distances share a first place, and line up behind it by row.
                while top.rows[place] >= 0:
                    row, top.rows[place] = max(row, top.rows[place]), min(row, top.rows[place])
                    place += np.uint64(1)
                top.distances[place], top.rows[place] = distance, row
    top.counts[slot] = min(count, top.k)


@subroutine
def prune(top: TopK, slot: int) -> None:
    """Bring a buffer's bound down to about its k-th distance, by interpolating between counts."""
    base, count, k = slot * top.stride, top.counts[slot], top.k
    if count < k:  # Always so for a sorted list.
        return
    store(top.distances, base + count, splat(item(top.distances, base), BATCH))
    lowest = highest = load(top.distances, base, BATCH)
    for block in range(base + BATCH, base + count, BATCH):
        distances = load(top.distances, block, BATCH)
        lowest, highest = smaller(lowest, distances), larger(highest, distances)
    store(top.distances, base + count, splat(np.inf, BATCH))
    low, high, below, within, spare = lane_min(lowest), lane_max(highest), 0, count, k // 16
    for _ in range(8):
        if within <= k + spare:
            break
        guess = low + (high - low) * min(0.9, max(0.1, (k + spare / 2 - below) / (within - below)))
        found = 0
        for block in range(base, base + count, BATCH):
            found += bit_count(bits(load(top.distances, block, BATCH) <= guess))
        if not guess < high:
            break
        low, below, high, within = (guess, found, high, within) if found < k else (low, below, guess, found)
    kept = np.uint64(base)
    for index in range(base, base + count):
        distance = item(top.distances, index)
        top.distances[kept], top.rows[kept] = distance, item(top.rows, index)
        kept += np.uint64(distance <= high)
    top.counts[slot], top.bounds[slot] = within, high
    if within > k + k // 4:  # Many ties, which only their rows can settle.
        _sort(top, slot)
        top.bounds[slot] = top.distances[base + k - 1]


@inline
def _set_count(top: TopK, slot: int, count: int) -> None:
    """After appending up to BATCH entries to a buffer."""
    top.counts[np.uint64(slot)] = count
    if count >= (top.k + top.k // 2 if item(top.bounds, slot) < np.inf else top.k):
        prune(top, slot)


@inline
def _insert(top: TopK, slot: int, distance: float, row: int) -> None:
    base = slot * top.stride
    carried_distances, carried_rows = splat(distance, _WIDTH), splat(row, _WIDTH)
    for offset in range(base, base + top.stride, _WIDTH):
        distances, rows = load(top.distances, offset, _WIDTH), load(top.rows, offset, _WIDTH)
        moves = _precedes(distance, row, distances, rows)
        distances_below, rows_below = carried_distances, carried_rows
        # A lane that moves takes the later of the newcomer and its lower neighbour.
        carried_distances, carried_rows = select(moves, distances, distance), select(moves, rows, row)
        store(top.distances, offset, select(moves, shift_in(distances_below, carried_distances), distances))
        store(top.rows, offset, select(moves, shift_in(rows_below, carried_rows), rows))
    top.bounds[np.uint64(slot)] = min(item(top.bounds, slot), item(top.distances, base + top.k - 1))


@inline
def offer(top: TopK, slot: int, distance: float, row: int) -> None:
    if top.k <= LONGEST_SORTED:
        _insert(top, slot, distance, row)
        return
    end = np.uint64(slot * top.stride + item(top.counts, slot))
    top.distances[end], top.rows[end] = distance, row
    _set_count(top, slot, item(top.counts, slot) + 1)


@inline
def offer_batch(top: TopK, slot: int, distances: Lanes, rows: Integers, first_row: int, lanes: int) -> None:
    """Offer the BATCH lanes whose bits are set, with rows[first_row + lane]."""
    spill, end = len(top.distances) - BATCH, slot * top.stride + item(top.counts, slot)
    store(top.distances, spill, distances)
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        distance, row = item(top.distances, spill + lane), item(rows, first_row + lane)
        if top.k <= LONGEST_SORTED:
            _insert(top, slot, distance, row)
        else:
            top.distances[np.uint64(end)], top.rows[np.uint64(end)] = distance, row
            end += 1
    if top.k > LONGEST_SORTED:
        _set_count(top, slot, end - slot * top.stride)


@inline
def emit(top: TopK, slot: int, distances: Floats, rows: Integers, query: int) -> None:
    """Write a list, nearest first, into row `query` of the results."""
    count = top.k
    if top.k > LONGEST_SORTED:
        prune(top, slot)
        _sort(top, slot)
        count = top.counts[slot]
        distances[query, count:], rows[query, count:] = np.inf, NO_ROW
    for rank in range(count):
        distances[np.uint64(query), np.uint64(rank)] = item(top.distances, slot * top.stride + rank)
        rows[np.uint64(query), np.uint64(rank)] = item(top.rows, slot * top.stride + rank)


@kernel
def merge_lists(
    k: int, distances: Floats, rows: Integers, other_distances: Floats, other_rows: Integers
) -> tuple[Floats, Integers]:
    """The first k of two sorted lists per query, or all if they are fewer."""
    length, other_length = rows.shape[1], other_rows.shape[1]
    shape = len(rows), min(k, length + other_length)
    merged_distances, merged_rows = np.empty(shape), np.empty(shape, np.int64)
    for query in range(len(rows)):
        own = 0
        for rank in range(shape[1]):
            other = rank - own
            ours = (distances[query, own], rows[query, own]) if own < length else (np.inf, NO_ROW)
            theirs = (
                (other_distances[query, other], other_rows[query, other]) if other < other_length else ours
            )
            is_ours = own < length and not _precedes(*theirs, *ours)
            merged_distances[query, rank], merged_rows[query, rank] = ours if is_ours else theirs
            own += is_ours
    return merged_distances, merged_rows
