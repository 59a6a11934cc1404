"""Which labels look wrong, to a row's neighbours and to a model that was not trained on it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from ..cores import thread_count
from ..curves.learners.base import Features
from ..curves.model import MOST_CHANCES, Model, expected_warnings_ignored
from ..curves.rows import LabelledPoints, sample_size
from ..curves.splits import N_MODEL_FOLDS
from ..curves.target import Classes, Labels, Target
from ..kernels.runtime.jit import Floats, Integers
from ..kernels.runtime.threads import in_parts
from ..kernels.search.all_keys import NO_NEIGHBOR
from .probe import Neighborhoods

_VOTES = (4, 8, 16)  # Their mean gives nearer rows more say.
_LIST_LENGTH = 24
_ROUNDS = 20  # Of fitting the two witnesses' shares.
_RIVAL_SHARE = (
    0.1  # Of a suspicion. It ranked planted errors best among 0, 0.1, 0.25 and 0.5, on nine tables.
)
_SPREAD_OF_MEDIAN = 1.4826  # A normal law's standard deviation, over its median absolute deviation.
_SUSPECT_SPREADS = 3  # A number that is so far off has a suspicion of one half.
_SECONDS_PER_FITTED_VALUE = 1e-7  # Measured for logistic regression. Only speed depends on it.


class Suspicion(NamedTuple):
    doubts: Floats
    suggested: Labels


def groups_of(table: LabelledPoints) -> Integers:
    """A period is no group here, since a later row may well show an earlier label to be wrong."""
    return np.arange(len(table.points)) if table.splits.group_starts is None else table.splits.owners


def _folds(table: LabelledPoints) -> list[Integers]:
    """There are enough for the chances of each to be of a bounded size."""
    target = table.target
    count = max(N_MODEL_FOLDS, -(-len(target.values) * target.n_strata // MOST_CHANCES))
    places = table.splits.owners
    if table.splits.group_starts is None:
        places = np.argsort(np.argsort(target.strata, kind="stable"))
    return [np.flatnonzero(places % count == fold) for fold in np.unique(places % count)]


def _vote(target: Target, voters: Integers) -> Floats:
    return sum((target.vote(voters[:, :k]).values for k in _VOTES), np.zeros(1)) / len(_VOTES)


def _voters(table: LabelledPoints) -> Integers:
    """No row has more of them than its class has other rows, or a small class would always be outvoted."""
    groups, target = groups_of(table), table.target
    voters = Neighborhoods(table.points, np.arange(len(groups)), _LIST_LENGTH).apart(groups, _VOTES[-1])
    _, cells, sizes = np.unique(
        groups * target.n_strata + target.strata, return_inverse=True, return_counts=True
    )
    n_others = target.counts[target.strata] - sizes[cells]
    return np.where(np.arange(voters.shape[1]) < n_others[:, None], voters, NO_NEIGHBOR)


def _for_each_fold(
    table: LabelledPoints, features: Features, model: Model, note: Callable[[Integers, Floats], None]
) -> None:
    """`note` gets each fold's rows, with what a model of the other folds says of them. Folds run side by side."""
    shuffled, folds = np.random.default_rng(0).permutation(len(table.points)), _folds(table)

    def predict(fold: int, _: int) -> None:
        rows = folds[fold]
        trained = shuffled[~np.isin(shuffled, rows)][: sample_size(table.points.shape[1])]
        note(rows, model.predict(features, trained, table.target.take(trained), rows).values)

    seconds = _SECONDS_PER_FITTED_VALUE * table.points.size * len(folds)
    # Threads may restore each other's warning filters, so the outermost are set here.
    with expected_warnings_ignored(), threadpool_limits(1, "blas"):
        in_parts(predict, len(folds), thread_count(), seconds, largest=1)


def _model_shares(of_labels: Floats, classes: Integers) -> Floats:
    """The mixture of model and vote under which each class's labels are likeliest, found by EM."""
    shares, counts = np.full(len(classes), 0.5), np.bincount(classes)
    for _ in range(_ROUNDS):
        credits = shares * of_labels[0] / (shares * of_labels[0] + (1 - shares) * of_labels[1])
        shares = ((np.bincount(classes, credits) + credits.mean()) / (counts + 1))[classes]
    return shares


def _of_classes(table: LabelledPoints, target: Classes, features: Features, model: Model) -> Suspicion:
    voters, everyone = _voters(table), np.arange(len(target.values))
    # Only three classes matter for a row: its own, the model's and the vote's.
    candidates, chances = np.empty((len(everyone), 3), np.int64), np.empty((2, len(everyone), 3))

    def note(rows: Integers, modelled: Floats) -> None:
        witnesses = modelled, _vote(target, voters[rows])
        candidates[rows] = np.column_stack([target.values[rows], *(own.argmax(axis=1) for own in witnesses)])
        chances[:, rows] = [np.take_along_axis(own, candidates[rows], axis=1) for own in witnesses]

    _for_each_fold(table, features, model, note)
    shares = _model_shares(chances[:, :, 0], target.values)[:, None]
    mixed = shares * chances[0] + (1 - shares) * chances[1]
    rival = np.where(candidates == target.values[:, None], 0, mixed).max(axis=1)
    doubts = (1 - _RIVAL_SHARE) * (1 - mixed[:, 0]) + _RIVAL_SHARE * rival
    return Suspicion(doubts, target.names[candidates[everyone, mixed.argmax(axis=1)]])


def _of_numbers(table: LabelledPoints, features: Features, model: Model) -> Suspicion:
    values = table.target.values
    voted, modelled = _vote(table.target, _voters(table)), np.empty(len(values))
    _for_each_fold(table, features, model, modelled.put)
    mixtures = (share * modelled + (1 - share) * voted for share in np.linspace(0, 1, 5))
    suggested = min(mixtures, key=lambda own: abs(own - values).mean())
    misses = abs(values - suggested)
    limit = _SUSPECT_SPREADS * _SPREAD_OF_MEDIAN * (np.median(misses) or misses.mean() or 1)
    return Suspicion(misses / (misses + limit), suggested)


def suspicion_of(table: LabelledPoints, features: Features, model: Model) -> Suspicion:
    if isinstance(table.target, Classes):
        return _of_classes(table, table.target, features, model)
    return _of_numbers(table, features, model)
