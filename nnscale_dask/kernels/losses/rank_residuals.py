"""Complete cross-validation for numbers: sums, by rank, of how far a neighbour's value is from the row's own.

That difference is the residual. Each rank has two moments, averaged over the orderings of tied rows. The first is
the residual's square. The second is its absolute value if one row votes, and otherwise its product with the sum of
the nearer residuals. From them follows the squared error of a mean of any k rows, at every training size.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import Floats, Integers, constructor, inline, kernel, subroutine
from ..runtime.simd import Vector, fma, item, lanes_of, load, select, splat, store
from .folds import N_FOLDS
from .group_ranks import RankedGroups
from .rank_losses import Entries, Lists, is_tied, list_entries

N_MOMENTS = 2
_ALL = N_FOLDS  # In place of a fold: none is left out.
_NOWHERE = N_FOLDS + 1  # What a fold must not see is added here, which spares the inner loop a branch.
MOMENT_ROWS = N_FOLDS + 2


class EntryValues(NamedTuple):
    """The rows' values in order of entry, ascending within each, so that an entry of any size is read at once."""

    first: Integers  # Each entry's first row, then the number of rows.
    values: Floats
    means: Floats  # Of each entry.
    scatters: Floats  # Its sum of squared deviations from that mean.
    running: Floats  # The sum of the deviations before each row, then of all.


class _Walk(NamedTuple):
    """Each field is by fold. The last place of those about the tie is for all the folds."""

    places: Integers  # Where the fold's moments would start, if the rows that it has dropped had ranks.
    dropped: Floats  # The sum of those rows' residuals.
    tied_rows: Integers
    tied_sums: Floats
    tied_squares: Floats
    tied_absolutes: Floats


@constructor
def _new_walk() -> _Walk:
    size = N_FOLDS + 1
    return _Walk(
        np.zeros(size, np.int64),
        np.zeros(size),
        np.zeros(size, np.int64),
        np.zeros(size),
        np.zeros(size),
        np.zeros(size),
    )


@inline
def _start(walk: _Walk, own_fold: int, n_ranks: int) -> None:
    for fold in range(N_FOLDS + 1):
        walk.places[fold] = fold * n_ranks
        walk.dropped[fold] = 0
    walk.places[own_fold] = _NOWHERE * n_ranks


@inline
def _pair(first: float, second: float) -> Vector:
    return select(lanes_of(1, N_MOMENTS), splat(first, N_MOMENTS), second)


@inline
def _add_single(
    walk: _Walk, fold: int, rank: int, square: float, second: float, residual: float, moments: Floats
) -> None:
    """A row that ties with none. Without a fold, `second` loses `residual` times what that fold has dropped."""
    place = item(walk.places, fold)
    walk.places[np.uint64(fold)] = _NOWHERE * moments.shape[1]
    whole, slope = _pair(square, second), _pair(0.0, -residual)
    for without in range(N_FOLDS + 1):
        at = N_MOMENTS * (item(walk.places, without) + rank)
        store(moments, at, load(moments, at, N_MOMENTS) + fma(slope, item(walk.dropped, without), whole))
    walk.places[np.uint64(fold)] = place - 1
    walk.dropped[np.uint64(fold)] += residual


@inline
def _join_tie(walk: _Walk, fold: int, n_rows: int, total: float, squares: float, absolutes: float) -> None:
    for place in (np.uint64(fold), np.uint64(_ALL)):
        walk.tied_rows[place] += n_rows
        walk.tied_sums[place] += total
        walk.tied_squares[place] += squares
        walk.tied_absolutes[place] += absolutes


@subroutine
def _add_tie(walk: _Walk, own_fold: int, rank: int, nearer: float, is_mean: bool, moments: Floats) -> None:
    """`nearer` is the sum of the residuals before the tie. It leaves the walk ready for the next tie."""
    n_ranks = moments.shape[1]
    all_rows, all_sums = walk.tied_rows[_ALL], walk.tied_sums[_ALL]
    all_squares, all_absolutes = walk.tied_squares[_ALL], walk.tied_absolutes[_ALL]
    _clear_tie(walk, _ALL)
    for fold in range(N_FOLDS + 1):
        size = all_rows - walk.tied_rows[fold]
        if size and fold != own_fold:
            total, squares, share = (
                all_sums - walk.tied_sums[fold],
                all_squares - walk.tied_squares[fold],
                1 / size,
            )
            second, of_a_pair = (all_absolutes - walk.tied_absolutes[fold]) * share, 0.0
            if is_mean:
                second = (nearer - walk.dropped[fold]) * total * share
                of_a_pair = (total * total - squares) * share / max(size - 1, 1)
            first = walk.places[fold] + rank
            whole, step = _pair(squares * share, second), _pair(0.0, of_a_pair)
            for before in range(min(size, (fold + 1) * n_ranks - first)):
                at = N_MOMENTS * (first + before)
                store(moments, at, load(moments, at, N_MOMENTS) + fma(step, float(before), whole))
        walk.places[fold] -= walk.tied_rows[fold]
        walk.dropped[fold] += walk.tied_sums[fold]
        _clear_tie(walk, fold)


@inline
def _clear_tie(walk: _Walk, fold: int) -> None:
    walk.tied_rows[fold] = 0
    walk.tied_sums[fold] = walk.tied_squares[fold] = walk.tied_absolutes[fold] = 0


@inline
def _absolute_sum(known: EntryValues, entry: int, own: float) -> float:
    """Of the entry's residuals. Those below zero are found by bisection."""
    start, stop = item(known.first, entry), item(known.first, entry + 1)
    low, high = start, stop
    while low < high:
        middle = (low + high) // 2
        if item(known.values, middle) < own:
            low = middle + 1
        else:
            high = middle
    below = item(known.running, low) - item(known.running, start)
    above = item(known.running, stop) - item(known.running, low)
    return above - below + (item(known.means, entry) - own) * ((stop - low) - (low - start))


@subroutine
def _add_row(
    entries: Entries,
    known: EntryValues,
    listed: Integers,
    ends: Integers,
    own_entry: int,
    own: float,
    is_mean: bool,
    walk: _Walk,
    moments: Floats,
) -> None:
    own_fold = entries.folds[own_entry]
    _start(walk, own_fold, moments.shape[1])
    rank, start, nearer = 0, 0, 0.0
    for end in ends:
        entry = item(listed, start)
        if end == start + 1 and item(entries.counts, entry) == 1 and entry != own_entry:
            residual, fold = item(known.means, entry) - own, item(entries.folds, entry)
            if is_mean:
                _add_single(walk, fold, rank, residual * residual, residual * nearer, residual, moments)
            else:
                _add_single(walk, fold, rank, residual * residual, abs(residual), 0.0, moments)
            rank, nearer = rank + 1, nearer + residual
        else:
            for index in range(start, end):
                entry = item(listed, index)
                count, residual = item(entries.counts, entry), item(known.means, entry) - own
                squares = item(known.scatters, entry) + count * residual * residual
                absolutes = 0.0 if is_mean else _absolute_sum(known, entry, own)
                n_others = count - 1 if entry == own_entry else count  # Its own residual is zero.
                _join_tie(walk, item(entries.folds, entry), n_others, count * residual, squares, absolutes)
            n_tied, total = walk.tied_rows[_ALL], walk.tied_sums[_ALL]
            _add_tie(walk, own_fold, rank, nearer, is_mean, moments)
            rank, nearer = rank + n_tied, nearer + total
        start = end


@kernel
def add_rank_moments(
    entries: Entries,
    known: EntryValues,
    rows: Integers,
    lists: Lists,
    is_mean: bool,
    moments: Floats,
    is_short: NDArray[np.bool_],
) -> None:
    """Add the rows to moments[fold left out, then none, then scrap; rank; moment]. `lists` has each row's entry.

    A row whose list is too short adds nothing. If it `is_mean`, several rows vote.
    """
    listed, ends = np.empty(len(entries.counts), np.int64), np.empty(lists.points.shape[1], np.int64)
    walk, n_ends = _new_walk(), 0
    for index, row in enumerate(rows):
        number = lists.numbers[index]
        if not index or number != lists.numbers[index - 1]:
            n_ends = list_entries(entries, lists, number, moments.shape[1], listed, ends)
        is_short[index] = not n_ends
        own_entry, own = lists.entries[index], known.values[row]
        _add_row(entries, known, listed, ends[:n_ends], own_entry, own, is_mean, walk, moments)


@kernel
def add_group_moments(ranked: RankedGroups, chosen: Integers, own_folds: Integers, moments: Floats) -> None:
    """The same for the chosen queries, where the nearest group votes."""
    walk, n_ranks = _new_walk(), moments.shape[1]
    for index in chosen:
        distances, groups, count = ranked.distances[index], ranked.groups[index], ranked.counts[index]
        squares, absolutes = ranked.losses[0, index], ranked.losses[1, index]
        _start(walk, own_folds[index], n_ranks)
        start = 0
        while start < min(count, n_ranks):
            stop = start + 1
            while stop < count and is_tied(distances[stop], distances[stop - 1]):
                stop += 1
            if stop == start + 1:
                _add_single(
                    walk, groups[start] % N_FOLDS, start, squares[start], absolutes[start], 0.0, moments
                )
            else:
                for rank in range(start, stop):
                    _join_tie(walk, groups[rank] % N_FOLDS, 1, 0.0, squares[rank], absolutes[rank])
                _add_tie(walk, own_folds[index], start, 0.0, False, moments)
            start = stop
