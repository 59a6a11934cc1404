"""The curve of any classifier on a table: it is fitted at each size, in each of some folds."""

import itertools
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import cloudpickle
import numpy as np
from threadpoolctl import threadpool_limits

from ..estimators import own
from ..forecasting.verdict import BACK_TEST_GROWTH
from ..kernels.runtime.jit import Floats, Integers
from ..rules import OwnRule
from ..specs.curve import Score
from .folds import counting_errors, scores_by_fold
from .in_time import period_edges, tested_rows
from .plan import Work, anchor_sizes, pick
from .rows import LabelledPoints
from .scores import Scores

_N_FOLDS, _FEWEST_FOLDS = 10, 3
_ENOUGH_TESTED, _MOST_TESTED = 4000, 20_000  # Rows, over the folds and in one.
_FEWEST_ROWS = 10
_TINY_ROWS = 100  # A model may fail on fewer, which leaves that size without a score.
_FAILED = -1.0


def named_model(name: str, score: Score) -> own.Classifier:
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    class_weight = "balanced" if score == "balanced" else None
    if name == "boosting":
        # Early stopping would start at 10,000 rows, and put a step into the curve.
        return HistGradientBoostingClassifier(
            early_stopping=False, l2_regularization=1, class_weight=class_weight
        )
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000, class_weight=class_weight))


class Folds:
    """The table on a worker. Its points are unscaled, and have NaN in their gaps."""

    def __init__(self, table: LabelledPoints, seed: int) -> None:
        self.table = table
        self._seed = seed
        if table.times is not None:
            self._edges = period_edges(table.times)
            self.tested = [tested_rows(start, stop) for start, stop in itertools.pairwise(self._edges)]
            return
        self._n_folds = min(_N_FOLDS, table.n_groups)
        n_used = max(_FEWEST_FOLDS, -(-_ENOUGH_TESTED * self._n_folds // len(table.points)))
        folds = table.groups % self._n_folds
        self.tested = [np.flatnonzero(folds == fold) for fold in range(min(n_used, self._n_folds))]
        self.tested = [rows[:: len(rows) // _MOST_TESTED + 1] for rows in self.tested]

    def training(self, fold: int, size: int) -> Integers:
        """Within a fold, each set holds the smaller ones. The largest is all the other folds."""
        if self.table.times is not None:
            return np.arange(self._edges[fold] - size, self._edges[fold])
        others = np.flatnonzero(np.arange(self.table.n_groups) % self._n_folds != fold)
        drawn = np.random.default_rng([self._seed, fold]).permutation(others)[:size]
        return np.flatnonzero(np.isin(self.table.groups, drawn))


def _filled(training: Floats, queries: Floats) -> tuple[Floats, Floats]:
    """With the medians of the training rows alone."""
    for column in np.flatnonzero(np.isnan(training).any(axis=0) | np.isnan(queries).any(axis=0)):
        known = training[:, column][~np.isnan(training[:, column])]
        for points in (training, queries):
            points[np.isnan(points[:, column]), column] = np.median(known) if len(known) else 0
    return training, queries


def _measure(packed_rule: bytes, seed: int, fold: int, size: int, folds: Folds) -> Floats:
    """The losses of each class."""
    rule, table = cloudpickle.loads(packed_rule), folds.table
    rows, tested = folds.training(fold, size), folds.tested[fold]
    if len(rows) < _FEWEST_ROWS:
        return np.array([_FAILED])
    points, queries = _filled(table.points[rows], table.points[tested])
    names = table.class_names[np.argsort(table.class_places)]
    estimator = own.seeded(own.unfitted(rule, *points.shape), seed + 1000 * fold)
    try:
        with threadpool_limits(1, "openmp"):  # Units already fill the cores.
            answers = own.fit_and_predict(estimator, points, names[table.classes[rows]], queries, rule.name)
    except ValueError:
        if len(rows) >= min(_TINY_ROWS, len(table.points) // 2):
            raise
        return np.array([_FAILED])
    truths = table.classes[tested]
    return np.bincount(truths[answers != names[truths]], minlength=len(names)).astype(np.float64)


class ModelScores(NamedTuple):
    at_sizes: Scores
    at_anchors: Scores
    for_back_test: Scores


class Models:
    def __init__(
        self, table: LabelledPoints, rules: Mapping[str, OwnRule], sizes: Integers, largest: int, seed: int
    ) -> None:
        self.rules = rules
        self._folds = Folds(table, seed)
        self._asked = (
            sizes,
            anchor_sizes(largest),
            anchor_sizes(max(1, (largest + 1) // BACK_TEST_GROWTH - 1)),
        )
        self._sizes = np.unique(np.concatenate(self._asked))
        shapes = [(size, table.points.shape[1]) for size in self._sizes.tolist() if size >= _FEWEST_ROWS]
        self.fingerprints = {name: own.fingerprint(rule, shapes) for name, rule in rules.items()}
        self.works = [
            Work("fit_model", partial(_measure, packed, seed, fold, size), 100 * (size + 100), (self._folds,))
            for packed in map(cloudpickle.dumps, rules.values())
            for fold in range(len(self._folds.tested))
            for size in self._sizes.tolist()
        ]

    def _scores(self, losses: Floats) -> Scores:
        """From (fold, size, class)."""
        has_failed = (losses[:, :, 0] == _FAILED).any(axis=0)
        tested = [self._folds.table.classes[rows] for rows in self._folds.tested]
        scores = scores_by_fold(np.nan_to_num(losses).clip(0).swapaxes(1, 2), tested)
        # So few folds may agree by chance.
        counts = np.bincount(np.concatenate(tested), minlength=losses.shape[2])
        floor = counting_errors(scores.by_class, counts / counts.sum(), counts)
        scores = scores._replace(standard_errors=np.fmax(scores.standard_errors, floor))
        return Scores(*(np.where(has_failed, np.nan, values) for values in scores))

    def measured(self, sums: Floats) -> ModelScores:
        n_classes = len(self._folds.table.class_names)
        losses = sums[:, :n_classes].reshape(len(self.rules), -1, len(self._sizes), n_classes)
        scores = list(map(self._scores, losses))
        return ModelScores(*(pick(scores, self._sizes, sizes) for sizes in self._asked))
