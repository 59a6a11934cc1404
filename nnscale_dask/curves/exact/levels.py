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

from ...kernels.losses.rank_losses import N_FOLDS
from ...kernels.losses.table_traits import N_TRAITS
from ...kernels.runtime.jit import Floats, Integers
from ...rules import NeighborRule
from ...specs.curve import CurveSpec
from ..rows import LabelledPoints
from ..scores.base import Score
from ..tasks import Task, anchor_sizes
from .loss_sums import Losses, count_by_fold, loss_weights, n_sums, scores_from, sums_in
from .plan import Plan, pick
from .subsets import Block, Request, ranks_needed

WHOLLY_EXACT_ROWS = 2000
_SHRINK = 8
_LAST_BLOCK = 400  # Rows or groups. A block of no more serves every smaller size.
_SMALLEST_BACK_TEST = 30
_DEEP_LEVEL_ROWS = 16_000
_MOST_EXACT_STEPS = 3e7  # About two seconds.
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

    def __init__(self, table: LabelledPoints) -> None:
        self.table = table
        self._kept: dict[tuple[int, float], Block] = {}
        self._counts: dict[tuple[int, int], Integers] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return Blocks, (self.table,)

    def rows_before(self, group: int) -> int:
        return group if self.table.splits.group_starts is None else int(self.table.splits.group_starts[group])

    def block(self, n_groups: int, number: int, power: float) -> Block:
        if number == 0 and (n_groups, power) in self._kept:
            return self._kept[n_groups, power]
        first, starts = number * n_groups, self.table.splits.group_starts
        rows = slice(self.rows_before(first), self.rows_before(first + n_groups))
        starts = None if starts is None else starts[first : first + n_groups + 1] - starts[first]
        block = Block(self.table.points[rows], self.table.target.strata[rows], power, starts)
        return self._kept.setdefault((n_groups, power), block) if number == 0 else block

    def counts(self, level: Level) -> Integers:
        """Of the level's rows, by fold left out and class."""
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
    is_sampled: bool

    def sizes(self, level: Level) -> Integers:
        return level.sizes[level.sizes >= self.fewest_groups]


def _split(vector: Floats, level: Level, methods: list[_Method], n_classes: int) -> list[Floats]:
    """Each rule's sums, then the traits."""
    edges = np.cumsum([n_sums(n_classes, len(method.sizes(level))) for method in methods])
    return np.split(vector[: edges[-1] + N_TRAITS], edges)


def _length(level: Level, methods: list[_Method], n_classes: int) -> int:
    return N_TRAITS + sum(n_sums(n_classes, len(method.sizes(level))) for method in methods)


def _measure(level: Level, methods: list[_Method], part: _Part, score: int, blocks: Blocks) -> Floats:
    """The traits are under the first rule's metric."""
    counts = blocks.counts(level)
    weights = loss_weights(counts)
    n_draws = min(max(_FEWEST_DRAWS, _DRAWN_VOTES // int(counts[-1].sum())), _MOST_DRAWS)
    vector = np.zeros(_length(level, methods, counts.shape[1]))
    *of_rules, traits = _split(vector, level, methods, counts.shape[1])
    requests: dict[float, list[Request]] = {methods[0].rule.p: []}
    for method, own in zip(methods, of_rules, strict=True):
        if len(own):
            request = Request(
                int(method.rule.k), method.sizes(level), n_draws * method.is_sampled, sums_in(own, weights)
            )
            requests.setdefault(method.rule.p, []).append(request)
    for number, power in itertools.product(part.blocks, requests):
        with_traits = level.has_traits and power == methods[0].rule.p
        block = blocks.block(level.n_groups, number, power)
        traits += block.add_losses(
            part.number,
            part.n_parts,
            requests[power],
            with_traits=with_traits,
            class_weights=weights[score, -1].copy(),
        )
    return vector


class SubsetPlan(Plan):
    def __init__(self, table: LabelledPoints, spec: CurveSpec, score: Score) -> None:
        super().__init__(table, spec, score, table.splits.largest, table.splits.limit)
        self._blocks = Blocks(table)
        self._group_rows = len(table.points) / table.splits.n_owners
        fewest = [math.ceil(int(rule.k) / self._group_rows) for rule in self.rules]
        self._levels = list(self._plan_levels(max(fewest)))
        self._methods = [
            _Method(rule, count, self._needs_draws(int(rule.k)))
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
        self.n_sums = max(_length(level, self._methods, table.target.n_strata) for level in self._levels)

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

    def _needs_draws(self, k: int) -> bool:
        """Each rank's exact vote takes about k steps for either of two classes, and k squared for more."""
        if k == 1 or self.table.splits.group_starts is not None:
            return k > 1
        n_votes = sum(level.n_groups * level.n_blocks * self._n_ranks(level, k) for level in self._levels)
        n_rivals = min(self.table.target.n_strata - 1, k)
        return n_votes * k * k * n_rivals * max(1, k / 6) ** 2 > _MOST_EXACT_STEPS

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
        *of_rules, traits = _split(total, level, self._methods, counts.shape[1])
        scores = []
        for method, own in zip(self._methods, of_rules, strict=True):
            padded = Losses.blank(counts.shape[1], len(level.sizes))
            if len(own):
                n_folds = min(level.n_groups, N_FOLDS)
                n_left = level.n_groups - math.ceil(level.n_groups / N_FOLDS)
                found = scores_from(
                    sums_in(own, loss_weights(counts)), counts[-1], n_folds * (n_left > method.fewest_groups)
                )
                for whole, known in zip(padded, found, strict=True):
                    whole[..., level.sizes >= method.fewest_groups] = known
            scores.append(padded)
        return scores, traits

    def measured(self, sums: Floats) -> tuple[xr.Dataset, xr.Dataset | None]:
        curve, smaller = self._new_curve(), None
        curve.is_sampled.values[:] = [method.is_sampled for method in self._methods]
        for number, level in enumerate(self._levels):
            scores, traits = self._read(sums, number)
            self._enter(curve, level.served, pick(scores, level.sizes, level.served))
            if not level.has_traits:
                continue
            anchors = anchor_sizes(level.n_groups - 1)
            at_anchors = pick(scores, level.sizes, anchors)
            classes = self.table.target.strata[: self._blocks.rows_before(level.n_groups)]
            summary = self._summary(anchors, at_anchors, traits, classes)
            if number:
                smaller = summary
            else:
                whole = summary, at_anchors
                curve.is_exact.values[np.searchsorted(self.sizes, level.served)] = not curve.is_sampled.any()
        return self._complete(curve.assign(whole[0]), whole[1], self.table.splits.n_owners), smaller
