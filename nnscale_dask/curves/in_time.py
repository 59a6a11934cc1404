"""A curve that tests only on later rows.

The last rows are cut into periods. Each period is classified by the rows just before it, so a training
size is a length of history.
"""

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np
import xarray as xr

from ..interface import setting
from ..kernels.runtime.jit import Floats, Integers, frozen
from ..pairwise.metrics import Space
from ..pairwise.voting import NeighborVotes, vote_losses
from ..rules import NeighborRule
from ..specs.curve import CurveSpec, Score
from .folds import scores_by_fold
from .plan import Plan, Work, anchor_sizes, pick
from .rows import LabelledPoints
from .scores import Scores

_TESTED_SHARE, _N_PERIODS = 0.4, 10
# Rows of a period. With more, only the periods' differences matter to the standard error.
_MOST_TESTED = 5000


def period_edges(times: Floats) -> Integers:
    """Rows of one moment stay together, so that no row is tested on one of its own time."""
    changes = np.flatnonzero(np.diff(times)) + 1
    if not len(changes):
        raise ValueError(
            f"Every row has the same time, so none is later. Choose another column with {setting('time')}."
        )
    wanted = len(times) * np.linspace(1 - _TESTED_SHARE, 1, _N_PERIODS + 1)[:-1]
    following = np.searchsorted(changes, wanted).clip(max=len(changes) - 1)
    return np.append(np.unique(changes[following]), len(times))


def tested_rows(start: int, stop: int) -> Integers:
    return np.unique(np.linspace(start, stop - 1, min(stop - start, _MOST_TESTED)).round().astype(np.int64))


class _Table:
    """Known by its identity, as a cluster's inputs are."""

    def __init__(self, table: LabelledPoints) -> None:
        self.points = table.points
        self.classes = table.classes


def _measure(rules: Sequence[NeighborRule], sizes: Integers, start: int, stop: int, table: _Table) -> Floats:
    """One period's losses, as (rule, class, size)."""
    rows = tested_rows(start, stop)
    queries, truths = frozen(table.points[rows]), table.classes[rows]
    classes = np.arange(table.classes.max() + 1)
    losses = np.zeros((len(rules), len(classes), len(sizes)))
    for (at, rule), (column, size) in itertools.product(enumerate(rules), enumerate(sizes)):
        if size >= int(rule.k):
            history = slice(start - size, start)
            votes = NeighborVotes(int(rule.k), Space(rule.p), classes)
            (shares,) = votes.apply(table.points[history], [table.classes[history]], queries, 1)
            losses[at, :, column] = np.bincount(
                truths, vote_losses(shares, truths, int(rule.k)), len(classes)
            )
    return losses.ravel()


class TimePlan(Plan):
    def __init__(self, table: LabelledPoints, spec: CurveSpec, score: Score) -> None:
        assert table.times is not None
        self._edges = period_edges(table.times)
        history = int(self._edges[0])
        super().__init__(table, spec, score, history, "the rows before the first period that is tested")
        self._anchors = anchor_sizes(history)
        self._measured_sizes = np.union1d(self.sizes, self._anchors)
        shared = _Table(table)
        self.works = [
            Work("later_rows", partial(_measure, self.rules, self._measured_sizes, start, stop), 1, (shared,))
            for start, stop in itertools.pairwise(self._edges.tolist())
        ]
        self.n_sums = len(self.rules) * len(table.class_names) * len(self._measured_sizes)

    def _scores(self, losses: Floats, k: int) -> Scores:
        """From (period, class, size). The jackknife drops a period at a time."""
        tested = [self.table.classes[tested_rows(*edges)] for edges in itertools.pairwise(self._edges)]
        scores = scores_by_fold(losses, tested)
        return Scores(*(np.where(self._measured_sizes >= k, values, np.nan) for values in scores))

    def measured(self, sums: Floats) -> tuple[xr.Dataset, xr.Dataset | None]:
        losses = sums.reshape(len(sums), len(self.rules), -1, len(self._measured_sizes))
        scores = [self._scores(losses[:, at], int(rule.k)) for at, rule in enumerate(self.rules)]
        curve = self._new_curve()
        self._enter(curve, self.sizes, pick(scores, self._measured_sizes, self.sizes))
        at_anchors = pick(scores, self._measured_sizes, self._anchors)
        summary = self._summary(self._anchors, at_anchors, None, self.table.classes)
        # The constant answer is judged on the same later rows.
        later = np.bincount(self.table.classes[self._edges[0] :])
        summary.majority_error.values[...] = 1 - later.max() / later.sum()
        return self._complete(curve.assign(summary), at_anchors, len(self.works), "periods"), None
