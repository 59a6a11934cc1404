"""1-NN trained on whole groups. Each other group is ranked by its nearest row, and then acts as one row would.

Groups at the same distance share the vote evenly, and so do a group's rows at its nearest distance.
"""

from typing import NamedTuple

import numpy as np

from ..runtime.jit import Floats, Integers, inline, kernel
from ..runtime.simd import item
from .folds import N_FOLDS
from .mistakes import Mistakes, add_single, add_tie, end_class, ends_class, join_tie, new_walk, start_walk
from .rank_losses import TIE_TOLERANCE, is_tied


class RankedGroups(NamedTuple):
    """For each query, nearest first."""

    distances: Floats
    groups: Integers
    losses: Floats  # (loss, query, rank): the mean over the group's nearest rows.
    counts: Integers  # How many of the columns are filled.


@inline
def _add_losses(losses: Floats, query: int, place: int, residual: float) -> None:
    """Classes have one loss, for naming another class. Numbers have two: the squared and the absolute residual."""
    if len(losses) == 1:
        losses[0, query, place] += residual != 0
    else:
        losses[0, query, place] += residual * residual
        losses[1, query, place] += abs(residual)


@kernel
def nearest_in_groups(
    keys: Floats,
    power: float,
    starts: Integers,
    truths: Floats,
    queries: Integers,
    first: int,
    nearest: Floats,
    losses: Floats,
) -> None:
    """Fill (query, group) with the least key, and add the mean losses of the rows that have it.

    The keys are those of the queries from `first` on.
    """
    slack = (1 + TIE_TOLERANCE) ** (2 if power == 2 else 1)
    for index in range(first, first + len(keys)):
        own, own_truth = keys[index - first], truths[queries[index]]
        for group in range(len(starts) - 1):
            start, stop = item(starts, group), item(starts, group + 1)
            least = item(own, start)
            for row in range(start + 1, stop):
                least = min(least, item(own, row))
            n_tied = row_sum = 0
            for row in range(start, stop):
                is_nearest = item(own, row) <= least * slack
                n_tied += is_nearest
                row_sum += row if is_nearest else 0
            nearest[index, np.uint64(group)] = least
            if n_tied == 1:  # The usual case needs no branch for each row.
                _add_losses(losses, index, group, item(truths, row_sum) - own_truth)
                continue
            for row in range(start, stop):
                if item(own, row) <= least * slack:
                    _add_losses(losses, index, group, item(truths, row) - own_truth)
            for loss in range(len(losses)):
                losses[loss, index, group] /= n_tied


@kernel
def rank_listed_groups(
    distances: Floats,
    rows: Integers,
    groups: Integers,
    truths: Floats,
    queries: Integers,
    ranked: RankedGroups,
) -> None:
    """From lists of the nearest rows. A tie at the end of a list may go on, and is left out.

    `ranked.losses` must be zero.
    """
    width = rows.shape[1]
    ranks = np.full(groups[-1] + 1, -1)
    n_tied = np.empty(width)
    for index, query in enumerate(queries):
        count = 0
        for place in range(width):
            distance, row = distances[index, place], rows[index, place]
            group = groups[row]
            if width < len(groups) and is_tied(distances[index, -1], distance):
                break
            if group == groups[query]:
                continue
            if ranks[group] < 0:
                ranks[group] = count
                ranked.distances[index, count] = distance
                ranked.groups[index, count] = group
                n_tied[count] = 0
                count += 1
            rank = ranks[group]
            if is_tied(distance, ranked.distances[index, rank]):
                n_tied[rank] += 1
                _add_losses(ranked.losses, index, rank, truths[row] - truths[query])
        for rank in range(count):
            for loss in range(len(ranked.losses)):
                ranked.losses[loss, index, rank] /= n_tied[rank]
            ranks[ranked.groups[index, rank]] = -1
        ranked.counts[index] = count


@kernel
def add_group_losses(
    ranked: RankedGroups, chosen: Integers, own_folds: Integers, classes: Integers, mistakes: Mistakes
) -> None:
    """The chosen queries come class by class."""
    walk = new_walk()
    for turn, index in enumerate(chosen):
        distances, groups, count = ranked.distances[index], ranked.groups[index], ranked.counts[index]
        losses, start = ranked.losses[0, index], 0
        start_walk(walk, own_folds[index], mistakes)
        while start < min(count, mistakes.n_ranks):
            stop = start + 1
            while stop < count and is_tied(distances[stop], distances[stop - 1]):
                stop += 1
            if stop == start + 1:
                add_single(walk, groups[start] % N_FOLDS, start, losses[start], mistakes)
            else:
                total = 0.0
                for rank in range(start, stop):
                    join_tie(walk, groups[rank] % N_FOLDS, 1, losses[rank])
                    total += losses[rank]
                add_tie(walk, start, stop - start, total, mistakes)
            start = stop
        if ends_class(classes, chosen, turn):
            end_class(mistakes, classes[index])
