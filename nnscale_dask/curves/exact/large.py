"""The curve of a table too large to hold: a sample of its rows is scored against all the others.

Small sizes come from a uniform sample in memory, as for any table. Larger ones come from batches of
queries, which are added until the standard error is small enough.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import xarray as xr

from ...findings.base import Finding
from ...findings.checks import Sampled, ScatteredCopies
from ...kernels.losses.hashes import point_hashes
from ...kernels.runtime.jit import Floats, Integers
from ...pairwise.arrays import MaybeLazy
from ...pairwise.dask.chunks import starts_of
from ...pairwise.reduction import as_block
from ...specs.curve import AssessSpec, CurveSpec
from ..rows import LabelledPoints, sample_size
from ..scores.base import Score
from ..target import Labels
from ..tasks import BACK_TEST_GROWTH, Task, anchor_sizes
from .layers import NestedLosses
from .levels import SubsetPlan
from .loss_sums import (
    FIRST_LOSS,
    N_LOSSES,
    SECOND_LOSS,
    Layout,
    Losses,
    Record,
    layout_of,
    length_of,
    loss_weights,
    record_in,
    sums_by_stratum,
)
from .plan import Plan, pick
from .row_losses import Scored, lots
from .tallies import Tally

if TYPE_CHECKING:
    from dask.delayed import Delayed


MOST_HELD_ROWS, _MOST_HELD_VALUES = 1_000_000, 2**27
RELATIVE_TARGET, ABSOLUTE_TARGET = 0.015, 0.001  # For the standard error. Either is enough.
BATCH_ROWS, _MOST_BATCHES, _POOL_VALUES = 8192, 8, 2**24
_FEWEST_OF_A_STRATUM = 16
_SURELY_SAMPLED = 30  # Rows that are expected in a sample, which then misses all with a chance of 1e-13.
_CHUNK_BYTES = 2**26
_COPY_GAIN = 3  # A twin is taken for a copy if it divides the loss by this.
_FEWEST_TWINS, _COARSE_TWINS = 0.02, 0.1  # Shares of the queries, and of the sample.


def is_large(n_rows: int, n_features: int) -> bool:
    is_wide = n_rows * n_features > _MOST_HELD_VALUES and n_rows > 8 * sample_size(n_features)
    return n_rows > MOST_HELD_ROWS or is_wide


def sampled_rows(n_rows: int, n_features: int, seed: int) -> Integers:
    size = min(sample_size(n_features), n_rows // 8)
    return np.sort(np.random.default_rng(seed).choice(n_rows, size, replace=False))


def _drawn(
    rates: Floats, strata_of: Callable[[Labels], Integers], seed: int, start: int, block: Labels
) -> tuple[Integers, Labels]:
    values = as_block(block)
    places = np.flatnonzero(lots(start + np.arange(len(values)), seed) < rates[strata_of(values)])
    return start + places, values[places]


def draw_by_stratum(
    values: MaybeLazy, strata_of: Callable[[Labels], Integers], rates: Floats, seed: int
) -> tuple[Integers, Labels]:
    """Rows and their values, each drawn at its stratum's rate. Only the target is read."""
    import dask
    import dask.array as da

    lazy = da.asarray(values)
    blocks = zip(starts_of(lazy.chunks[0]), lazy.to_delayed(), strict=True)
    parts = dask.compute(
        *(dask.delayed(partial(_drawn, rates, strata_of, seed, start))(block) for start, block in blocks)
    )
    rows, drawn = map(np.concatenate, zip(*parts, strict=True))
    return rows, drawn


def with_every_class(rows: Integers, numbers: MaybeLazy, counts: Integers, seed: int) -> Integers:
    """A class so rare that the sample may miss it gets a row or a few."""
    is_rare = counts * len(rows) < _SURELY_SAMPLED * counts.sum()
    if not is_rare.any():
        return rows
    drawn, classes = draw_by_stratum(
        numbers, np.asarray, np.where(is_rare, _SURELY_SAMPLED / counts, 0), seed
    )
    return np.union1d(rows, drawn[np.unique(classes, return_index=True)[1]])


class LargeTable(NamedTuple):
    points: MaybeLazy  # If not lazy, they are in memory anyway.
    values: MaybeLazy  # Each row's quantity, or the number of its class in the order of the names.
    counts: Integers  # The rows of each stratum, in that order.
    sample: LabelledPoints  # It has every class.


class _Sums(NamedTuple):
    """Sums over some of the queries."""

    counts: Floats  # (stratum,)
    moments: Floats  # (moment of the loss, stratum, layer)

    @classmethod
    def within(cls, record: Record) -> "_Sums":
        return cls(record["counts"], record["moments"])

    def without(self, other: "_Sums") -> "_Sums":
        return _Sums(self.counts - other.counts, self.moments - other.moments)


def _batch_layout(tally: Tally, n_layers: int) -> Layout:
    """A batch's receipt: the sums of all its queries, and of those that have a twin."""
    n_strata = tally.target.n_strata
    scored = layout_of(counts=(n_strata,), moments=(tally.n_moments, n_strata, n_layers))
    return np.dtype([("all", scored), ("twins", scored)])


def _batch_sums(
    layout: Layout, moments_of: Callable[[Floats], Floats], strata: Integers, losses: Floats, nearest: Floats
) -> Floats:
    """The losses are (query, layer, row loss)."""
    vector, moments = np.zeros(length_of(layout)), moments_of(losses.T)
    for name, chosen in (("all", np.arange(len(strata))), ("twins", np.flatnonzero(nearest == 0))):
        sums = _Sums.within(record_in(vector, layout)[name])
        sums.counts[:] = np.bincount(strata[chosen], minlength=len(sums.counts))
        sums.moments[:] = sums_by_stratum(moments[..., chosen], strata[chosen], len(sums.counts)).swapaxes(
            1, 2
        )
    return vector


class SampledPlan(Plan):
    def __init__(self, large: LargeTable, spec: CurveSpec, score: Score) -> None:
        self._n_rows, n_sampled = large.points.shape[0], len(large.sample.points)
        super().__init__(large.sample, spec, score, self._n_rows - 1, "one less than the rows")
        self._large = large
        small = self.sizes[self.sizes < n_sampled].tolist() or [n_sampled - 1]
        self._small = SubsetPlan(large.sample, spec.model_copy(update={"n_samples": small}), score)
        self._anchors = anchor_sizes(self._n_rows - 1), anchor_sizes(self._n_rows // BACK_TEST_GROWTH - 1)
        self._layers = np.unique(np.concatenate([self.sizes[self.sizes >= n_sampled], *self._anchors]))
        self._layout = _batch_layout(self.tally, len(self._layers))
        self._draw_queries(spec.seed)
        self._n_small = len(self._small.tasks)
        cost = self._n_rows * BATCH_ROWS / 1000  # On the scale of the sample's tasks.
        self.tasks = self._small.tasks + [
            Task("nested_votes", partial(self._graph, at, batch), cost, None)
            for batch in range(len(self._batches))
            for at in range(len(self.rules))
        ]
        self.n_sums = max(self._small.n_sums, length_of(self._layout))

    def _draw_queries(self, seed: int) -> None:
        """A stratum's share of them is its share of the loss that is judged."""
        counts, n_features = self._large.counts, self.table.points.shape[1]
        n_batches = int(np.clip(_POOL_VALUES // (BATCH_ROWS * n_features), 1, _MOST_BATCHES))
        shares = counts * loss_weights(counts[None])[self.judged, 0]
        quotas = n_batches * np.maximum(BATCH_ROWS * shares, _FEWEST_OF_A_STRATUM)
        self._rows, values = draw_by_stratum(
            self._large.values, self.tally.strata_of, quotas / counts, seed + 1
        )
        self._truths, self._strata = self.tally.truths(values), self.tally.strata_of(values)
        self.queries = as_block(self._large.points[self._rows])
        # Dealt in turn, so that every batch has its share of each class.
        order = np.lexsort((lots(self._rows, seed + 2), self._strata))
        self._batches = [np.sort(order[batch::n_batches]) for batch in range(n_batches)]

    def _graph(self, at: int, batch: int, n_threads: int) -> "Delayed":
        import dask

        from ...pairwise.dask.by_rows import ByRows

        chosen, large, seed = self._batches[batch], self._large, self._spec.seed
        scored = Scored(self._rows[chosen], self._truths[chosen])
        votes = self.tally.row_losses(self.rules[at], scored, seed)
        nested = NestedLosses(votes, self.tally.n_row_losses, self._layers / self.largest, scored, seed)
        by_rows = ByRows(nested, large.points, [large.values], _CHUNK_BYTES)
        summed = partial(_batch_sums, self._layout, self.tally.moments, self._strata[chosen])
        return dask.delayed(summed, name="losses")(*by_rows.answer(self.queries[chosen], n_threads=n_threads))

    def _total(self, batches: Floats, part: str) -> _Sums:
        """Of one rule's receipts."""
        return _Sums.within(record_in(batches.sum(axis=0), self._layout)[part])

    @cached_property
    def _may_have_copies(self) -> bool:
        """Arrays are taken as they are given. Where the features are coarse, twins are what new cases will meet."""
        if not isinstance(self._spec, AssessSpec) or self._spec.independent:
            return False
        counts = np.unique(point_hashes(self.table.points), return_counts=True)[1]
        return bool(counts[counts > 1].sum() <= _COARSE_TWINS * counts.sum())

    def _has_copies(self, batches: Floats) -> bool:
        """A small sample cannot show scattered copies, but the first rule's search among all the rows does."""
        twins = self._total(batches[:, 0], "twins")
        others = self._total(batches[:, 0], "all").without(twins)
        n_twins, n_others = twins.counts.sum(), others.counts.sum()
        if n_twins < _FEWEST_TWINS * (n_twins + n_others) or not self._may_have_copies:
            return False
        # The last of a row's losses is the one that no outlier sways.
        of_twins, of_others = (
            own.moments[self.tally.n_row_losses - 1, :, -1].sum() for own in (twins, others)
        )
        return bool(_COPY_GAIN * of_twins * n_others < of_others * n_twins)

    def _scored(self, batches: Floats, at: int = 0) -> _Sums:
        """The sums of one rule that count. A new case will be no copy."""
        scored = self._total(batches[:, at], "all")
        return scored.without(self._total(batches[:, at], "twins")) if self._has_copies(batches) else scored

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
        losses = self._losses(self._scored(batches))
        error, standard_error = losses.errors[self.judged, -1], losses.standard_errors[self.judged, -1]
        # A difference in the target's own units is never too small to matter.
        negligible = 0 if self.score.units == "own" else ABSOLUTE_TARGET
        return bool(standard_error <= max(RELATIVE_TARGET * error, negligible))

    def due(self, sums: Floats) -> Integers:
        batches = self._batch_rows(sums)
        is_over = len(batches) == len(self._batches) or (len(batches) and self._is_precise(batches))
        n_batches = len(batches) if is_over else len(batches) + 1
        return np.arange(self._n_small + n_batches * len(self.rules))

    def _losses(self, scored: _Sums) -> Losses:
        """A stratum weighs what it does in the table, and its scored rows are independent."""
        counts, is_scored = self._large.counts, scored.counts > 0
        means = scored.moments / np.where(is_scored, scored.counts, np.nan)[:, None]
        by_stratum = np.broadcast_to(means[: self.tally.n_row_losses], (N_LOSSES, *means.shape[1:]))
        of_rows = np.nansum(by_stratum[FIRST_LOSS] * counts[:, None], axis=0) / counts.sum()
        errors = np.array([of_rows, np.nanmean(by_stratum[SECOND_LOSS], axis=0)])
        weights = np.array([counts / counts.sum(), is_scored / is_scored.sum()])[:, is_scored]
        of_means = self.tally.variances(means)[:, is_scored] / scored.counts[is_scored, None]
        # Each loss's weights meet its own variances, or the one set that both losses share.
        variances = (weights**2 @ of_means)[np.arange(N_LOSSES) % len(of_means), np.arange(N_LOSSES)]
        # Each size has one training set, whose own luck is about that of so many tested rows.
        luck = np.sqrt(1 + scored.counts.sum() / self._layers)
        losses = Losses.blank(len(counts), len(self._layers))._replace(
            errors=errors,
            standard_errors=np.sqrt(variances) * luck,
            by_stratum=self._renumbered(by_stratum[FIRST_LOSS]),
        )
        return self.tally.reported(losses)

    def _renumbered(self, by_name: Floats) -> Floats:
        """From the order of the strata's names to that of their numbers in the sample."""
        return by_name[np.argsort(self.table.target.by_name)]

    def stamped(self) -> list[Floats | Integers]:
        return [self._large.counts, self.queries]

    def scored_counts(self, sums: Floats) -> Integers:
        return self._renumbered(self._scored(self._batch_rows(sums)).counts).astype(np.int64)

    def findings(self, sums: Floats) -> list[Finding]:
        batches = self._batch_rows(sums)
        n_scored = int(self._scored(batches).counts.sum())
        found: list[Finding] = [
            Sampled(n_rows=self._n_rows, n_scored=n_scored, n_sampled=len(self.table.points))
        ]
        if self._has_copies(batches):
            n_twins = int(self._total(batches[:, 0], "twins").counts.sum())
            found.append(ScatteredCopies(share=n_twins / (n_twins + n_scored)))
        return found

    def _summary_at(self, anchors: Integers, losses: list[Losses]) -> xr.Dataset:
        """Of a table with one row more than the largest anchor."""
        at_anchors, n_rows = pick(losses, self._layers, anchors), anchors[-1] + 1
        summary = self._summary(anchors, at_anchors, None, self.table.target.counts, self._large.counts)
        summary.n_rows.values[...] = n_rows
        summary.effective_rows.values = summary.effective_rows.values * n_rows / len(self.table.points)
        return summary

    def measured(self, sums: Floats) -> tuple[xr.Dataset, xr.Dataset | None]:
        small, _ = self._small.measured(sums[: self._n_small])
        batches = self._batch_rows(sums)
        losses = [self._losses(self._scored(batches, at)) for at in range(len(self.rules))]
        curve = self._new_curve()
        larger = self.sizes[self.sizes >= len(self.table.points)]
        at_larger = pick(losses, self._layers, larger)
        self._enter(curve, larger, at_larger)
        if n_smaller := len(self.sizes) - len(larger):
            for name in self.tally.by_size(at_larger):
                curve[name].values[:, :, :n_smaller] = small[name].values
        curve.is_sampled.values[:] = True
        whole, eighth = (self._summary_at(anchors, losses) for anchors in self._anchors)
        curve = curve.assign(whole).assign(intrinsic_dimension=small.intrinsic_dimension)
        at_anchors = pick(losses, self._layers, self._anchors[0])
        return self._complete(curve, at_anchors, self._n_rows, self._large.counts), eighth
