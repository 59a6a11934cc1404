"""A table's curve as independent parts, and the curve that their sums make.

Level 0 is the whole table, and is exact. Sizes below a tenth of it come from deeper levels, which cut
the shuffled rows into blocks an eighth as large each time. That is unbiased, and keeps rank lists short.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from .. import schema
from ..analysis.forecast import with_forecast
from ..core.jit import Floats, Integers
from ..core.table_traits import N_TRAITS
from ..rules import NeighborRule, parse_rule
from ..spec import CurveSpec
from .rows import LabelledPoints
from .subsets import N_GROUPS, WHOLLY_EXACT_ROWS, Block, Errors, errors_from_losses, ranks_needed
from .traits import describe_traits

_SHRINK = 8
_SMALLEST_BLOCK = 100
_SMALLEST_BACK_TEST = 30
_DEEP_LEVEL_ROWS = 16_000
_MOST_NEIGHBORS = 500


def _halvings(n_rows: int, count: int) -> Integers:
    return np.maximum(1, np.round((n_rows - 1) * 2 ** (-np.arange(count) / 2))).astype(np.int64)[::-1]


def default_sizes(n_rows: int) -> list[int]:
    return np.unique(_halvings(n_rows, 2 * n_rows.bit_length())).tolist()


def anchor_sizes(n_rows: int) -> Integers:
    """The top factor of eight."""
    return _halvings(n_rows, 7)


class Level(NamedTuple):
    n_rows: int  # Per block.
    n_blocks: int
    sizes: Integers  # Those of the curve that it serves.
    ranks: dict[NeighborRule, int]


class Part(NamedTuple):
    level: int
    blocks: range
    number: int
    n_parts: int


class Blocks:
    """The table on a worker. Its large blocks keep their search index between units."""

    def __init__(self, table: LabelledPoints) -> None:
        self._table = table
        self._kept: dict[tuple[int, int, float], Block] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Blocks, (self._table,)

    def __call__(self, n_rows: int, number: int, power: float) -> Block:
        rows = slice(number * n_rows, (number + 1) * n_rows)
        block = Block(self._table.points[rows], self._table.classes[rows], power)
        return self._kept.setdefault((n_rows, number, power), block) if number == 0 else block


def measure(level: Level, part: Part, blocks: Blocks) -> Floats:
    """Every rule's sums, then the traits under the first rule's metric, as one vector."""
    rules, total = list(level.ranks), np.zeros(())
    for number in part.blocks:
        by_power = {
            power: blocks(level.n_rows, number, power).losses(
                part.number,
                part.n_parts,
                {int(rule.k): level.ranks[rule] for rule in rules if rule.p == power},
            )
            for power in {rule.p for rule in rules}
        }
        total = total + np.concatenate(
            [*(by_power[rule.p][0][int(rule.k)].ravel() for rule in rules), by_power[rules[0].p][1]]
        )
    return total


def _plan_levels(n_rows: int, sizes: Integers, rules: Sequence[NeighborRule]) -> Iterator[Level]:
    largest_k, block_rows = max(int(rule.k) for rule in rules), n_rows
    for depth in itertools.count():
        following = block_rows // _SHRINK
        is_last = (
            block_rows <= (_SHRINK * _SMALLEST_BLOCK // 2 if depth else WHOLLY_EXACT_ROWS)
            or following <= 2 * largest_k
        )
        served, sizes = (
            (sizes, sizes[:0])
            if is_last
            else (sizes[sizes * 10 >= block_rows], sizes[sizes * 10 < block_rows])
        )
        # Levels 0 and 1 also give the top of the curve, for the forecast and for its back-test.
        wanted = np.append(served, anchor_sizes(block_rows) if depth < 2 else served)
        if len(wanted):
            n_blocks = max(1, min(n_rows, _DEEP_LEVEL_ROWS) // block_rows) if len(served) else 1
            ranks = {
                rule: ranks_needed(block_rows, max(wanted.min(), int(rule.k)), int(rule.k)) for rule in rules
            }
            yield Level(block_rows, n_blocks, served, ranks)
        if not len(sizes) and (depth or following < max(_SMALLEST_BACK_TEST, 2 * largest_k + 1)):
            return
        block_rows = following


def _cut(number: int, level: Level) -> Iterator[Part]:
    """Block 0 has units of its own, since the back-test uses it alone."""
    rows_per_unit = min(max(2**18 // max(level.ranks.values()), level.n_rows // 64), 16_384)
    n_parts, together = math.ceil(level.n_rows / rows_per_unit), max(1, rows_per_unit // level.n_rows)
    edges = [0, *range(1, level.n_blocks, together), level.n_blocks]
    for first, last in itertools.pairwise(edges):
        yield from (Part(number, range(first, last), part, n_parts) for part in range(n_parts))


class CurvePlan:
    """Which parts a curve needs. Each gives a vector of sums, and the rows of `sums` are in their order."""

    def __init__(self, table: LabelledPoints, spec: CurveSpec) -> None:
        self.table = table
        self._names = spec.rules
        n_rows = len(table.points)
        self._rules = [
            rule
            for rule in map(parse_rule, spec.rules)
            if isinstance(rule, NeighborRule) and rule.has_fixed_k
        ]
        if len(self._rules) < len(spec.rules) or any(rule.estimates_density for rule in self._rules):
            raise ValueError(
                "A table's curve is for k-NN with a fixed k. Use rules such as 1-NN or 5-NN(p=1)."
            )
        self._sizes = np.array(spec.n_samples or default_sizes(n_rows))
        if self._sizes[-1] >= n_rows:
            raise ValueError(
                f"n_samples can be at most {n_rows - 1}, one less than the rows. For more, use forecast."
            )
        if max(int(rule.k) for rule in self._rules) > min(self._sizes[-1], _MOST_NEIGHBORS):
            raise ValueError(f"k can be at most {min(self._sizes[-1], _MOST_NEIGHBORS)} here. Lower it.")
        self.levels = list(_plan_levels(n_rows, self._sizes, self._rules))
        self.parts = [part for number, level in enumerate(self.levels) for part in _cut(number, level)]
        self.n_sums = max(map(self._length, self.levels))

    def _length(self, level: Level) -> int:
        return (N_GROUPS + 1) * sum(level.ranks.values()) + N_TRAITS

    def costs(self) -> Floats:
        return np.array([len(p.blocks) / p.n_parts * self.levels[p.level].n_rows ** 1.5 for p in self.parts])

    def blank(self) -> xr.Dataset:
        return schema.new_curve(self._names, [self.table.points.shape[1]], self._sizes)

    def _read(self, sums: Floats, number: int, sizes: Integers, n_blocks: int) -> tuple[Errors, Floats]:
        """From the first `n_blocks` of a level: errors as (rule, size), and the traits."""
        level = self.levels[number]
        chosen = [part.level == number and part.blocks.stop <= n_blocks for part in self.parts]
        total = sums[chosen, : self._length(level)].sum(axis=0)
        *losses, traits = np.split(total, (N_GROUPS + 1) * np.cumsum(list(level.ranks.values())))
        errors = np.full((2, len(self._rules), len(sizes)), np.nan)
        for row, rule in enumerate(self._rules):
            k = int(rule.k)
            errors[:, row, sizes >= k] = errors_from_losses(
                losses[row].reshape(N_GROUPS + 1, -1), level.n_rows, n_blocks, sizes[sizes >= k], k
            )
        return Errors(*errors), traits

    def _summary(self, sums: Floats, number: int) -> xr.Dataset:
        n_rows = self.levels[number].n_rows
        anchors = anchor_sizes(n_rows)
        errors, traits = self._read(sums, number, anchors, 1)
        return describe_traits(anchors, errors, traits, self.table.classes[:n_rows])

    def curve(self, sums: Floats) -> xr.Dataset:
        curve = schema.with_blanks(self.blank(), schema.TABLE_CURVE)
        for number, level in enumerate(self.levels):
            columns = np.searchsorted(self._sizes, level.sizes)
            errors, _ = self._read(sums, number, level.sizes, level.n_blocks)
            curve.error.values[:, 0, columns], curve.error_se.values[:, 0, columns] = errors
            curve.is_exact.values[columns] = number == 0
        smaller = self._summary(sums, 1) if len(self.levels) > 1 else None
        return with_forecast(curve.assign(self._summary(sums, 0)), smaller)
