"""A Monte Carlo study as a job."""

import itertools
import json
import re
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Self

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from .. import schema
from ..io.store.ledger import Ledger
from ..io.store.zarr_store import Store
from ..law.power_law import fit_power_law
from ..paths import Location
from ..problems.base import Floats, Problem
from ..problems.description import build_problem, describe_problem
from ..rules import FittedRule
from ..simulation import stopping, tuning
from ..simulation.grid import Grid
from ..simulation.results import Results
from ..simulation.search import warm_up
from ..simulation.stopping import MAIN, PILOT, STREAMS, TUNING, Quota, Segment
from ..simulation.sums import N_SUMS
from ..simulation.units import segment_work
from ..specs.study import StudySpec
from . import study_store
from .job import Job, Unit, Work
from .segment_queue import CellState, Part, SegmentQueue
from .study_store import Attributes

if TYPE_CHECKING:
    from dask.delayed import Delayed

_SUMMARY_SECONDS = 3
_FEWEST_THREADS_AHEAD = 16  # Fewer are kept busy by the pilots.
_AHEAD_SHARE = 1.5  # Units in flight for each thread, up to which work ahead is added.
_CELL_VARIABLES = schema.MEASURED | schema.SIMULATED


@cache
def _label(key: str, n_features: int, stream: int) -> str:
    """The dashboard groups by what precedes the first hyphen."""
    rule = re.sub(r"\W+", "_", key.rpartition(", n=")[0].replace("-", ""))
    stage = "" if stream == MAIN else f"{STREAMS[stream]}_"
    return f"{stage}{rule}_n{n_features}"


def _run_each(works: Sequence[Callable[[], Floats]]) -> list[Floats]:
    return [work() for work in works]


class Study(Job[xr.Dataset]):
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
        grid = Grid(self._asked, self._problem, self._estimators)
        self._code_fingerprints = (
            grid.code_fingerprints()
        )  # Before any fit, which may fill that code's caches.
        self._adopt(grid)

    def _adopt(self, grid: Grid) -> None:
        grid.check()
        self.grid, self.spec = grid, grid.spec
        rule_fingerprints = grid.rule_fingerprints(self.spec.n_samples, self.spec.n_features)
        self.attributes = schema.provenance("study", self.spec.model_dump()) | {
            "seed": self.spec.seed,
            "problem_fingerprints": json.dumps(grid.problem_fingerprints),
            "rule_fingerprints": json.dumps(rule_fingerprints),
        }
        if self._code_fingerprints:
            self.attributes["code_fingerprints"] = json.dumps(self._code_fingerprints)
        if grid.is_regression:
            self.attributes["task"] = "numbers"

    def _with_stored_cells(self, stored: Attributes) -> Grid:
        spec = study_store.joined(study_store.stored_spec(stored), self._asked)
        return self.grid if spec == self.spec else Grid(spec, self._problem, self._estimators)

    def _conflict(self, stored: Attributes) -> str | None:
        of_settings = study_store.settings_conflict(study_store.stored_spec(stored), self._asked)
        return of_settings or study_store.code_conflict(
            stored, self._with_stored_cells(stored), self._code_fingerprints
        )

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
        self._queue = SegmentQueue(self.spec.unit_seconds)
        self._ahead = SegmentQueue(self.spec.unit_seconds)  # For workers that would otherwise idle.
        self._n_running = 0
        self._states = [
            CellState(cell, index, self.grid.keys[index]) for index, cell in self.grid.cells.items()
        ]
        self._n_open = self._n_open_when_saved = len(self._states)
        self._summary_due = 0.0
        for state in self._states:
            self._advance(state)

    def _missing(self, state: CellState) -> list[Segment]:
        """Bring the cell's quota up to date with its stored units, and list those that it needs next."""
        sums = partial(self._ledger.read, state.key)
        if tuning.needs_tuning(state.cell):
            if np.isnan((record := sums(TUNING, 0))[0]):
                n_blocks = state.cell.blocks_per_unit
                state.quota = Quota(TUNING, n_blocks, 2 * n_blocks, False)
                return [Segment(TUNING, 0, 0, n_blocks)]
            state.cell = tuning.tuned(state.cell, record)
        state.quota = stopping.quota(state.cell, sums, self._results.baseline(state.index, state.cell))
        segments = stopping.segments(state.cell, state.quota.stream, state.quota.n_blocks)
        return [segment for segment in segments if sums(segment.stream, segment.slot)[0] != segment.n_blocks]

    def _advance(self, state: CellState) -> None:
        """Queue the cell's next units, or record its result."""
        missing = self._missing(state)
        while known := [segment for segment in missing if segment in state.early]:
            for segment in known:
                self._ledger.write(state.key, segment.stream, segment.slot, state.early.pop(segment))
            missing = self._missing(state)
        cell, quota, n_blocks = state.cell, state.quota, sum(segment.n_blocks for segment in missing)
        state.awaited = set(missing)
        state.blocks_left = n_blocks + (0 if quota.stream == MAIN else quota.expected_blocks - quota.n_blocks)
        if missing:
            self._queue.put(state, [segment for segment in missing if segment not in state.sent])
            if quota.stream == PILOT and state.sent and not state.has_looked_ahead and not cell.is_chunked:
                state.has_looked_ahead = True
                self._ahead.put(state, stopping.likely_segments(cell, quota))
            return
        state.sent.clear()
        state.early.clear()
        total = stopping.stream_total(cell, partial(self._ledger.read, state.key), MAIN, quota.n_blocks)
        assert total is not None
        self._results.record(state.index, cell, total, is_capped=quota.is_capped)
        self._n_open -= 1

    def _record(self, parts: list[Part], receipts: list[Floats]) -> None:
        """Only what a quota asks for reaches the ledger, so working ahead leaves no trace in the store."""
        self._n_running -= 1
        for (state, segment), sums in zip(parts, receipts, strict=True):
            if segment not in state.awaited:
                state.early[segment] = sums
                continue
            self._ledger.write(state.key, segment.stream, segment.slot, sums)
            state.awaited.remove(segment)
            state.blocks_left -= segment.n_blocks
            if not state.awaited:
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

    def _work(self, state: CellState, segment: Segment) -> "Callable[[], Floats] | Delayed":
        if segment.stream == TUNING:
            return partial(tuning.tune, state.cell)
        return segment_work(state.cell, segment, self._ledger.read(state.key, segment.stream, segment.slot))

    def next_unit(self, n_threads: int) -> Unit | None:
        parts = self._queue.take(n_threads)
        if not parts and n_threads >= _FEWEST_THREADS_AHEAD and self._n_running < _AHEAD_SHARE * n_threads:
            parts = self._ahead.take(n_threads)
        if not parts:
            return None
        self._n_running += 1
        works = list(itertools.starmap(self._work, parts))
        labels = {_label(state.key, state.cell.n_features, segment.stream) for state, segment in parts}
        label = labels.pop() if len(labels) == 1 else "small_cells"
        if parts[0][0].cell.is_chunked:
            return Unit(label, works[0], lambda sums: self._record(parts, [sums]))
        return Unit(label, partial(_run_each, works), partial(self._record, parts))

    def work(self) -> Work:
        done = total = 0.0
        for state in self._states:
            # Cell by cell, since the rounding in a difference of totals would pass for very slow progress.
            done += (state.quota.expected_blocks - state.blocks_left) * state.cell.block_seconds
            total += state.quota.expected_blocks * state.cell.block_seconds
        return Work(done, total, f"{len(self._states) - self._n_open}/{len(self._states)} cells")

    def finish(self) -> xr.Dataset:
        result = fit_power_law(self._results.compared()).assign_attrs(status="finished")
        if self.store:
            self.store.write_values(result, _CELL_VARIABLES | schema.PAIRED | schema.FITTED)
            self.store.set_status("finished", confidence=result.attrs["confidence"])
        return result
