"""The curve of a table too large to hold: a sample of its rows is scored against all the others.

Small sizes come from a uniform sample in memory, as for any table. Larger ones come from batches of
queries, which are added until the standard error is small enough.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ...findings.base import Finding
from ...findings.checks import Sampled, ScatteredCopies
from ...kernels.runtime.jit import Floats, Integers
from ...pairwise.dask.chunks import starts_of
from ...pairwise.metrics import Space
from ...pairwise.reduction import as_block
from ...pairwise.voting import NeighborVotes, vote_losses
from ...specs.curve import CurveSpec
from ..rows import LabelledPoints, sample_size
from ..scores.base import Score
from ..tasks import BACK_TEST_GROWTH, Task, anchor_sizes
from .folds import counting_errors
from .layers import NestedVotes, lots
from .levels import SubsetPlan
from .loss_sums import BALANCED, Losses
from .plan import Plan, pick

MOST_HELD_ROWS, _MOST_HELD_VALUES = 1_000_000, 2**27
RELATIVE_TARGET, ABSOLUTE_TARGET = 0.015, 0.001  # For the standard error. Either is enough.
BATCH_ROWS, _MOST_BATCHES, _POOL_VALUES = 8192, 8, 2**24
_FEWEST_OF_A_CLASS = 16
_CHUNK_BYTES = 2**26
_TWIN_SUMS = 2  # After a batch's losses: its queries that have a twin, and their losses.
_FEWEST_TWINS, _COARSE_TWINS = 0.02, 0.1  # Shares of the queries, and of the sample.


def is_large(n_rows: int, n_features: int) -> bool:
    is_wide = n_rows * n_features > _MOST_HELD_VALUES and n_rows > 8 * sample_size(n_features)
    return n_rows > MOST_HELD_ROWS or is_wide


def sampled_rows(n_rows: int, n_features: int, seed: int) -> Integers:
    size = min(sample_size(n_features), n_rows // 8)
    return np.sort(np.random.default_rng(seed).choice(n_rows, size, replace=False))


def _drawn(rates: Floats, seed: int, start: int, numbers: Integers) -> tuple[Integers, Integers]:
    places = np.flatnonzero(lots(start + np.arange(len(numbers)), seed) < rates[numbers])
    return start + places, numbers[places]


def draw_by_class(numbers: Any, rates: Floats, seed: int) -> tuple[Integers, Integers]:
    """Rows and their classes, each drawn at its class's rate. Only the labels are read."""
    import dask
    import dask.array as da

    lazy = da.asarray(numbers)
    blocks = zip(starts_of(lazy.chunks[0]), lazy.to_delayed(), strict=True)
    parts = dask.compute(
        *(dask.delayed(partial(_drawn, rates, seed, start))(block) for start, block in blocks)
    )
    rows, classes = map(np.concatenate, zip(*parts, strict=True))
    return rows, classes


def with_every_class(rows: Integers, numbers: Any, counts: Integers, seed: int) -> Integers:
    """A class so rare that the sample may miss it gets a row or a few."""
    is_rare = counts * len(rows) < 30 * counts.sum()
    if not is_rare.any():
        return rows
    drawn, classes = draw_by_class(numbers, is_rare * 30 / counts, seed)
    return np.union1d(rows, drawn[np.unique(classes, return_index=True)[1]])


class LargeTable(NamedTuple):
    points: Any  # Lazy, or an array that is in memory anyway.
    numbers: Any  # Of each row's class, in the order of the names.
    class_counts: Integers
    sample: LabelledPoints  # It has every class.


def _batch_sums(k: int, truths: Integers, n_classes: int, shares: Floats, nearest: Floats) -> Floats:
    losses = np.array([vote_losses(shares[:, size], truths, k) for size in range(shares.shape[1])])
    by_class = np.array([np.bincount(truths, own, n_classes) for own in losses]).T
    return np.append(by_class, [np.count_nonzero(nearest == 0), losses[-1, nearest == 0].sum()])


class SampledPlan(Plan):
    def __init__(self, large: LargeTable, spec: CurveSpec, score: Score) -> None:
        n_rows, n_sampled = len(large.points), len(large.sample.points)
        super().__init__(large.sample, spec, score, n_rows - 1, "one less than the rows")
        self._large = large
        small = self.sizes[self.sizes < n_sampled].tolist() or [n_sampled - 1]
        self._small = SubsetPlan(large.sample, spec.model_copy(update={"n_samples": small}), score)
        self._anchors = anchor_sizes(n_rows - 1), anchor_sizes(n_rows // BACK_TEST_GROWTH - 1)
        self._layers = np.unique(np.concatenate([self.sizes[self.sizes >= n_sampled], *self._anchors]))
        self._draw_queries(spec.seed)
        self._n_small = len(self._small.tasks)
        cost = n_rows * BATCH_ROWS / 1000  # On the scale of the sample's tasks.
        self.tasks = self._small.tasks + [
            Task("nested_votes", partial(self._graph, at, batch), cost, None)
            for batch in range(len(self._batches))
            for at in range(len(self.rules))
        ]
        self.n_sums = max(self._small.n_sums, len(large.class_counts) * len(self._layers) + _TWIN_SUMS)

    def _draw_queries(self, seed: int) -> None:
        counts, n_features = self._large.class_counts, self.table.points.shape[1]
        n_batches = int(np.clip(_POOL_VALUES // (BATCH_ROWS * n_features), 1, _MOST_BATCHES))
        shares = np.full(len(counts), 1 / len(counts)) if self.judged == BALANCED else counts / counts.sum()
        quotas = n_batches * np.maximum(BATCH_ROWS * shares, _FEWEST_OF_A_CLASS)
        self._rows, self._truths = draw_by_class(self._large.numbers, quotas / counts, seed + 1)
        self.queries = as_block(self._large.points[self._rows])
        # Dealt in turn, so that every batch has its share of each class.
        order = np.lexsort((lots(self._rows, seed + 2), self._truths))
        self._batches = [np.sort(order[batch::n_batches]) for batch in range(n_batches)]

    def _graph(self, at: int, batch: int, n_threads: int) -> Any:
        import dask

        from ...pairwise.dask.by_rows import ByRows

        rule, chosen, large = self.rules[at], self._batches[batch], self._large
        n_classes = len(large.class_counts)
        votes = NeighborVotes(int(rule.k), Space(rule.p), np.arange(n_classes))
        shares = self._layers / (len(large.points) - 1)
        nested = NestedVotes(votes, shares, self._rows[chosen], self._spec.seed)
        by_rows = ByRows(nested, large.points, [large.numbers], _CHUNK_BYTES)
        summed = dask.delayed(
            partial(_batch_sums, int(rule.k), self._truths[chosen], n_classes), name="losses"
        )
        return summed(*by_rows.answer(self.queries[chosen], n_threads=n_threads))

    def _batch_rows(self, sums: Floats) -> Floats:
        """(batch, rule, sum), of the batches that are both done and needed."""
        batches = sums[self._n_small :].reshape(len(self._batches), len(self.rules), -1)
        for count in range(1, len(batches) + 1):
            if np.isnan(batches[count - 1, :, 0]).any():
                return batches[: count - 1]
            if self._is_precise(batches[:count]):
                break
        return batches[:count]

    def _is_precise(self, batches: Floats) -> bool:
        scores = self._scores(batches[:, 0])
        error, standard_error = scores.errors[self.judged, -1], scores.standard_errors[self.judged, -1]
        return bool(standard_error <= max(RELATIVE_TARGET * error, ABSOLUTE_TARGET))

    def due(self, sums: Floats) -> Integers:
        batches = self._batch_rows(sums)
        is_over = len(batches) == len(self._batches) or (len(batches) and self._is_precise(batches))
        return np.arange(self._n_small + (len(batches) + (not is_over)) * len(self.rules))

    def _n_scored(self, n_batches: int) -> Integers:
        truths = self._truths[np.concatenate(self._batches[:n_batches])]
        return np.bincount(truths, minlength=len(self._large.class_counts))

    def _scores(self, batches: Floats) -> Losses:
        counts, n_scored = self._large.class_counts, self._n_scored(len(batches))
        losses = batches.sum(axis=0)[: len(counts) * len(self._layers)].reshape(len(counts), -1)
        by_class = losses / np.where(n_scored, n_scored, np.nan)[:, None]
        errors = np.array(
            [np.nansum(by_class * counts[:, None], axis=0) / counts.sum(), np.nanmean(by_class, axis=0)]
        )
        # Each size has one training set, whose own luck is about that of so many tested rows.
        luck = np.sqrt(1 + n_scored.sum() / self._layers)
        standard_errors = counting_errors(by_class, counts / counts.sum(), n_scored) * luck
        return Losses.blank(len(counts), len(self._layers))._replace(
            errors=errors,
            standard_errors=standard_errors,
            by_class=by_class[np.argsort(self.table.target.by_name)],
        )

    def _is_coarse(self, sums: Floats) -> bool:
        return bool(self._small.measured(sums[: self._n_small])[0].twin_share > _COARSE_TWINS)

    def stamped(self) -> list[Floats | Integers]:
        return [self._large.class_counts, self.queries]

    def scored_counts(self, sums: Floats) -> Integers:
        return self._n_scored(len(self._batch_rows(sums)))[np.argsort(self.table.target.by_name)]

    def findings(self, sums: Floats) -> list[Finding]:
        """A small sample cannot show scattered copies, but the search among all the rows does."""
        batches, counts = self._batch_rows(sums)[:, 0], self._large.class_counts
        n_scored, n_losses = int(self._n_scored(len(batches)).sum()), len(counts) * len(self._layers)
        notes: list[Finding] = [
            Sampled(n_rows=int(counts.sum()), n_scored=n_scored, n_sampled=len(self.table.points))
        ]
        total = batches.sum(axis=0)
        n_twins, twin_losses = total[n_losses : n_losses + _TWIN_SUMS]
        others = (total[:n_losses].reshape(len(counts), -1)[:, -1].sum() - twin_losses) / max(
            1, n_scored - n_twins
        )
        are_copies = n_twins >= _FEWEST_TWINS * n_scored and 3 * twin_losses < others * n_twins
        if are_copies and not getattr(self._spec, "independent", False) and not self._is_coarse(sums):
            notes.append(ScatteredCopies(share=n_twins / n_scored, error=others))
        return notes

    def measured(self, sums: Floats) -> tuple[xr.Dataset, xr.Dataset | None]:
        small, _ = self._small.measured(sums[: self._n_small])
        scores = [self._scores(batches) for batches in self._batch_rows(sums).swapaxes(0, 1)]
        curve = self._new_curve()
        larger = self.sizes[self.sizes >= len(self.table.points)]
        self._enter(curve, larger, pick(scores, self._layers, larger))
        for name in small.keys() & curve.keys() if len(larger) < len(self.sizes) else ():
            if "rule" in curve[name].dims and "n_samples" in curve[name].dims:
                curve[name].values[:, :, : len(self.sizes) - len(larger)] = small[name].values
        curve.is_sampled.values[:] = True
        counts = self._large.class_counts
        summaries = []
        for anchors in self._anchors:
            summary = self._summary(
                anchors, pick(scores, self._layers, anchors), None, self.table.target.strata
            )
            summary.n_rows.values[...] = anchors[-1] + 1
            summary.effective_rows.values = (
                summary.effective_rows.values * (anchors[-1] + 1) / len(self.table.points)
            )
            summary.majority_error.values[...] = 1 - counts.max() / counts.sum()
            summaries.append(summary)
        whole = summaries[0].assign(intrinsic_dimension=small.intrinsic_dimension)
        curve = self._complete(
            curve.assign(whole), pick(scores, self._layers, self._anchors[0]), counts.sum()
        )
        curve.class_rows.values[:] = counts
        return curve, summaries[1]
