"""Complete cross-validation: the loss of a vote whose k-th voter has a given rank among the other rows.

Averaged over the orderings of tied rows, these losses give the error at every training size.
Equal rows are held once, so that copies cost nothing.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import Floats, Integers, constructor, inline, kernel, subroutine
from ..runtime.simd import item
from .folds import N_FOLDS
from .mistakes import (
    Mistakes,
    Walk,
    add_single,
    add_tie,
    end_class,
    ends_class,
    join_tie,
    new_walk,
    start_walk,
)

TIE_TOLERANCE = 1e-11  # Distances this close, relatively, are equal ones that rounding has split.
_INNER, _TIED = range(2)


class Entries(NamedTuple):
    """Rows counted by (distinct point, class, fold), in order of point."""

    first: Integers  # Each point's first entry, then the number of entries.
    classes: Integers
    folds: Integers
    counts: Integers
    n_classes: int


class Lists(NamedTuple):
    """Some entries, each with its list of nearest distinct points, which starts with its own."""

    entries: Integers
    numbers: Integers  # Of each one's list.
    distances: Floats
    points: Integers


class _Election(NamedTuple):
    counts: Integers  # (inner or tied, class)
    present: Integers  # The other classes with a count.
    ways: Floats  # (own class, all others or one other; inner or tied; votes): scaled binomials
    table: Floats  # (two turns, classes tied with the own, inner votes, tied votes)
    losses: Floats  # By the number of inner voters.


@inline
def is_tied(distance: float, nearer: float) -> bool:
    return distance <= nearer * (1 + TIE_TOLERANCE)


@inline
def _fill_binomials(row: Floats, count: int, scale: float, most: int) -> None:
    """C(count, r) * scale^r, which stays in range where the plain binomial would not."""
    row[0] = 1.0
    for votes in range(most):
        row[votes + 1] = row[votes] * max(count - votes, 0) * scale / (votes + 1)


@subroutine
def _capped_ways(
    state: _Election, n_present: int, cap: int, n_inner: int, n_tied: int, scales: tuple[float, float]
) -> None:
    """Leave in table[0, 0] the ways for other classes to take votes, none over `cap`, times the own share."""
    n_ties = min(n_present, (n_inner + n_tied) // cap) + 1
    state.table[0, :n_ties, : n_inner + 1, : n_tied + 1] = 0
    state.table[0, 0, 0, 0] = 1.0
    for turn in range(n_present):
        old, new, label = turn % 2, 1 - turn % 2, state.present[turn]
        most_inner, most_tied = min(cap, state.counts[_INNER, label]), min(cap, state.counts[_TIED, label])
        _fill_binomials(state.ways[2, _INNER], state.counts[_INNER, label], scales[_INNER], most_inner)
        _fill_binomials(state.ways[2, _TIED], state.counts[_TIED, label], scales[_TIED], most_tied)
        state.table[new, :n_ties, : n_inner + 1, : n_tied + 1] = 0
        for ties in range(n_ties):
            for inner in range(n_inner + 1):
                for tied in range(n_tied + 1):
                    so_far = state.table[old, ties, inner, tied]
                    if so_far:
                        for more_tied in range(min(most_tied, n_tied - tied) + 1):
                            for more in range(min(most_inner, n_inner - inner, cap - more_tied) + 1):
                                ways = so_far * state.ways[2, _INNER, more] * state.ways[2, _TIED, more_tied]
                                state.table[
                                    new, ties + (more + more_tied == cap), inner + more, tied + more_tied
                                ] += ways
    for inner in range(n_inner + 1):
        for tied in range(n_tied + 1):
            share = 0.0
            for ties in range(n_ties):
                share += state.table[n_present % 2, ties, inner, tied] / (ties + 1)
            state.table[0, 0, inner, tied] = share


@subroutine
def _vote_losses(state: _Election, n_present: int, own: int, n_inner: int, n_tied: int, k: int) -> None:
    """The loss when s voters are drawn from the inner rows and k - s from the tied ones, for each s."""
    most_inner, most_tied = min(k - 1, n_inner), min(k, n_tied)
    scales, ways = (min(1.0, k / max(n_inner, 1)), min(1.0, k / n_tied)), state.ways
    _fill_binomials(ways[0, _INNER], state.counts[_INNER, own], scales[_INNER], most_inner)
    _fill_binomials(ways[0, _TIED], state.counts[_TIED, own], scales[_TIED], most_tied)
    _fill_binomials(ways[1, _INNER], n_inner - state.counts[_INNER, own], scales[_INNER], most_inner)
    _fill_binomials(ways[1, _TIED], n_tied - state.counts[_TIED, own], scales[_TIED], most_tied)
    state.losses[:] = 0
    for votes in range(
        -(-k // (n_present + 1)), min(k, state.counts[_INNER, own] + state.counts[_TIED, own]) + 1
    ):
        is_majority = 2 * votes > k
        if not is_majority:
            _capped_ways(
                state, n_present, votes, min(most_inner, k - votes), min(most_tied, k - votes), scales
            )
        for inner in range(k - most_tied, most_inner + 1):
            for own_tied in range(max(0, votes - inner), min(votes, k - inner) + 1):
                rest, rest_tied = inner - votes + own_tied, k - inner - own_tied
                others = (
                    ways[1, _INNER, rest] * ways[1, _TIED, rest_tied]
                    if is_majority
                    else state.table[0, 0, rest, rest_tied]
                )
                state.losses[inner] += ways[0, _INNER, votes - own_tied] * ways[0, _TIED, own_tied] * others
    _fill_binomials(ways[2, _INNER], n_inner, scales[_INNER], most_inner)
    _fill_binomials(ways[2, _TIED], n_tied, scales[_TIED], most_tied)
    for inner in range(k - most_tied, most_inner + 1):
        state.losses[inner] = 1 - state.losses[inner] / (ways[2, _INNER, inner] * ways[2, _TIED, k - inner])


@subroutine
def _add_votes(
    entries: Entries,
    listed: Integers,
    ends: Integers,
    own: int,
    without: int,
    k: int,
    state: _Election,
    sums: Floats,
) -> None:
    n_inner, n_present, start, own_class = 0, 0, 0, entries.classes[own]
    state.counts[:] = 0
    for end in ends:
        n_tied = 0
        for entry in listed[start:end]:
            count = (entries.counts[entry] - (entry == own)) * (entries.folds[entry] != without)
            if count:
                label = entries.classes[entry]
                if label != own_class and not state.counts[_INNER, label] + state.counts[_TIED, label]:
                    state.present[n_present] = label
                    n_present += 1
                state.counts[_TIED, label] += count
                n_tied += count
        if n_present and n_tied and n_inner + n_tied >= k:
            _vote_losses(state, n_present, own_class, n_inner, n_tied, k)
            for before in range(max(0, k - 1 - n_inner), min(n_tied, len(sums) - n_inner)):
                # The other k - 1 voters are any of the rows before this rank.
                scale = min(1.0, k / max(n_inner + before, 1))
                _fill_binomials(state.ways[2, _INNER], n_inner, scale, k - 1)
                _fill_binomials(state.ways[2, _TIED], before, scale, k - 1)
                loss = total = 0.0
                for inner in range(max(0, k - 1 - before), min(k - 1, n_inner) + 1):
                    chance = state.ways[2, _INNER, inner] * state.ways[2, _TIED, k - 1 - inner]
                    loss, total = loss + chance * state.losses[inner], total + chance
                sums[n_inner + before] += entries.counts[own] * loss / total
        for entry in listed[start:end]:
            label = entries.classes[entry]
            state.counts[_INNER, label] += state.counts[_TIED, label]
            state.counts[_TIED, label] = 0
        n_inner, start = n_inner + n_tied, end
        if n_inner >= len(sums):
            return


@inline
def list_entries(
    entries: Entries, lists: Lists, number: int, n_needed: int, listed: Integers, ends: Integers
) -> int:
    """List whole tie groups until they hold enough rows. Returns their number, or 0 if the list is too short."""
    n_listed, n_ends, n_rows = 0, 0, -1
    distances, points = lists.distances[number], lists.points[number]
    is_whole = len(points) == len(entries.first) - 1
    for rank in range(len(points)):
        point = item(points, rank)
        for entry in range(item(entries.first, point), item(entries.first, point + 1)):
            listed[np.uint64(n_listed)] = entry
            n_listed, n_rows = n_listed + 1, n_rows + item(entries.counts, entry)
        is_last = rank + 1 == len(points)
        if is_whole if is_last else not is_tied(item(distances, rank + 1), item(distances, rank)):
            ends[np.uint64(n_ends)] = n_listed
            n_ends += 1
            if is_last or n_rows >= n_needed:
                return n_ends
    return 0


@constructor
def _new_election(n_classes: int, k: int) -> _Election:
    # Inner and tied votes are each tabled up to k, so up to 2 k classes can hold one.
    table = np.zeros((2, min(n_classes, 2 * k) + 1, k + 1, k + 1))
    return _Election(
        np.zeros((2, n_classes), np.int64),
        np.zeros(n_classes, np.int64),
        np.zeros((3, 2, k + 1)),
        table,
        np.zeros(k),
    )


@kernel
def add_vote_losses(
    entries: Entries, lists: Lists, k: int, mistakes: Mistakes, is_short: NDArray[np.bool_]
) -> None:
    """The entries come class by class. One whose list is too short adds nothing."""
    listed, ends = np.empty(len(entries.counts), np.int64), np.empty(lists.points.shape[1], np.int64)
    state, n_ranks = _new_election(entries.n_classes, k), mistakes.n_ranks
    for index, own in enumerate(lists.entries):
        n_ends = list_entries(entries, lists, lists.numbers[index], n_ranks, listed, ends)
        is_short[index] = not n_ends
        for without in range(N_FOLDS + 1):
            if without != entries.folds[own]:
                sums = mistakes.of_class[without, :n_ranks]
                _add_votes(entries, listed, ends[:n_ends], own, without, k, state, sums)
        if ends_class(entries.classes, lists.entries, index):
            end_class(mistakes, entries.classes[own])


@subroutine
def _add_nearest(
    entries: Entries, listed: Integers, ends: Integers, own: int, walk: Walk, mistakes: Mistakes
) -> None:
    start_walk(walk, entries.folds[own], mistakes)
    rank, start, own_class, weight = 0, 0, entries.classes[own], float(entries.counts[own])
    for end in ends:
        entry = item(listed, start)
        if end == start + 1 and item(entries.counts, entry) == 1 and entry != own:
            loss = weight * (item(entries.classes, entry) != own_class)
            add_single(walk, item(entries.folds, entry), rank, loss, mistakes)
            rank += 1
        else:
            n_tied = n_wrong = 0
            for index in range(start, end):
                entry = item(listed, index)
                count = item(entries.counts, entry) - (entry == own)
                errors = count * (item(entries.classes, entry) != own_class)
                n_tied, n_wrong = n_tied + count, n_wrong + errors
                join_tie(walk, item(entries.folds, entry), count, weight * errors)
            add_tie(walk, rank, n_tied, weight * n_wrong, mistakes)
            rank += n_tied
        start = end


@kernel
def add_nearest_losses(
    entries: Entries, lists: Lists, mistakes: Mistakes, is_short: NDArray[np.bool_]
) -> None:
    """The same for k = 1, where one walk serves every fold."""
    listed, ends = np.empty(len(entries.counts), np.int64), np.empty(lists.points.shape[1], np.int64)
    walk, n_ends = new_walk(), 0
    for index, own in enumerate(lists.entries):
        if not index or lists.numbers[index] != lists.numbers[index - 1]:
            n_ends = list_entries(entries, lists, lists.numbers[index], mistakes.n_ranks, listed, ends)
        is_short[index] = not n_ends
        _add_nearest(entries, listed, ends[:n_ends], own, walk, mistakes)
        if ends_class(entries.classes, lists.entries, index):
            end_class(mistakes, entries.classes[own])
