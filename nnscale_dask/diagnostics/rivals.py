"""What other rules reach on a bounded sample: the best k, and boosted trees. Each is scored on rows held out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..forecasting.floor import MOST_BOOSTED_CLASSES
from ..kernels.losses.table_traits import VOTES
from ..kernels.runtime.jit import Floats, Integers
from .probe import Estimate, Probe, choose_queries

_N_FOLDS = 4
_MOST_TRAINING_ROWS, _ENOUGH_TESTED, _MOST_TESTED = 5000, 1000, 5000
_MOST_FEATURES = 100
_MOST_TREES, _FEWEST_ROUNDS, _MOST_ROUNDS = 240, 8, 50  # Each round grows a tree for each class.
_FEWEST_ROWS = 40
Split = tuple[Integers, Integers]  # Training and test rows.


class Tested(NamedTuple):
    rows: Integers
    losses: Floats

    def score(self, probe: Probe) -> Estimate:
        return probe.estimate(self.losses, self.rows) if len(self.rows) else Estimate(np.nan, np.nan)


_UNTESTED = Tested(np.zeros(0, np.int64), np.zeros(0))


def best_vote(probe: Probe) -> tuple[int, Tested]:
    """Each half of the queries is scored with the k that the other half chose, so the choice flatters nothing."""
    votes = [k for k in VOTES if 2 * k < len(probe.classes)] or [1]
    losses = np.array([probe.losses(probe.neighbors[:, :k]) for k in votes])
    is_odd = (probe.queries if probe.groups is None else probe.groups[probe.queries]) % 2 == 1

    def best_on(chosen: NDArray[np.bool_]) -> int:
        return int(np.argmin([probe.estimate(own[chosen], probe.queries[chosen]).value for own in losses]))

    overall = best_on(np.ones(len(is_odd), bool))
    if is_odd.all() or not is_odd.any():
        return votes[overall], _UNTESTED
    return votes[overall], Tested(
        probe.queries, np.where(is_odd, losses[best_on(~is_odd)], losses[best_on(is_odd)])
    )


def splits_by_group(groups: Integers) -> Iterator[Split]:
    """Folds in turn, until enough rows have been tested."""
    n_tested = 0
    for fold in range(_N_FOLDS):
        is_tested = groups % _N_FOLDS == fold
        if n_tested < _ENOUGH_TESTED and is_tested.any() and not is_tested.all():
            n_tested += is_tested.sum()
            yield np.flatnonzero(~is_tested), np.flatnonzero(is_tested)


def _telling_features(points: Floats, classes: Integers) -> Integers:
    """Those whose class means differ most."""
    if points.shape[1] <= _MOST_FEATURES:
        return np.arange(points.shape[1])
    centred = points - points.mean(axis=0)
    between = sum(
        centred[classes == label].sum(axis=0) ** 2 / np.sum(classes == label) for label in np.unique(classes)
    )
    shares = between / np.maximum((centred**2).sum(axis=0), np.finfo(float).tiny)
    return np.sort(np.argsort(-shares, kind="stable")[:_MOST_FEATURES])


def _predict(points: Floats, classes: Integers, queries: Floats, *, is_balanced: bool) -> Integers:
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.tree import DecisionTreeClassifier
    from threadpoolctl import threadpool_limits

    n_classes = len(np.unique(classes))
    if n_classes == 1:
        return np.full(len(queries), classes[0])
    features = _telling_features(points, classes)
    weights = 1 / np.bincount(classes)[classes] if is_balanced else np.ones(len(classes))
    if n_classes > MOST_BOOSTED_CLASSES:
        model = DecisionTreeClassifier(max_leaf_nodes=1000, random_state=0)
    else:
        rounds = min(max(_FEWEST_ROUNDS, _MOST_TREES // n_classes), _MOST_ROUNDS)
        model = HistGradientBoostingClassifier(
            learning_rate=min(0.5, 7.5 / rounds),  # So that few rounds go as far as many.
            max_iter=rounds,
            min_samples_leaf=min(20, max(2, len(classes) // 50)),
            l2_regularization=1,
            early_stopping=False,
        )
    with threadpool_limits(1):  # Threads cost more than they save on so few rows.
        model.fit(points[:, features], classes, sample_weight=weights / weights.mean())
        return model.predict(queries[:, features])


def boosted(probe: Probe, splits: Iterator[Split]) -> Tested:
    """The rows of each split must be shuffled."""
    points, classes, is_balanced = probe.points, probe.classes, probe.is_balanced
    tested, losses = [], []
    for training, test in splits if len(classes) >= _FEWEST_ROWS else ():
        training = training[choose_queries(classes[training], _MOST_TRAINING_ROWS, is_balanced=is_balanced)]
        tested.append(test[choose_queries(classes[test], _MOST_TESTED, is_balanced=is_balanced)])
        answers = _predict(points[training], classes[training], points[tested[-1]], is_balanced=is_balanced)
        losses.append(answers != classes[tested[-1]])
    return Tested(np.concatenate(tested), np.concatenate(losses).astype(float)) if tested else _UNTESTED
