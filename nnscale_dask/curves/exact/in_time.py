"""A curve that tests only on later rows.

The last rows are cut into periods. Each period is predicted from the rows just before it, so a training
size is a length of history.
"""

import itertools
import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import xarray as xr

from ...kernels.losses.folds import N_FOLDS
from ...kernels.runtime.jit import Floats, Integers, frozen
from ...pairwise.reduction import Queries
from ...rules import NeighborRule
from ...specs.curve import CurveSpec
from ..rows import LabelledPoints
from ..scores.base import Score
from ..splits import ByTime
from ..tasks import Task, anchor_sizes
from .loss_sums import N_LOSSES, Losses, count_by_fold, loss_weights, mean_losses, new_sums, sums_by_stratum
from .plan import Plan, pick
from .row_losses import Scored
from .tallies import Tally

_STATE_VALUES = 2**21  # A query's state has a count for each class, so queries are taken a few at a time.


class _Table:
    """Known by its identity, as a cluster's inputs are."""

    def __init__(self, points: Floats, tally: Tally) -> None:
        self.points, self.tally = points, tally

    def losses(self, rule: NeighborRule, size: int, rows: Integers, seed: int) -> Floats:
        """(row loss, row), if so many rows before these are the training set."""
        values, history = self.tally.target.values, slice(rows[0] - size, rows[0])
        scored = Scored(rows, self.tally.truths(values[rows]))
        voting = self.tally.row_losses(rule, scored, seed)
        search = voting.searcher(voting.references(self.points[history], [values[history]], history.start), 1)
        losses = []
        for part in np.array_split(rows, 1 + len(rows) * voting.values_per_query // _STATE_VALUES):
            queries = Queries(frozen(self.points[part]), part)
            losses.append(voting.losses(search(queries), scored.truths_of(queries)))
        return np.hstack(losses)


def _measure(
    rules: Sequence[NeighborRule], sizes: Integers, rows: Integers, seed: int, table: _Table
) -> Floats:
    """One period's sums, as (rule, row loss, stratum, size)."""
    target = table.tally.target
    sums = np.zeros((len(rules), table.tally.n_row_losses, target.n_strata, len(sizes)))
    for (at, rule), (column, size) in itertools.product(enumerate(rules), enumerate(sizes.tolist())):
        if size >= int(rule.k):
            losses = table.losses(rule, size, rows, seed)
            sums[at, ..., column] = sums_by_stratum(losses, target.strata[rows], target.n_strata)
    return sums.ravel()


class TimePlan(Plan):
    def __init__(self, table: LabelledPoints, spec: CurveSpec, score: Score) -> None:
        assert isinstance(table.splits, ByTime)
        self._splits, history = table.splits, table.splits.largest
        super().__init__(table, spec, score, history, table.splits.limit)
        self._anchors = anchor_sizes(history)
        self._measured_sizes = np.union1d(self.sizes, self._anchors)
        shared = _Table(table.points, self.tally)
        self.tasks = [
            Task(
                "later_rows",
                partial(_measure, self.rules, self._measured_sizes, rows, spec.seed),
                1,
                (shared,),
            )
            for rows in self._splits.tested
        ]
        self._shape = (
            len(self.rules),
            self.tally.n_row_losses,
            table.target.n_strata,
            len(self._measured_sizes),
        )
        self.n_sums = math.prod(self._shape)

    def stamped(self) -> list[Floats | Integers]:
        return [self._splits.times]

    def _losses(self, by_period: Floats, k: int) -> Losses:
        """From (period, row loss, stratum, size). The jackknife drops a period at a time."""
        target, tested = self.table.target, np.concatenate(self._splits.tested)
        counts = count_by_fold(self._splits.owners[tested], target.strata[tested], target.n_strata)
        sums, total = new_sums(loss_weights(counts), len(self._measured_sizes)), by_period.sum(axis=0)
        left_out = np.zeros((N_FOLDS + 1, N_LOSSES, *total.shape[1:]))
        left_out[: len(by_period)] = by_period
        sums.by_class[:] = total[0]
        sums.errors[:] = np.einsum("mfc,fmcs->mfs", sums.weights, total - left_out)
        losses = self.tally.reported(mean_losses(sums, counts[-1], len(by_period)))
        return Losses(*(np.where(self._measured_sizes >= k, values, np.nan) for values in losses))

    def measured(self, sums: Floats) -> tuple[xr.Dataset, xr.Dataset | None]:
        target, by_period = self.table.target, sums.reshape(len(sums), *self._shape)
        losses = [self._losses(by_period[:, at], int(rule.k)) for at, rule in enumerate(self.rules)]
        curve = self._new_curve()
        self._enter(curve, self.sizes, pick(losses, self._measured_sizes, self.sizes))
        at_anchors = pick(losses, self._measured_sizes, self._anchors)
        # The constant answer is judged on the same later rows.
        later = target.take(slice(self.largest, None)).counts
        summary = self._summary(self._anchors, at_anchors, None, target.counts, later)
        curve = self._complete(
            curve.assign(summary), at_anchors, len(self.tasks), target.counts[target.by_name]
        )
        return curve, None
