"""k-NN on drawn training sets, by walking each row's list of neighbours. It is unbiased for any k, ties or groups.

A draw takes consecutive groups from a random cycle of them. One row's draws start evenly around the cycle,
so each other group is used about equally often, and little noise is left.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import Floats, Integers, inline, kernel, subroutine
from ..runtime.simd import item
from .folds import N_FOLDS
from .rank_losses import is_tied

_SPLITMIX = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB  # Steele, Lea and Flood (2014).


class Voters(NamedTuple):
    """Rows in order of their distinct point."""

    first: Integers  # Each point's first row, then the number of rows.
    classes: Integers  # All zero for numbers.
    groups: Integers
    values: Floats  # Empty for classes.


class Draws(NamedTuple):
    cycles: NDArray[np.int32]  # (cycle, group): the group's place.
    sizes: Integers  # In groups, ascending.
    k: int
    per_row: int


class SampledSums(NamedTuple):
    """The first axis is the loss, and the last the size."""

    weights: Floats  # (2, fold left out or none, class): of a row's loss.
    errors: Floats  # (2, fold left out or none, size)
    as_queries: Floats  # (2, fold, size): with the fold left out as queries, but still voting.
    overlap: Floats  # (2, size): what the jackknife counts twice, since one row's loss is unsteady.
    by_class: Floats  # (class, size): unweighted.


class _Walk(NamedTuple):
    state: NDArray[np.uint64]  # Of the random numbers.
    ends: Integers  # Of each run of tied points in the list.
    before: Integers  # The rows on the points before each.
    line: Integers  # The rows, nearest first.
    is_lined_up: NDArray[np.bool_]
    places: NDArray[np.int32]  # Of each lined-up row's group: in the cycle, and in the present draw.
    chosen: Integers  # The classes of the drawn rows, nearest first.
    rows: Integers
    folds: Integers
    fold_counts: Integers
    last_in_fold: Integers  # Among the k voters; each links to the one before.
    links: Integers
    votes: Integers
    present: Integers  # The classes among the chosen.
    fold_voters: Integers  # Among the k voters.
    fold_sums: Floats  # Of those voters' residuals.
    # (loss, size, change without each fold or, last, the loss). The two losses of classes differ only in weight.
    losses: Floats


@inline
def _below(state: NDArray[np.uint64], bound: int) -> int:
    state[0] += np.uint64(_SPLITMIX[0])
    mixed = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(_SPLITMIX[1])
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(_SPLITMIX[2])
    return np.int64((mixed >> np.uint64(32)) * np.uint64(bound) >> np.uint64(32))  # type: ignore[return-value]


@subroutine
def _find_ties(voters: Voters, distances: Floats, points: Integers, depth: int, walk: _Walk) -> int:
    """Whole runs only, until they hold `depth` rows. Returns their number."""
    n_runs = 0
    walk.before[0] = 0
    for rank in range(len(points)):
        point = item(points, rank)
        walk.before[rank + 1] = walk.before[rank] + voters.first[point + 1] - voters.first[point]
        if rank + 1 == len(points):
            ends_run = len(points) == len(voters.first) - 1
        else:
            ends_run = not is_tied(item(distances, rank + 1), item(distances, rank))
        if ends_run:
            walk.ends[n_runs] = rank + 1
            n_runs += 1
            if walk.before[rank + 1] >= depth:
                break
    return n_runs


@subroutine
def _pick_from_long_tie(
    voters: Voters, points: Integers, start: int, stop: int, depth: int, walk: _Walk
) -> None:
    """Fill the line from a tie that is mostly not needed, without listing it."""
    offset, size = walk.before[start], walk.before[stop] - walk.before[start]
    length = offset
    while length < depth:
        pick = offset + _below(walk.state, size)
        low, high = start, stop
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if walk.before[middle] <= pick else (low, middle)
        row = voters.first[points[low]] + pick - walk.before[low]
        if not walk.is_lined_up[row]:
            walk.is_lined_up[row] = True
            walk.line[length] = row
            length += 1
    for place in range(offset, depth):
        walk.is_lined_up[walk.line[place]] = False


@subroutine
def _line_up(voters: Voters, points: Integers, n_runs: int, depth: int, walk: _Walk) -> int:
    """Up to `depth` rows by distance, with ties in random order. Returns their number."""
    start = 0
    for run in range(n_runs):
        stop = item(walk.ends, run)
        first, last = item(walk.before, start), item(walk.before, stop)
        if last - first == 1:
            walk.line[np.uint64(first)] = item(voters.first, item(points, start))
        elif last - first > 2 * (depth - first):
            _pick_from_long_tie(voters, points, start, stop, depth, walk)
        else:
            length = first
            for rank in range(start, stop):
                for row in range(voters.first[points[rank]], voters.first[points[rank] + 1]):
                    other = first + _below(walk.state, length - first + 1)
                    walk.line[length] = walk.line[other]
                    walk.line[other] = row
                    length += 1
        start = stop
    return min(depth, walk.before[start])


@inline
def _loss(walk: _Walk, n_present: int, own_class: int) -> tuple[float, int]:
    """And the own class's lead in votes."""
    own, best, n_tied = walk.votes[own_class], 0, 1
    for place in range(n_present):
        label = item(walk.present, place)
        votes = item(walk.votes, label) * (label != own_class)
        best = max(best, votes)
        n_tied += votes == own
    return (1.0 if own < best or not own else 1 - 1 / n_tied), own - best


@inline
def _replace_fold(walk: _Walk, fold: int, k: int, n_chosen: int, sign: int) -> None:
    """Its voters give way to the next rows drawn. A sign of -1 undoes that."""
    voter, spare = walk.last_in_fold[fold], k
    while voter >= 0:
        walk.votes[np.uint64(item(walk.chosen, voter))] -= sign
        while spare < n_chosen and item(walk.folds, spare) == fold:
            spare += 1
        if spare < n_chosen:
            walk.votes[np.uint64(item(walk.chosen, spare))] += sign
            spare += 1
        voter = item(walk.links, voter)


@subroutine
def _vote(walk: _Walk, n_chosen: int, most_in_a_fold: int, k: int, own_class: int, column: int) -> None:
    n_voters, n_present = min(k, n_chosen), 0
    for place in range(n_chosen):  # The spare rows' classes too, with a vote that is then taken back.
        label = np.uint64(item(walk.chosen, place))
        walk.present[np.uint64(n_present)] = label
        n_present += walk.votes[label] == 0
        walk.votes[label] += 1
    for place in range(n_voters, n_chosen):
        walk.votes[np.uint64(item(walk.chosen, place))] -= 1
    loss, lead = _loss(walk, n_present, own_class)
    walk.losses[0, column, N_FOLDS] += loss
    if abs(lead) <= 2 * most_in_a_fold:  # Or else no fold can turn the vote.
        walk.last_in_fold[:] = -1
        for voter in range(n_voters):
            fold = np.uint64(item(walk.folds, voter))
            walk.links[np.uint64(voter)] = walk.last_in_fold[fold]
            walk.last_in_fold[fold] = voter
        for left_out in range(N_FOLDS):
            count = walk.fold_counts[left_out]
            if 0 < count < n_chosen and abs(lead) <= 2 * count:
                _replace_fold(walk, left_out, k, n_chosen, 1)
                walk.losses[0, column, left_out] += _loss(walk, n_present, own_class)[0] - loss
                _replace_fold(walk, left_out, k, n_chosen, -1)
    for place in range(n_present):
        walk.votes[np.uint64(item(walk.present, place))] = 0


@subroutine
def _average(walk: _Walk, values: Floats, n_chosen: int, k: int, own: float, column: int) -> None:
    """The squared and the absolute loss of the voters' mean. Without a fold, the next rows drawn step in."""
    n_voters, total = min(k, n_chosen), 0.0
    for voter in range(n_voters):
        residual, fold = item(values, item(walk.rows, voter)) - own, np.uint64(item(walk.folds, voter))
        total += residual
        walk.fold_sums[fold] += residual
        walk.fold_voters[fold] += 1
    miss = total / n_voters
    walk.losses[0, column, N_FOLDS] += miss * miss
    walk.losses[1, column, N_FOLDS] += abs(miss)
    for voter in range(n_voters):
        fold = np.uint64(item(walk.folds, voter))
        n_left, rest = n_voters - walk.fold_voters[fold], total - walk.fold_sums[fold]
        if n_left == n_voters:  # The fold has had its turn.
            continue
        walk.fold_sums[fold] = walk.fold_voters[fold] = 0
        for spare in range(n_voters, n_chosen):
            if n_left < k and item(walk.folds, spare) != item(walk.folds, voter):
                rest += item(values, item(walk.rows, spare)) - own
                n_left += 1
        if n_left:
            other = rest / n_left
            walk.losses[0, column, fold] += other * other - miss * miss
            walk.losses[1, column, fold] += abs(other) - abs(miss)


@subroutine
def _choose(voters: Voters, walk: _Walk, length: int, size: int, k: int) -> tuple[int, int]:
    """The nearest drawn rows, until k are left without any one fold. Returns their number, and the most in a fold."""
    walk.fold_counts[:] = 0
    n_chosen = most = 0
    for rank in range(length):
        if item(walk.places, walk.places.shape[1] + rank) < size:
            row = item(walk.line, rank)
            fold = np.uint64(item(voters.groups, row)) % np.uint64(N_FOLDS)
            if walk.fold_counts[fold] < k:  # More of one fold could never vote.
                walk.chosen[np.uint64(n_chosen)] = item(voters.classes, row)
                walk.rows[np.uint64(n_chosen)] = row
                walk.folds[np.uint64(n_chosen)] = fold
                walk.fold_counts[fold] += 1
                most = max(most, walk.fold_counts[fold])
                n_chosen += 1
                if n_chosen - most >= k:
                    break
    return n_chosen, most


@subroutine
def _draw_for_row(
    voters: Voters, row: int, points: Integers, n_runs: int, depth: int, draws: Draws, walk: _Walk
) -> bool:
    """Fill walk.losses with sums over the draws. False if the list was too short."""
    n_cycles, n_groups = draws.cycles.shape
    walk.state[0] = np.uint64(row) * np.uint64(_SPLITMIX[1]) + np.uint64(draws.cycles[0, 0])
    cycle, origin = _below(walk.state, n_cycles) * n_groups, _below(walk.state, n_groups)
    has_ties = walk.before[walk.ends[n_runs - 1]] > n_runs
    walk.losses[:] = 0
    length = 0
    for draw in range(draws.per_row):
        if has_ties or not draw:
            length = _line_up(voters, points, n_runs, depth, walk)
            for rank in range(length):
                group = item(voters.groups, item(walk.line, rank))
                walk.places[0, np.uint64(rank)] = item(draws.cycles, cycle + group)
        start = (origin + draw * n_groups // draws.per_row) % n_groups
        own = (item(draws.cycles, cycle + voters.groups[row]) - start) % n_groups
        for rank in range(length):
            place = item(walk.places, rank) - start
            place += n_groups * (place < 0)
            walk.places[1, np.uint64(rank)] = n_groups if place == own else place - (place > own)
        for column, size in enumerate(draws.sizes):
            n_chosen, most_in_a_fold = _choose(voters, walk, length, size, draws.k)
            if n_chosen - most_in_a_fold < draws.k and length < len(voters.groups):
                return False
            if len(voters.values):
                _average(walk, voters.values, n_chosen, draws.k, voters.values[row], column)
            else:
                _vote(walk, n_chosen, most_in_a_fold, draws.k, voters.classes[row], column)
    return True


@subroutine
def _add_row(losses: Floats, own_class: int, own_fold: int, n_draws: int, sums: SampledSums) -> None:
    for column in range(losses.shape[1]):
        sums.by_class[own_class, column] += losses[0, column, N_FOLDS] / n_draws
        for score in range(2):
            if not sums.weights[score, N_FOLDS, own_class]:  # That loss is summed exactly.
                continue
            source = min(score, len(losses) - 1)
            loss = losses[source, column, N_FOLDS] / n_draws
            sums.errors[score, N_FOLDS, column] += sums.weights[score, N_FOLDS, own_class] * loss
            total = squares = 0.0
            for fold in range(N_FOLDS):
                weight = sums.weights[score, fold, own_class] * (fold != own_fold)
                change = weight * losses[source, column, fold] / n_draws
                sums.as_queries[score, fold, column] += weight * loss
                sums.errors[score, fold, column] += weight * loss + change
                total += change
                squares += change * change
            sums.overlap[score, column] += (squares - total * total / N_FOLDS) * (N_FOLDS - 1) / N_FOLDS


def new_walk(voters: Voters, width: int, depth: int, draws: Draws, n_classes: int) -> _Walk:
    def integers(length: int) -> Integers:
        return np.zeros(length, np.int64)

    return _Walk(
        state=np.zeros(1, np.uint64),
        ends=integers(width),
        before=integers(width + 1),
        line=integers(2 * depth),
        is_lined_up=np.zeros(len(voters.groups), bool),
        places=np.zeros((2, depth), np.int32),
        chosen=integers(depth),
        rows=integers(depth),
        folds=integers(depth),
        fold_counts=integers(N_FOLDS),
        last_in_fold=integers(N_FOLDS),
        links=integers(draws.k),
        votes=integers(n_classes),
        present=integers(n_classes + 1),
        fold_voters=integers(N_FOLDS),
        fold_sums=np.zeros(N_FOLDS),
        losses=np.zeros((2 if len(voters.values) else 1, len(draws.sizes), N_FOLDS + 1)),
    )


@kernel
def add_sampled_losses(
    voters: Voters,
    rows: Integers,
    lists: Integers,
    distances: Floats,
    points: Integers,
    draws: Draws,
    walk: _Walk,
    sums: SampledSums,
    is_short: NDArray[np.bool_],
) -> None:
    """`lists` says which list of nearest points is each row's. A row whose list is too short adds nothing."""
    depth, n_runs = walk.places.shape[1], 0
    for index, row in enumerate(rows):
        own = lists[index]
        if not index or own != lists[index - 1]:
            n_runs = _find_ties(voters, distances[own], points[own], depth, walk)
        is_short[index] = not (n_runs and _draw_for_row(voters, row, points[own], n_runs, depth, draws, walk))
        if not is_short[index]:
            _add_row(walk.losses, voters.classes[row], voters.groups[row] % N_FOLDS, draws.per_row, sums)
