"""A curve over all training subsets of a table's rows, or of its groups.

Level 0 is the whole table. Sizes below a tenth of it come from deeper levels, which cut the shuffled
table into blocks an eighth as large each time. That is unbiased, and keeps rank lists short.
"""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr

from ...kernels.losses.folds import N_FOLDS
from ...kernels.losses.table_traits import N_TRAITS
from ...kernels.runtime.jit import Floats, Integers
from ...rules import NeighborRule
from ...specs.curve import CurveSpec
from ..rows import LabelledPoints
from ..scores.base import Score
from ..tasks import Task, anchor_sizes
from .loss_sums import (
    Layout,
    Losses,
    Record,
    count_by_fold,
    length_of,
    loss_weights,
    mean_losses,
    record_in,
    sums_in,
    sums_layout,
)
from .plan import Plan, pick
from .rank_sums import Vote, ranks_needed
from .subsets import ClassBlock, NumberBlock
from .tallies import Tally

WHOLLY_EXACT_ROWS = 2000
_SHRINK = 8
_LAST_BLOCK = 400  # Rows or groups. A block of no more serves every smaller size.
_SMALLEST_BACK_TEST = 30
_DEEP_LEVEL_ROWS = 16_000
_DRAWN_VOTES, _FEWEST_DRAWS, _MOST_DRAWS = 8000, 4, 256  # At each size, over a level's rows; and for one row.


class Level(NamedTuple):
    n_groups: int  # Per block. Without groups, a row is one.
    n_blocks: int
    served: Integers  # The curve's sizes that it gives.
    sizes: Integers  # Those, and its anchors if it has traits.
    has_traits: bool


class _Part(NamedTuple):
    blocks: range
    number: int
    n_parts: int


class Blocks:
    """The table on a worker. Its large blocks keep their search index between units."""

    def __init__(self, table: LabelledPoints, tally: Tally) -> None:
        self.table, self._tally = table, tally
        self._kept: dict[tuple[int, float], ClassBlock | NumberBlock] = {}
        self._counts: dict[tuple[int, int], Integers] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return Blocks, (self.table, self._tally)

    def rows_before(self, group: int) -> int:
        return group if self.table.splits.group_starts is None else int(self.table.splits.group_starts[group])

    def block(self, n_groups: int, number: int, power: float) -> ClassBlock | NumberBlock:
        if number == 0 and (n_groups, power) in self._kept:
            return self._kept[n_groups, power]
        first, starts = number * n_groups, self.table.splits.group_starts
        rows = slice(self.rows_before(first), self.rows_before(first + n_groups))
        starts = None if starts is None else starts[first : first + n_groups + 1] - starts[first]
        truths = self._tally.truths(self.table.target.values[rows])
        block = self._tally.block_type(self.table.points[rows], truths, power, starts)
        return self._kept.setdefault((n_groups, power), block) if number == 0 else block

    def counts(self, level: Level) -> Integers:
        """Of the level's rows, by fold left out and stratum."""
        key = level.n_groups, level.n_blocks
        if key not in self._counts:
            rows = slice(self.rows_before(level.n_groups * level.n_blocks))
            folds = self.table.splits.owners[rows] % level.n_groups % N_FOLDS
            self._counts[key] = count_by_fold(
                folds, self.table.target.strata[rows], self.table.target.n_strata
            )
        return self._counts[key]


class _Method(NamedTuple):
    rule: NeighborRule
    fewest_groups: int  # That hold k rows.
    is_drawn: tuple[bool, bool]  # Of each loss.

    def sizes(self, level: Level) -> Integers:
        return level.sizes[level.sizes >= self.fewest_groups]

    def n_draws(self, n_rows: int, judged: int) -> int:
        """For each row. A loss that is only shown beside the judged one gets a quarter as many."""
        n_draws = min(max(_FEWEST_DRAWS, _DRAWN_VOTES // n_rows), _MOST_DRAWS)
        return n_draws if self.is_drawn[judged] else n_draws // _FEWEST_DRAWS

    def votes(self, level: Level, n_draws: int, record: Record, weights: Floats) -> Iterator[Vote]:
        """One for the losses that are summed exactly, and one for those that are drawn."""
        is_drawn = np.array(self.is_drawn)
        for own_draws, is_given in ((0, ~is_drawn), (n_draws, is_drawn)):
            if is_given.any() and len(self.sizes(level)):
                sums = sums_in(record, np.where(is_given[:, None, None], weights, 0))
                yield Vote(int(self.rule.k), self.sizes(level), own_draws, sums)


def _layout(level: Level, methods: list[_Method], n_strata: int) -> Layout:
    """A unit's receipt: each rule's sums under its number, then the traits."""
    of_rules = [
        (str(at), sums_layout(n_strata, len(method.sizes(level)))) for at, method in enumerate(methods)
    ]
    return np.dtype([*of_rules, ("traits", np.float64, (N_TRAITS,))])


def _measure(level: Level, methods: list[_Method], part: _Part, judged: int, blocks: Blocks) -> Floats:
    """The traits are under the first rule's metric."""
    counts = blocks.counts(level)
    weights, layout = loss_weights(counts), _layout(level, methods, counts.shape[1])
    vector = np.zeros(length_of(layout))
    record = record_in(vector, layout)
    votes: dict[float, list[Vote]] = {}
    for at, method in enumerate(methods):
        n_draws = method.n_draws(int(counts[-1].sum()), judged)
        votes.setdefault(method.rule.p, []).extend(method.votes(level, n_draws, record[str(at)], weights))
    for number, power in itertools.product(part.blocks, votes):
        record["traits"] += blocks.block(level.n_groups, number, power).add_losses(
            part.number,
            part.n_parts,
            votes[power],
            with_traits=level.has_traits and power == methods[0].rule.p,
            stratum_weights=weights[judged, -1].copy(),
        )
    return vector


class SubsetPlan(Plan):
    def __init__(self, table: LabelledPoints, spec: CurveSpec, score: Score) -> None:
        super().__init__(table, spec, score, table.splits.largest, table.splits.limit)
        self._blocks = Blocks(table, self.tally)
        self._group_rows = len(table.points) / table.splits.n_owners
        fewest = [math.ceil(int(rule.k) / self._group_rows) for rule in self.rules]
        self._levels = list(self._plan_levels(max(fewest)))
        self._methods = [
            _Method(rule, count, self._drawn_losses(int(rule.k)))
            for rule, count in zip(self.rules, fewest, strict=True)
        ]
        self.tasks = []
        self._level_of: list[int] = []
        for number, level in enumerate(self._levels):
            for part in self._cut(level):
                cost = len(part.blocks) / part.n_parts * (level.n_groups * self._group_rows) ** 1.5
                self.tasks.append(
                    Task(
                        f"ranks_level{number}",
                        partial(_measure, level, self._methods, part, self.judged),
                        cost,
                        (self._blocks,),
                    )
                )
                self._level_of.append(number)
        self.n_sums = max(
            length_of(_layout(level, self._methods, table.target.n_strata)) for level in self._levels
        )

    def _plan_levels(self, fewest_groups: int) -> Iterator[Level]:
        """The whole table first, and the back-test's sample last."""
        n_groups = block = self.table.splits.n_owners
        sizes = self.sizes
        while block == n_groups or len(sizes):
            is_whole = block == n_groups
            is_small = is_whole and len(self.table.points) <= WHOLLY_EXACT_ROWS
            is_last = is_small or block <= _LAST_BLOCK or block // _SHRINK <= 2 * fewest_groups
            is_served = is_last | (sizes * 10 >= block)
            served, sizes = sizes[is_served], sizes[~is_served]
            if is_whole:
                yield Level(block, 1, served, np.union1d(served, anchor_sizes(block - 1)), True)
            elif len(served):
                n_blocks = int(min(n_groups, _DEEP_LEVEL_ROWS / self._group_rows) // block)
                yield Level(block, max(1, n_blocks), served, served, False)
            block //= _SHRINK
        sample = n_groups // _SHRINK
        if sample >= max(_SMALLEST_BACK_TEST, 2 * fewest_groups + 1):
            yield Level(sample, 1, sizes, np.unique(anchor_sizes(sample - 1)), True)

    def _n_ranks(self, level: Level, k: int) -> int:
        return ranks_needed(level.n_groups, max(int(level.sizes[0]), k), k)

    def _drawn_losses(self, k: int) -> tuple[bool, bool]:
        """Several voters may come from one group, which ranks of groups cannot allow for."""
        if k == 1:
            return False, False
        if self.table.splits.group_starts is not None:
            return True, True
        n_ranks = sum(level.n_groups * level.n_blocks * self._n_ranks(level, k) for level in self._levels)
        return self.tally.drawn_losses(k, n_ranks)

    def _cut(self, level: Level) -> Iterator[_Part]:
        n_rows = math.ceil(level.n_groups * self._group_rows)
        rows_per_unit = min(max(2**18 // self._n_ranks(level, 1), n_rows // 64), 16_384)
        n_parts, together = math.ceil(n_rows / rows_per_unit), max(1, rows_per_unit // n_rows)
        for first in range(0, level.n_blocks, together):
            blocks = range(first, min(first + together, level.n_blocks))
            yield from (_Part(blocks, part, n_parts) for part in range(n_parts))

    def _read(self, sums: Floats, number: int) -> tuple[list[Losses], Floats]:
        """Each rule's scores at the level's sizes, and its traits."""
        level = self._levels[number]
        counts = self._blocks.counts(level)
        total = sums[np.equal(self._level_of, number)].sum(axis=0)
        record = record_in(total, _layout(level, self._methods, counts.shape[1]))
        n_left = level.n_groups - math.ceil(level.n_groups / N_FOLDS)
        scores = []
        for at, method in enumerate(self._methods):
            n_folds = min(level.n_groups, N_FOLDS) if n_left > method.fewest_groups else 0
            found = mean_losses(sums_in(record[str(at)], loss_weights(counts)), counts[-1], n_folds)
            padded = Losses.blank(counts.shape[1], len(level.sizes))
            for whole, known in zip(padded, self.tally.reported(found), strict=True):
                whole[..., level.sizes >= method.fewest_groups] = known
            scores.append(padded)
        return scores, record["traits"]

    def measured(self, sums: Floats) -> tuple[xr.Dataset, xr.Dataset | None]:
        curve, smaller = self._new_curve(), None
        curve.is_sampled.values[:] = [method.is_drawn[self.judged] for method in self._methods]
        for number, level in enumerate(self._levels):
            scores, traits = self._read(sums, number)
            self._enter(curve, level.served, pick(scores, level.sizes, level.served))
            if not level.has_traits:
                continue
            anchors = anchor_sizes(level.n_groups - 1)
            at_anchors = pick(scores, level.sizes, anchors)
            summary = self._summary(anchors, at_anchors, traits, self._blocks.counts(level)[-1])
            if number:
                smaller = summary
            else:
                whole = summary, at_anchors
                curve.is_exact.values[np.searchsorted(self.sizes, level.served)] = not curve.is_sampled.any()
        counts = self.table.target.counts[self.table.target.by_name]
        return self._complete(curve.assign(whole[0]), whole[1], self.table.splits.n_owners, counts), smaller
