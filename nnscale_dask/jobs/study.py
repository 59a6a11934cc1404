"""A Monte Carlo study as a job."""

import heapq
import itertools
import json
import math
import re
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from .. import schema
from ..analysis.power_law import fit_power_law
from ..io.ledger import Ledger
from ..io.paths import Location
from ..io.store import Store
from ..problems.agreement import check_agreement
from ..problems.base import Floats, Problem
from ..problems.description import build_problem, describe_problem, fingerprint
from ..rules import parse_rule
from ..simulation import stopping
from ..simulation.cell import Cell
from ..simulation.expectations import with_theory
from ..simulation.search import warm_up
from ..simulation.stopping import MAIN, PILOT, SUMS, Plan, Segment
from ..simulation.units import segment_work
from ..spec import StudySpec, seed_from, validated
from . import study_store
from .job import Job, Unit, Work
from .runner import run_units

_UNIT_SECONDS_PER_THREAD = 0.02  # Twice what a unit costs the scheduler and the driver.
_SUMMARY_SECONDS = 3
_SHORTEST_UNIT = 0.25  # Nominal seconds
_CELL_VARIABLES = schema.MEASURED | schema.SIMULATED


@dataclass
class _CellState:
    cell: Cell
    index: tuple[int, ...]
    plan: Plan = Plan(PILOT, 0, 0, False)
    n_waiting: int = 0
    blocks_left: int = 0


def list_cells(problem: Problem, spec: StudySpec) -> dict[tuple[int, ...], Cell]:
    """By grid position. A size too small for its rule has no cell."""
    cells: dict[tuple[int, ...], Cell] = {}
    for row, rule in enumerate(map(parse_rule, spec.rules)):
        if rule.estimates_density and not problem.provides("density"):
            raise ValueError(f"The rule {rule.name} needs a problem with a density method.")
        if spec.method == "low-variance" and not (rule.estimates_density or problem.provides("posterior")):
            raise ValueError(
                "The low-variance method needs a problem with a posterior method. Use bernoulli."
            )
        for column, n_features in enumerate(spec.n_features):
            dimension = problem.intrinsic_dimension(n_features)
            if rule.estimates_density and dimension < n_features:
                raise ValueError(f"The rule {rule.name} needs a density, and an embedded problem has none.")
            layers = [layer for layer, size in enumerate(spec.n_samples) if rule.applies(size, dimension)]
            if not layers:
                least = "from 5 to" if rule.estimates_density else "of at most"
                raise ValueError(
                    f"The rule {rule.name} fits none of the sizes: it needs a k {least} n_samples, "
                    f"whose largest is {spec.n_samples[-1]}. Change k, or add larger sizes."
                )
            for layer in layers:
                cells[row, column, layer] = Cell(problem, spec, rule, n_features, spec.n_samples[layer])
    if any(cell.is_plain and cell.is_chunked for cell in cells.values()):
        raise ValueError(
            "Plain trials hold a whole reference set in memory. Raise max_set_values, or use smaller sizes."
        )
    return cells


def _label(cell: Cell, segment: Segment) -> str:
    """The dashboard groups by what precedes the first hyphen."""
    rule = re.sub(r"\W+", "_", cell.rule.name.replace("-", ""))
    return f"{'pilot_' * (segment.stream == PILOT)}{rule}_n{cell.n_features}"


def _run_each(works: Sequence[Callable[[], Floats]]) -> list[Floats]:
    return [work() for work in works]


class Study(Job):
    def __init__(
        self, spec: StudySpec, store: Location | None = None, problem: Problem | None = None
    ) -> None:
        self.problem = problem or build_problem(spec.problem)
        self.spec = spec.model_copy(update={"problem": describe_problem(self.problem)})
        self.store = None if store is None else Store(store)
        self.cells = list_cells(self.problem, self.spec)
        fingerprints = {
            str(n_features): fingerprint(self.problem, n_features) for n_features in spec.n_features
        }
        for n_features in spec.n_features:
            check_agreement(self.problem, n_features)
        self.attributes = schema.provenance("study", self.spec.model_dump()) | {
            "seed": spec.seed,
            "problem_fingerprints": json.dumps(fingerprints),
        }

    def _conflict(self, stored: dict[str, Any]) -> str | None:
        return study_store.conflict(stored, self.attributes)

    def warm_up(self) -> None:
        if not self.is_computed:
            warm_up()

    def _open(self) -> None:
        curve = schema.new_curve(self.spec.rules, self.spec.n_features, self.spec.n_samples)
        curve = with_theory(schema.with_blanks(curve, schema.SIMULATED), self.problem, self.spec)
        self._curve = schema.with_blanks(curve, schema.FITTED).assign_attrs(self.attributes)
        self._values = {name: self._curve[name].values for name in _CELL_VARIABLES | schema.THEORY}
        if self.store:
            study_store.prepare(self.store, self._curve, [cell.key for cell in self.cells.values()])
        self._ledger = Ledger(len(SUMS), self.store)
        self._queue: list[tuple[float, int, _CellState, deque[Segment]]] = []
        self._arrivals, self._queued_seconds = itertools.count(), 0.0
        self._states = [_CellState(cell, index) for index, cell in self.cells.items()]
        self._n_open = self._n_open_when_saved = len(self._states)
        self._summary_due = 0.0
        for state in self._states:
            self._advance(state)

    def _advance(self, state: _CellState) -> None:
        """Queue the cell's next units, or record its result."""
        cell, sums = state.cell, partial(self._ledger.read, state.cell.key)
        limit = self._values["error_limit"][state.index[:2]]
        baseline = float(np.nan_to_num(limit)) if cell.is_plain else 0.0
        state.plan = plan = stopping.plan(cell, sums, baseline)
        missing = [
            segment
            for segment in stopping.segments(cell, plan.stream, plan.n_blocks)
            if sums(segment.stream, segment.slot)[0] != segment.n_blocks
        ]
        state.n_waiting = len(missing)
        state.blocks_left = sum(segment.n_blocks for segment in missing)
        if plan.stream == PILOT:
            state.blocks_left += plan.expected_blocks - plan.n_blocks
        if missing:
            # Cheap cells go first, so that a long study shows most of its curves early.
            seconds = sum(segment.n_blocks for segment in missing) * cell.block_seconds
            self._queued_seconds += seconds
            heapq.heappush(self._queue, (seconds, next(self._arrivals), state, deque(missing)))
            return
        result = stopping.estimate(cell, sums, MAIN, plan.n_blocks)
        assert result is not None
        limit_error = self._values["error_limit_se"][state.index[:2]]
        with_limit = np.hypot(result.standard_error, limit_error)
        is_met = result.standard_error <= stopping.target(cell, abs(result.mean - baseline))
        values = {
            "error": result.mean if cell.is_plain else limit + result.mean,
            "error_se": result.standard_error if cell.is_plain else with_limit,
            "excess": result.mean - limit if cell.is_plain else result.mean,
            "excess_se": with_limit if cell.is_plain else result.standard_error,
            "n_replicates": result.n_replicates,
            "capped": plan.is_capped,
            "target_met": is_met and not (plan.is_capped and result.standard_error == 0),
        }
        for name, value in values.items():
            self._values[name][state.index] = value
        self._n_open -= 1

    def _record(self, parts: list[tuple[_CellState, Segment]], receipts: list[Floats]) -> None:
        for (state, segment), sums in zip(parts, receipts, strict=True):
            self._ledger.write(state.cell.key, segment.stream, segment.slot, sums)
            state.n_waiting -= 1
            state.blocks_left -= segment.n_blocks
            if not state.n_waiting:
                self._advance(state)

    def _save(self) -> None:
        assert self.store is not None
        self._ledger.save()
        # The summary is only for readers: a resumed run rebuilds it from the ledger.
        if 0 < self._n_open < self._n_open_when_saved and time.monotonic() >= self._summary_due:
            self.store.write_values(self._curve, _CELL_VARIABLES)
            self._n_open_when_saved, self._summary_due = self._n_open, time.monotonic() + _SUMMARY_SECONDS

    @property
    def is_computed(self) -> bool:
        return not self._n_open

    def _take_segments(self, n_threads: int) -> list[tuple[_CellState, Segment]]:
        """Segments are joined until a unit repays its scheduling, which changes no result.

        One scheduler serves every worker, so a large cluster gets longer units, while there is work for all.
        """
        parts: list[tuple[_CellState, Segment]] = []
        for_cluster = min(_UNIT_SECONDS_PER_THREAD * n_threads, self._queued_seconds / n_threads)
        room = max(_SHORTEST_UNIT * min(self.spec.unit_seconds, 1), for_cluster)
        while self._queue and room > 0:
            *_, state, segments = self._queue[0]
            if parts and state.cell.is_chunked:
                break
            parts.append((state, segments.popleft()))
            seconds = parts[-1][1].n_blocks * state.cell.block_seconds
            self._queued_seconds -= seconds
            room -= math.inf if state.cell.is_chunked else seconds
            if not segments:
                heapq.heappop(self._queue)
        return parts

    def next_unit(self, n_threads: int) -> Unit | None:
        if not (parts := self._take_segments(n_threads)):
            return None
        works = [
            segment_work(state.cell, segment, self._ledger.read(state.cell.key, segment.stream, segment.slot))
            for state, segment in parts
        ]
        labels = {_label(state.cell, segment) for state, segment in parts}
        label = labels.pop() if len(labels) == 1 else "small_cells"
        if parts[0][0].cell.is_chunked:
            return Unit(label, works[0], lambda sums: self._record(parts, [sums]))
        return Unit(label, partial(_run_each, works), partial(self._record, parts))

    def work(self) -> Work:
        total = sum(state.plan.expected_blocks * state.cell.block_seconds for state in self._states)
        left = sum(state.blocks_left * state.cell.block_seconds for state in self._states)
        return Work(total - left, total, f"{len(self._states) - self._n_open}/{len(self._states)} cells")

    def finish(self) -> xr.Dataset:
        result = fit_power_law(self._curve).assign_attrs(status="finished")
        if self.store:
            self.store.write_values(result, _CELL_VARIABLES | schema.FITTED)
            self.store.set_status("finished", confidence=result.attrs["confidence"])
        return result


def simulate(
    problem: Problem,
    n_features: ArrayLike,
    n_samples: ArrayLike,
    rules: str | Sequence[str] = ("1-NN",),
    *,
    target_rse: float | None = None,
    target_se: float | None = None,
    rng: int | np.random.Generator | np.random.SeedSequence | None = 0,
    store: Location | None = None,
    n_jobs: int | None = None,
    **settings: Any,
) -> xr.Dataset:
    """Measure the error of each rule over a grid of dimensions and sizes, and fit the law.

    It runs on the active Dask client, or else on `n_jobs` local threads (by default all cores).
    The result depends on the arguments alone, bit for bit.

    Parameters
    ----------
    problem : Problem
    n_features, n_samples : int or sequence of int
    rules : str or sequence of str
        For example "1-NN", "3-NN(p=1)", "sqrt-NN", "parzen" or "parzen-density".
    target_rse, target_se : float, optional
        The standard error wanted in each cell: as a share of its excess over the limit (0.01 if
        neither is given), or absolute. With both, the easier one ends a cell.
    rng : int, Generator or None
        The seed; None draws a fresh one. It is kept in the attribute `seed`.
    store : path, optional
        A Zarr store to write. Calling again resumes or extends it.
    **settings
        Other keys of a spec: method, max_units, unit_seconds, min_replicates, max_set_values.

    Examples
    --------
    >>> from nnscale_dask.problems import GaussianPair
    >>> study = simulate(GaussianPair(mu=1), n_features=2, n_samples=[10, 100])
    >>> study.error.round(2).values
    array([[[0.26, 0.23]]])
    """
    if not isinstance(problem, Problem):
        raise ValueError(
            f"problem must be an instance of nnscale_dask.problems.Problem, but got {problem!r}."
        )
    grid = {"n_features": n_features, "n_samples": n_samples, "rules": rules}
    values = {name: np.atleast_1d(np.asarray(axis)).tolist() for name, axis in grid.items()}
    values |= {"problem": {}, "target_rse": target_rse, "target_se": target_se, "seed": seed_from(rng)}
    with Study(validated(StudySpec, values | settings), store, problem) as study:
        run_units(study, n_jobs=n_jobs)
        return study.finish()
