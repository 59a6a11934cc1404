"""A table's learning curve as a job.

Level 0 is the whole table, and is exact. Sizes below a tenth of it come from deeper levels, which cut
the shuffled rows into blocks an eighth as large each time. That is unbiased, and keeps rank lists short.
"""

import hashlib
import itertools
import json
import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from .. import schema
from ..analysis.forecast import with_forecast
from ..analysis.subsets import N_GROUPS, WHOLLY_EXACT_ROWS, Block, Errors, errors_from_losses, ranks_needed
from ..analysis.table import LabelledPoints, anchor_sizes, default_sizes, describe_traits, labelled_points
from ..core.jit import Floats, Integers
from ..core.table_traits import N_TRAITS
from ..io.paths import Location
from ..io.store import Store, at_once, read_intact
from ..rules import NeighborRule, parse_rule
from ..spec import CurveSpec, seed_from, validated
from .job import Job, Unit, Work
from .runner import run_units

_SHRINK = 8
_SMALLEST_BLOCK = 100
_SMALLEST_BACK_TEST = 30
_DEEP_LEVEL_ROWS = 16_000
_MOST_NEIGHBORS = 500


class _Level(NamedTuple):
    n_rows: int  # Per block.
    n_blocks: int
    sizes: Integers  # Those of the curve that it serves.
    ranks: dict[NeighborRule, int]


class _Piece(NamedTuple):
    level: int
    blocks: range
    part: int
    n_parts: int


class _Blocks:
    """The table on a worker. Its large blocks keep their search index between units."""

    def __init__(self, table: LabelledPoints) -> None:
        self._table = table
        self._kept: dict[tuple[int, int, float], Block] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Blocks, (self._table,)

    def __call__(self, n_rows: int, number: int, power: float) -> Block:
        rows = slice(number * n_rows, (number + 1) * n_rows)
        block = Block(self._table.points[rows], self._table.classes[rows], power)
        return self._kept.setdefault((n_rows, number, power), block) if number == 0 else block


def _measure(level: _Level, piece: _Piece, blocks: _Blocks) -> Floats:
    """Every rule's sums, then the traits under the first rule's metric, as one vector."""
    rules, total = list(level.ranks), np.zeros(())
    for number in piece.blocks:
        by_power = {
            power: blocks(level.n_rows, number, power).losses(
                piece.part,
                piece.n_parts,
                {int(rule.k): level.ranks[rule] for rule in rules if rule.p == power},
            )
            for power in {rule.p for rule in rules}
        }
        total = total + np.concatenate(
            [*(by_power[rule.p][0][int(rule.k)].ravel() for rule in rules), by_power[rules[0].p][1]]
        )
    return total


def _plan_levels(n_rows: int, sizes: Integers, rules: Sequence[NeighborRule]) -> Iterator[_Level]:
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
            yield _Level(block_rows, n_blocks, served, ranks)
        if not len(sizes) and (depth or following < max(_SMALLEST_BACK_TEST, 2 * largest_k + 1)):
            return
        block_rows = following


def _cut(number: int, level: _Level) -> Iterator[_Piece]:
    """Block 0 has units of its own, since the back-test uses it alone."""
    rows_per_unit = min(max(2**18 // max(level.ranks.values()), level.n_rows // 64), 16_384)
    n_parts, together = math.ceil(level.n_rows / rows_per_unit), max(1, rows_per_unit // level.n_rows)
    edges = [0, *range(1, level.n_blocks, together), level.n_blocks]
    for first, last in itertools.pairwise(edges):
        yield from (_Piece(number, range(first, last), part, n_parts) for part in range(n_parts))


class TableCurve(Job):
    def __init__(
        self,
        table: LabelledPoints,
        spec: CurveSpec,
        store: Location | None = None,
        notes: dict[str, Any] | None = None,
    ) -> None:
        if store is not None:
            self.use_store(store)
        self._table, self._spec, n_rows = table, spec, len(table.points)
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
        self._levels = list(_plan_levels(n_rows, self._sizes, self._rules))
        self._pieces = [piece for number, level in enumerate(self._levels) for piece in _cut(number, level)]
        digest = hashlib.sha256(table.points.data)
        digest.update(table.classes.data)
        self.attributes = schema.provenance("curve", spec.model_dump()) | {
            "seed": spec.seed,
            "input_stamps": digest.hexdigest()[:16],
            "data_check": json.dumps(notes or {}),
        }

    def _length(self, level: _Level) -> int:
        return (N_GROUPS + 1) * sum(level.ranks.values()) + N_TRAITS

    def _lay_out(self, store: Store) -> None:
        store.set_attributes(self.attributes | {"status": "running"})
        store.replace_variables(self._blank())
        store.require_array(
            schema.LOSSES_PATH, schema.LOSSES, self._results.shape, (1, self._results.shape[1])
        )

    def _blank(self) -> xr.Dataset:
        return schema.new_curve(self._spec.rules, [self._table.points.shape[1]], self._sizes)

    def _open(self) -> None:
        self._results = np.full((len(self._pieces), max(map(self._length, self._levels))), np.nan)
        self._unsaved: list[int] = []
        if self.store and self.store.attributes() is None:
            self.store.create(self._lay_out)
        elif self.store:
            read = partial(read_intact, self.store.array(schema.LOSSES_PATH))
            for number, values in enumerate(at_once(read, range(len(self._pieces)))):
                if values is not None:
                    self._results[number] = values
        self._waiting = map(
            partial(self._unit, _Blocks(self._table)), np.flatnonzero(np.isnan(self._results[:, 0])).tolist()
        )

    def _unit(self, blocks: _Blocks, number: int) -> Unit:
        piece = self._pieces[number]
        work = partial(_measure, self._levels[piece.level], piece)
        return Unit(f"ranks_level{piece.level}", work, partial(self._record, number), (blocks,))

    def _record(self, number: int, values: Floats) -> None:
        self._results[number, : len(values)] = values
        self._unsaved.append(number)

    def _save(self) -> None:
        if self.store and self._unsaved:
            stored = self.store.array(schema.LOSSES_PATH)
            at_once(lambda number: stored.set_basic_selection(number, self._results[number]), self._unsaved)
            self._unsaved = []

    @property
    def is_computed(self) -> bool:
        return not np.isnan(self._results[:, 0]).any()

    def next_unit(self, n_threads: int) -> Unit | None:
        return next(self._waiting, None)

    def work(self) -> Work:
        costs = np.array(
            [len(p.blocks) / p.n_parts * self._levels[p.level].n_rows ** 1.5 for p in self._pieces]
        )
        is_done = ~np.isnan(self._results[:, 0])
        return Work(costs[is_done].sum(), costs.sum(), f"{is_done.sum()}/{len(is_done)} units")

    def _read(self, number: int, sizes: Integers, n_blocks: int) -> tuple[Errors, Floats]:
        """From the first `n_blocks` of a level: errors as (rule, size), and the traits."""
        level = self._levels[number]
        chosen = [piece.level == number and piece.blocks.stop <= n_blocks for piece in self._pieces]
        total = self._results[chosen, : self._length(level)].sum(axis=0)
        *sums, traits = np.split(total, (N_GROUPS + 1) * np.cumsum(list(level.ranks.values())))
        errors = np.full((2, len(self._rules), len(sizes)), np.nan)
        for row, rule in enumerate(self._rules):
            k = int(rule.k)
            errors[:, row, sizes >= k] = errors_from_losses(
                sums[row].reshape(N_GROUPS + 1, -1), level.n_rows, n_blocks, sizes[sizes >= k], k
            )
        return Errors(*errors), traits

    def _summary(self, number: int) -> xr.Dataset:
        n_rows = self._levels[number].n_rows
        anchors = anchor_sizes(n_rows)
        errors, traits = self._read(number, anchors, 1)
        return describe_traits(anchors, errors, traits, self._table.classes[:n_rows])

    def finish(self) -> xr.Dataset:
        curve = schema.with_blanks(self._blank(), schema.TABLE_CURVE)
        for number, level in enumerate(self._levels):
            columns = np.searchsorted(self._sizes, level.sizes)
            errors, _ = self._read(number, level.sizes, level.n_blocks)
            curve.error.values[:, 0, columns], curve.error_se.values[:, 0, columns] = errors
            curve.is_exact.values[columns] = number == 0
        curve = with_forecast(
            curve.assign(self._summary(0)), self._summary(1) if len(self._levels) > 1 else None
        )
        curve.attrs = self.attributes | {"status": "finished"}
        if self.store:
            self.store.replace_variables(curve)
            self.store.set_status(**curve.attrs)
        return curve


def learning_curve(
    X: ArrayLike,
    y: ArrayLike,
    rules: str | Sequence[str] = ("1-NN",),
    n_samples: ArrayLike | None = None,
    *,
    rng: int | np.random.Generator | None = 0,
    store: Location | None = None,
    n_jobs: int | None = None,
) -> xr.Dataset:
    """The error of k-NN on a table at each training size, averaged over all training subsets.

    It is exact to 1e-6 from a tenth of the rows up, and at every size for up to 2,000 rows; below
    that it is unbiased. Tied distances and votes are split evenly. Row order and class names
    change nothing. Standard errors come from a jackknife.

    Parameters
    ----------
    X : (n_rows, n_features) NumPy, pandas or Dask
        Used as given, without scaling. It must fit in memory.
    y : (n_rows,)
    rules : str or sequence of str
        For example "1-NN", "5-NN" or "3-NN(p=1)".
    n_samples : sequence of int, optional
        Training sizes below n_rows. By default two per doubling, up to n_rows - 1.
    rng : int, Generator or None
        Seeds the jackknife groups and the blocks of the small sizes.
    store : path, optional
        A Zarr store to write. Calling again resumes it.

    Examples
    --------
    >>> curve = learning_curve([0, 0, 1, 2, 2, 3, 5, 6], list("AAABABCC"), n_samples=[1, 7])
    >>> curve.error.values.round(5)
    array([[[0.71429, 0.34375]]])
    """
    sizes = None if n_samples is None else np.atleast_1d(n_samples).tolist()
    spec = validated(
        CurveSpec, {"rules": np.atleast_1d(rules).tolist(), "n_samples": sizes, "seed": seed_from(rng)}
    )
    with TableCurve(labelled_points(X, y, spec.seed), spec, store) as job:
        run_units(job, n_jobs=n_jobs)
        return job.finish()
