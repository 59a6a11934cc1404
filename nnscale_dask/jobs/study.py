"""A Monte Carlo study as a job."""

import heapq
import itertools
import json
import math
import re
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from .. import schema
from ..analysis.power_law import fit_power_law
from ..io.ledger import Ledger
from ..io.paths import Location
from ..io.store import Store
from ..problems.base import Floats, Problem
from ..problems.description import build_problem, describe_problem
from ..rules import FittedRule
from ..simulation import stopping, tuning
from ..simulation.cell import Cell
from ..simulation.grid import Grid, Index
from ..simulation.results import Results
from ..simulation.search import warm_up
from ..simulation.stopping import MAIN, PILOT, STREAMS, TUNING, Plan, Segment
from ..simulation.sums import N_SUMS
from ..simulation.units import segment_work
from ..spec import StudySpec
from . import study_store
from .job import Job, Unit, Work

_UNIT_SECONDS_PER_THREAD = 0.02  # Twice what a unit costs the scheduler and the driver.
_SUMMARY_SECONDS = 3
_SHORTEST_UNIT = 0.25  # Nominal seconds
_CELL_VARIABLES = schema.MEASURED | schema.SIMULATED


@dataclass
class _CellState:
    cell: Cell
    index: Index
    key: str
    plan: Plan = Plan(PILOT, 0, 0, False)
    n_waiting: int = 0
    blocks_left: float = 0


def _label(state: _CellState, segment: Segment) -> str:
    """The dashboard groups by what precedes the first hyphen."""
    rule = re.sub(r"\W+", "_", state.key.rpartition(", n=")[0].replace("-", ""))
    stage = "" if segment.stream == MAIN else f"{STREAMS[segment.stream]}_"
    return f"{stage}{rule}_n{state.cell.n_features}"


def _run_each(works: Sequence[Callable[[], Floats]]) -> list[Floats]:
    return [work() for work in works]


class Study(Job):
    def __init__(
        self,
        spec: StudySpec,
        store: Location | None = None,
        problem: Problem | None = None,
        estimators: Mapping[str, object] | None = None,
    ) -> None:
        self._problem, self._estimators = problem or build_problem(spec.problem), estimators or {}
        self.store = None if store is None else Store(store)
        self._asked = spec.model_copy(update={"problem": describe_problem(self._problem)})
        self._adopt(Grid(self._asked, self._problem, self._estimators))

    def _adopt(self, grid: Grid) -> None:
        grid.check()
        self.grid, self.spec = grid, grid.spec
        rule_fingerprints = grid.rule_fingerprints(self.spec.n_samples, self.spec.n_features)
        self.attributes = schema.provenance("study", self.spec.model_dump()) | {
            "seed": self.spec.seed,
            "problem_fingerprints": json.dumps(grid.problem_fingerprints),
            "rule_fingerprints": json.dumps(rule_fingerprints),
        }

    def _with_stored_cells(self, stored: dict[str, Any]) -> Grid:
        spec = study_store.joined(study_store.stored_spec(stored), self._asked)
        return self.grid if spec == self.spec else Grid(spec, self._problem, self._estimators)

    def _conflict(self, stored: dict[str, Any]) -> str | None:
        of_settings = study_store.settings_conflict(study_store.stored_spec(stored), self._asked)
        return of_settings or study_store.code_conflict(stored, self._with_stored_cells(stored))

    def warm_up(self) -> None:
        if not self.is_computed:
            warm_up()

    def __enter__(self) -> Self:
        super().__enter__()
        if any(isinstance(rule, FittedRule) for rule in self.grid.rules.values()):
            # Units already fill the cores. This limit is for the whole process, so no unit can set it.
            self._resources.enter_context(threadpool_limits(1, "blas"))
        return self

    def _open(self) -> None:
        stored = self.store.attributes() if self.store else None
        if stored and (grid := self._with_stored_cells(stored)) is not self.grid:
            self._adopt(grid)
        self._results = Results(self.grid)
        self._results.dataset.attrs = self.attributes
        if self.store:
            study_store.prepare(self.store, self._results.dataset, list(self.grid.keys.values()))
        self._ledger = Ledger(N_SUMS, self.store)
        self._queue: list[tuple[float, int, _CellState, deque[Segment]]] = []
        self._arrivals, self._queued_seconds = itertools.count(), 0.0
        self._states = [
            _CellState(cell, index, self.grid.keys[index]) for index, cell in self.grid.cells.items()
        ]
        self._n_open = self._n_open_when_saved = len(self._states)
        self._summary_due = 0.0
        for state in self._states:
            self._advance(state)

    def _missing(self, state: _CellState) -> list[Segment]:
        """Bring the cell's plan up to date with its stored units, and list those that it needs next."""
        sums = partial(self._ledger.read, state.key)
        if tuning.needs_tuning(state.cell):
            if np.isnan((record := sums(TUNING, 0))[0]):
                n_blocks = state.cell.blocks_per_unit
                state.plan = Plan(TUNING, n_blocks, 2 * n_blocks, False)
                return [Segment(TUNING, 0, 0, n_blocks)]
            state.cell = tuning.tuned(state.cell, record)
        state.plan = stopping.plan(state.cell, sums, self._results.baseline(state.index, state.cell))
        segments = stopping.segments(state.cell, state.plan.stream, state.plan.n_blocks)
        return [segment for segment in segments if sums(segment.stream, segment.slot)[0] != segment.n_blocks]

    def _advance(self, state: _CellState) -> None:
        """Queue the cell's next units, or record its result."""
        missing = self._missing(state)
        cell, plan, n_blocks = state.cell, state.plan, sum(segment.n_blocks for segment in missing)
        state.n_waiting = len(missing)
        state.blocks_left = n_blocks + (0 if plan.stream == MAIN else plan.expected_blocks - plan.n_blocks)
        if missing:
            # Cheap cells go first, so that a long study shows most of its curves early.
            seconds = n_blocks * cell.block_seconds
            self._queued_seconds += seconds
            heapq.heappush(self._queue, (seconds, next(self._arrivals), state, deque(missing)))
            return
        total = stopping.stream_total(cell, partial(self._ledger.read, state.key), MAIN, plan.n_blocks)
        assert total is not None
        self._results.record(state.index, cell, total, is_capped=plan.is_capped)
        self._n_open -= 1

    def _record(self, parts: list[tuple[_CellState, Segment]], receipts: list[Floats]) -> None:
        for (state, segment), sums in zip(parts, receipts, strict=True):
            self._ledger.write(state.key, segment.stream, segment.slot, sums)
            state.n_waiting -= 1
            state.blocks_left -= segment.n_blocks
            if not state.n_waiting:
                self._advance(state)

    def _save(self) -> None:
        assert self.store is not None
        self._ledger.save()
        # The summary is only for readers: a resumed run rebuilds it from the ledger.
        if 0 < self._n_open < self._n_open_when_saved and time.monotonic() >= self._summary_due:
            self.store.write_values(self._results.dataset, _CELL_VARIABLES)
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

    def _work(self, state: _CellState, segment: Segment) -> Any:
        if segment.stream == TUNING:
            return partial(tuning.tune, state.cell)
        return segment_work(state.cell, segment, self._ledger.read(state.key, segment.stream, segment.slot))

    def next_unit(self, n_threads: int) -> Unit | None:
        if not (parts := self._take_segments(n_threads)):
            return None
        works = list(itertools.starmap(self._work, parts))
        labels = set(itertools.starmap(_label, parts))
        label = labels.pop() if len(labels) == 1 else "small_cells"
        if parts[0][0].cell.is_chunked:
            return Unit(label, works[0], lambda sums: self._record(parts, [sums]))
        return Unit(label, partial(_run_each, works), partial(self._record, parts))

    def work(self) -> Work:
        total = sum(state.plan.expected_blocks * state.cell.block_seconds for state in self._states)
        left = sum(state.blocks_left * state.cell.block_seconds for state in self._states)
        return Work(total - left, total, f"{len(self._states) - self._n_open}/{len(self._states)} cells")

    def finish(self) -> xr.Dataset:
        result = fit_power_law(self._results.compared()).assign_attrs(status="finished")
        if self.store:
            self.store.write_values(result, _CELL_VARIABLES | schema.PAIRED | schema.FITTED)
            self.store.set_status("finished", confidence=result.attrs["confidence"])
        return result
