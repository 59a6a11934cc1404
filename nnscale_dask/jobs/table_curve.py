"""A table's learning curve as a job. A unit is one part of its plan, or one fit of a model."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from .. import schema
from ..curves.measurement import Measurement
from ..findings.base import Finding
from ..forecasting.bands import with_forecast
from ..forecasting.verdict import judge
from ..io.store.zarr_store import Store, read_intact
from ..kernels.runtime.jit import Floats
from ..paths import Location, at_once
from ..report.table.wording import data_check
from .job import Job, Unit, Work
from .runner import run_units

_METHOD_VERSION = 3  # Raise it when a unit's sums change. Units of another version are computed again.
_ASKED_AFTERWARDS = {"target_error", "label_cost"}  # They change no unit.


class TableCurve(Job[xr.Dataset]):
    def __init__(
        self,
        measurement: Measurement,
        rivals: Mapping[str, float] | None = None,
        about: Mapping[str, Any] | None = None,
        findings: list[Finding] | None = None,
    ) -> None:
        """`rivals` are further variables of the result, from `schema.RIVALS`. The rest is its data check."""
        self._measurement = measurement
        self._rivals = dict(rivals or {})
        self._about, self._findings = about or {}, findings or []
        spec = measurement.spec
        self.attributes = schema.provenance("curve", spec.model_dump(exclude=_ASKED_AFTERWARDS)) | {
            "seed": spec.seed,
            "input_stamps": measurement.stamp(),
            "method_version": _METHOD_VERSION,
            "data_check": json.dumps(data_check(self._about, self._findings) if about else {}),
        }
        if measurement.models:
            self.attributes["rule_fingerprints"] = json.dumps(measurement.models.fingerprints)

    def _conflict(self, stored: dict[str, Any]) -> str | None:
        is_edited = stored.get("rule_fingerprints") != self.attributes.get("rule_fingerprints")
        return super()._conflict(stored) or ("its model has changed" if is_edited else None)

    def __enter__(self) -> Self:
        super().__enter__()
        if self._measurement.models:  # Units already fill the cores. This limit is for the whole process.
            self._resources.enter_context(threadpool_limits(1, "blas"))
        return self

    def _require_sums(self, store: Store) -> None:
        store.require_array(schema.LOSSES_PATH, schema.LOSSES, self._sums.shape, (1, self._sums.shape[1]))

    def _lay_out(self, store: Store) -> None:
        store.replace_variables(self._measurement.blank())
        self._require_sums(store)
        store.set_attributes(self.attributes | {"status": "running"})

    def _open(self) -> None:
        self._sums = np.full((len(self._measurement.works), self._measurement.n_sums), np.nan)
        self._unsaved: list[int] = []
        if self.store and (stored := self.store.attributes()) is None:
            self.store.create(self._lay_out)
        elif self.store and stored and stored.get("method_version") != _METHOD_VERSION:
            # Its results stay readable until the new ones replace them.
            self.store.remove([schema.LOSSES_PATH])
            self._require_sums(self.store)
            self.store.set_status("running", **self.attributes)
        elif self.store:
            read = partial(read_intact, self.store.array(schema.LOSSES_PATH))
            for number, values in enumerate(at_once(read, range(len(self._sums)))):
                if values is not None:
                    self._sums[number] = values
        self._started = set(np.flatnonzero(~np.isnan(self._sums[:, 0])).tolist())
        self._queue_what_is_due()
        self._save()

    def _queue_what_is_due(self) -> None:
        """Once all that is due is done, the other units prove needless, and count as done."""
        due = self._measurement.due(self._sums)
        self._waiting = [number for number in reversed(due.tolist()) if number not in self._started]
        if not np.isnan(self._sums[due, 0]).any():
            needless = np.flatnonzero(np.isnan(self._sums[:, 0]))
            self._sums[needless] = 0
            self._unsaved += needless.tolist()

    def _record(self, number: int, values: Floats) -> None:
        self._sums[number, : len(values)] = values
        self._unsaved.append(number)
        if not self._waiting:
            self._queue_what_is_due()

    def _save(self) -> None:
        if self.store and self._unsaved:
            stored = self.store.array(schema.LOSSES_PATH)
            at_once(lambda number: stored.set_basic_selection(number, self._sums[number]), self._unsaved)
            self._unsaved = []

    @property
    def is_computed(self) -> bool:
        return not np.isnan(self._sums[:, 0]).any()

    def next_unit(self, n_threads: int) -> Unit | None:
        if not self._waiting:
            return None
        number = self._waiting.pop()
        self._started.add(number)
        label, measure, _, inputs = self._measurement.works[number]
        work = measure(n_threads) if inputs is None else measure
        return Unit(label, work, partial(self._record, number), inputs or ())

    def work(self) -> Work:
        costs = np.array([work.cost for work in self._measurement.works])
        is_done = ~np.isnan(self._sums[:, 0])
        is_known = is_done.copy()
        is_known[[*self._started, *self._waiting]] = True
        return Work(costs[is_done].sum(), costs[is_known].sum(), f"{is_done.sum()}/{is_known.sum()} units")

    def finish(self) -> xr.Dataset:
        curve, smaller = self._measurement.measured(self._sums)
        attributes, rivals = dict(self.attributes), dict(self._rivals)
        if later := self._measurement.plan.findings(self._sums):
            checked = data_check(self._about, [*self._findings, *later])
            attributes |= (
                {"data_check": json.dumps(checked)}
                if self._about
                else {"notes": json.dumps(checked["notes"])}
            )
            if self._about and any(getattr(finding, "casts_doubt", False) for finding in later):
                rivals["is_in_doubt"] = True
        curve = curve.assign(schema.dataset_of(rivals, schema.RIVALS)).assign_attrs(attributes)
        curve = with_forecast(curve, smaller)
        curve.attrs |= {"verdict": judge(curve).verdict, "status": "finished"}
        if self.store:
            self.store.replace_variables(curve)
            self.store.set_status(**curve.attrs)
        return curve

    def run(self, store: Location | None, n_jobs: int | None) -> xr.Dataset:
        if store is not None:
            self.use_store(store)
        with self:
            run_units(self, n_jobs=n_jobs)
            return self.finish()
