"""A curve that tests only on later rows.

The last rows are cut into periods. Each period is classified by the rows just before it, so a training
size is a length of history.
"""

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np
import xarray as xr

from ...kernels.runtime.jit import Floats, Integers, frozen
from ...pairwise.metrics import Space
from ...pairwise.voting import NeighborVotes, vote_losses
from ...rules import NeighborRule
from ...specs.curve import CurveSpec
from ..rows import LabelledPoints
from ..scores.base import Score
from ..splits import ByTime
from ..tasks import Task, anchor_sizes
from .folds import scores_by_fold
from .loss_sums import Losses
from .plan import Plan, pick


class _Table:
    """Known by its identity, as a cluster's inputs are."""

    def __init__(self, table: LabelledPoints) -> None:
        self.points = table.points
        self.classes = table.target.strata


def _measure(rules: Sequence[NeighborRule], sizes: Integers, rows: Integers, table: _Table) -> Floats:
    """One period's losses, as (rule, class, size)."""
    start = rows[0]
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
        assert isinstance(table.splits, ByTime)
        self._splits, history = table.splits, table.splits.largest
        super().__init__(table, spec, score, history, table.splits.limit)
        self._anchors = anchor_sizes(history)
        self._measured_sizes = np.union1d(self.sizes, self._anchors)
        shared = _Table(table)
        self.tasks = [
            Task("later_rows", partial(_measure, self.rules, self._measured_sizes, rows), 1, (shared,))
            for rows in self._splits.tested
        ]
        self.n_sums = len(self.rules) * table.target.n_strata * len(self._measured_sizes)

    def stamped(self) -> list[Floats | Integers]:
        return [self._splits.times]

    def _scores(self, losses: Floats, k: int) -> Losses:
        """From (period, class, size). The jackknife drops a period at a time."""
        tested = [self.table.target.strata[rows] for rows in self._splits.tested]
        scores = scores_by_fold(losses, tested)
        return Losses(*(np.where(self._measured_sizes >= k, values, np.nan) for values in scores))

    def measured(self, sums: Floats) -> tuple[xr.Dataset, xr.Dataset | None]:
        losses = sums.reshape(len(sums), len(self.rules), -1, len(self._measured_sizes))
        scores = [self._scores(losses[:, at], int(rule.k)) for at, rule in enumerate(self.rules)]
        curve = self._new_curve()
        self._enter(curve, self.sizes, pick(scores, self._measured_sizes, self.sizes))
        at_anchors = pick(scores, self._measured_sizes, self._anchors)
        summary = self._summary(self._anchors, at_anchors, None, self.table.target.strata)
        # The constant answer is judged on the same later rows.
        later = np.bincount(self.table.target.strata[self.largest :])
        summary.majority_error.values[...] = 1 - later.max() / later.sum()
        return self._complete(curve.assign(summary), at_anchors, len(self.tasks)), None
