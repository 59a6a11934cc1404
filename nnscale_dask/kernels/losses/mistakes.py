"""A vote's mistakes by the rank of its last voter, with each fold of the jackknife left out in turn.

For 1-NN, one walk down a row's list serves every fold: a neighbour's rank without a fold is its own, less that
fold's rows before it.
"""

from typing import NamedTuple

import numpy as np

from ..runtime.jit import Floats, Integers, constructor, inline, subroutine
from ..runtime.simd import item, lane_numbers, load, select, splat, store
from .folds import N_FOLDS

_NOWHERE = N_FOLDS + 1  # What a fold must not see is added to this row, which spares the inner loop a branch.
_STEP = 8


class Mistakes(NamedTuple):
    """Rows are added one class at a time. The last fold stands for leaving none out."""

    of_class: Floats  # (fold left out, rank), both padded
    totals: Floats  # (loss, fold left out, rank), of the classes that have ended
    by_class: Floats  # (class, size)
    weights: Floats  # (loss, fold left out, class)
    chances: Floats  # (size, rank)
    n_ranks: int


def new_mistakes(weights: Floats, chances: Floats, by_class: Floats) -> Mistakes:
    n_ranks = chances.shape[1]
    of_class = np.zeros((_NOWHERE + 1, n_ranks + _STEP))
    totals = np.zeros((len(weights), N_FOLDS + 1, n_ranks))
    return Mistakes(of_class, totals, by_class, weights, chances, n_ranks)


@inline
def ends_class(classes: Integers, items: Integers, turn: int) -> bool:
    return turn + 1 == len(items) or classes[items[turn + 1]] != classes[items[turn]]


@subroutine
def end_class(mistakes: Mistakes, label: int) -> None:
    for size in range(len(mistakes.chances)):
        total = 0.0
        for rank in range(mistakes.n_ranks):
            total += mistakes.chances[size, rank] * mistakes.of_class[N_FOLDS, rank]
        mistakes.by_class[label, size] += total
    for fold in range(N_FOLDS + 1):
        own = mistakes.of_class[fold]
        for loss in range(len(mistakes.totals)):
            totals, weight = mistakes.totals[loss, fold], mistakes.weights[loss, fold, label]
            for rank in range(len(totals)):
                totals[rank] += weight * own[rank]
        own[:] = 0


class Walk(NamedTuple):
    """Each field is by fold."""

    places: Integers  # Where the fold's sums would start, if the rows that it has dropped had ranks.
    ends: Integers  # Where they end.
    tied_rows: Integers
    tied_losses: Floats


@constructor
def new_walk() -> Walk:
    size = N_FOLDS + 1
    return Walk(np.zeros(size, np.int64), np.zeros(size, np.int64), np.zeros(size, np.int64), np.zeros(size))


@inline
def start_walk(walk: Walk, own_fold: int, mistakes: Mistakes) -> None:
    for fold in range(N_FOLDS + 1):
        walk.places[fold] = (_NOWHERE if fold == own_fold else fold) * mistakes.of_class.shape[1]
        walk.ends[fold] = walk.places[fold] + mistakes.n_ranks


@inline
def add_single(walk: Walk, fold: int, rank: int, loss: float, mistakes: Mistakes) -> None:
    """A row that ties with none."""
    place = item(walk.places, fold)
    if loss:
        walk.places[np.uint64(fold)] = _NOWHERE * mistakes.of_class.shape[1]
        for without in range(N_FOLDS + 1):
            at = item(walk.places, without) + rank
            store(mistakes.of_class, at, load(mistakes.of_class, at, 1) + loss)
    walk.places[np.uint64(fold)] = place - 1


@inline
def join_tie(walk: Walk, fold: int, n_rows: int, losses: float) -> None:
    walk.tied_rows[np.uint64(fold)] += n_rows
    walk.tied_losses[np.uint64(fold)] += losses


@inline
def add_tie(walk: Walk, rank: int, n_rows: int, losses: float, mistakes: Mistakes) -> None:
    """Each of the tie's ranks has the mean loss of the rows that have joined it."""
    sums = mistakes.of_class
    for fold in range(N_FOLDS + 1 if losses else 0):
        start, size = item(walk.places, fold) + rank, n_rows - item(walk.tied_rows, fold)
        stop = min(start + size, item(walk.ends, fold))
        loss = splat((losses - item(walk.tied_losses, fold)) / max(size, 1), _STEP)
        for at in range(start, stop, _STEP):
            store(sums, at, load(sums, at, _STEP) + select(lane_numbers(_STEP) < stop - at, loss, 0.0))
    for fold in range(N_FOLDS):
        walk.places[fold] -= item(walk.tied_rows, fold)
        walk.tied_rows[fold] = walk.tied_losses[fold] = 0
