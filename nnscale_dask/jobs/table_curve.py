"""A table's learning curve as a job. A unit is one part of its plan, or one fit of a model."""

import json
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from .. import schema
from ..curves.measurement import Measurement
from ..findings.actions import Action
from ..findings.base import Finding
from ..forecasting.bands import with_forecast
from ..forecasting.conclusion import conclude, target_of
from ..io.store.zarr_store import Store, read_intact
from ..kernels.runtime.jit import Floats
from ..paths import Location, at_once
from ..report.table.plain_data import data_check
from ..specs.curve import Question
from .job import Job, Unit, Work
from .picks import PickJob
from .runner import run_units

_METHOD_VERSION = 5  # Raise it when a unit's receipt changes. Units of another version are computed again.
_NEEDLESS = np.zeros(1)  # The receipt of a unit that the others have shown to be of no use.


class TableCurve(Job[xr.Dataset]):
    def __init__(
        self,
        measurement: Measurement,
        about: Mapping[str, object] | None = None,
        findings: Sequence[Finding] = (),
        actions: Sequence[Action] = (),
        picks: PickJob | None = None,
    ) -> None:
        """`about` and `findings` are the table's data check. The `actions` have been tried on it."""
        self.measurement, spec = measurement, measurement.spec
        self._about, self._findings = about or {}, [*findings, *measurement.assumptions()]
        self._actions, self._picks = actions, picks
        self._question = spec if isinstance(spec, Question) else Question()
        target_of(self._question, type(measurement.score))  # A bad one is refused before the work starts.
        self.attributes = schema.provenance("curve", spec.model_dump(exclude=set(Question.model_fields))) | {
            "seed": spec.seed,
            "input_stamps": measurement.stamp(),
            "method_version": _METHOD_VERSION,
            "data_check": json.dumps(data_check(self._about, self._findings) if about else {}),
            "rule_fingerprints": json.dumps(measurement.fingerprints(of_own_models=True)),
            "library_versions": json.dumps(measurement.fingerprints(of_own_models=False)),
            "actions": json.dumps([action.record() for action in actions]),
            # An earlier target is cleared, so that a report never answers a question that was not asked.
            **{name: json.dumps(getattr(self._question, name)) for name in Question.model_fields},
        }

    def _has_other_methods(self, stored: Mapping[str, object]) -> bool:
        return any(
            stored.get(name) != self.attributes[name] for name in ("method_version", "library_versions")
        )

    def _conflict(self, stored: dict[str, Any]) -> str | None:
        old, new = json.loads(stored["spec"]), json.loads(self.attributes["spec"])
        if stored["format_version"] < 3 and old["rules"] == ["1-NN"] and new["rules"] is None:
            stored = stored | {"spec": json.dumps(old | {"rules": None})}  # That was the default then.
        is_edited = stored.get("rule_fingerprints") != self.attributes["rule_fingerprints"]
        is_edited &= stored["format_version"] >= 3  # The units of an older store are all computed again.
        return super()._conflict(stored) or ("its model has changed" if is_edited else None)

    def __enter__(self) -> Self:
        super().__enter__()
        if self.measurement.fits.tasks:
            self._resources.enter_context(warnings.catch_warnings())
            self._resources.enter_context(threadpool_limits(1, "blas"))  # Units already fill the cores.
        return self

    def _require_receipts(self, store: Store) -> None:
        length = self.measurement.longest_receipt
        store.require_array(schema.LOSSES_PATH, schema.LOSSES, (len(self._receipts), length), (1, length))

    def _lay_out(self, store: Store) -> None:
        store.replace_variables(self.measurement.blank())
        self._require_receipts(store)
        store.set_attributes(self.attributes | {"status": "running"})

    def _read_receipt(self, array: Any, number: int) -> Floats | None:
        """A stored row is padded with NaN."""
        values = read_intact(array, number)
        if values is None or np.isnan(values[0]):
            return None
        return values[: np.flatnonzero(~np.isnan(values))[-1] + 1].copy()

    def _open(self) -> None:
        self._receipts: list[Floats | None] = [None] * len(self.measurement.tasks)
        self._unsaved: list[int] = []
        if self.store and (stored := self.store.attributes()) is None:
            self.store.create(self._lay_out)
        elif self.store and stored and self._has_other_methods(stored):
            # Its results stay readable until the new ones replace them.
            self.store.remove([schema.LOSSES_PATH])
            self._require_receipts(self.store)
            self.store.set_status("running", **self.attributes)
        elif self.store:
            read = partial(self._read_receipt, self.store.array(schema.LOSSES_PATH))
            self._receipts = list(at_once(read, range(len(self._receipts))))
        self._started = {number for number, receipt in enumerate(self._receipts) if receipt is not None}
        self._queue_what_is_due()
        self._save()

    def _queue_what_is_due(self) -> None:
        """Once all that is due is done, the other units prove needless, and count as done."""
        due = self.measurement.due(self._receipts)
        self._waiting = [number for number in reversed(due) if number not in self._started]
        if all(self._receipts[number] is not None for number in due):
            for number, receipt in enumerate(self._receipts):
                if receipt is None:
                    self._receipts[number] = _NEEDLESS
                    self._unsaved.append(number)

    def _record(self, number: int, values: Floats) -> None:
        self._receipts[number] = values
        self._unsaved.append(number)
        if not self._waiting:
            self._queue_what_is_due()

    def _save(self) -> None:
        if not (self.store and self._unsaved):
            return
        stored = self.store.array(schema.LOSSES_PATH)

        def save(number: int) -> None:
            receipt = self._receipts[number]
            assert receipt is not None
            padding = 0, stored.shape[1] - len(receipt)
            stored.set_basic_selection(number, np.pad(receipt, padding, constant_values=np.nan))

        at_once(save, self._unsaved)
        self._unsaved = []

    @property
    def is_computed(self) -> bool:
        return all(receipt is not None for receipt in self._receipts)

    def next_unit(self, n_threads: int) -> Unit | None:
        if not self._waiting:
            return None
        number = self._waiting.pop()
        self._started.add(number)
        label, measure, _, inputs = self.measurement.tasks[number]
        work = measure(n_threads) if inputs is None else measure
        return Unit(label, work, partial(self._record, number), inputs or ())

    def work(self) -> Work:
        costs = np.array([task.cost for task in self.measurement.tasks])
        is_done = np.array([receipt is not None for receipt in self._receipts])
        is_known = is_done.copy()
        is_known[[*self._started, *self._waiting]] = True
        return Work(costs[is_done].sum(), costs[is_known].sum(), f"{is_done.sum()}/{is_known.sum()} units")

    def finish(self) -> xr.Dataset:
        curve, smaller = self.measurement.measured(self._receipts)
        curve = curve.assign_attrs(self.attributes)
        later = self.measurement.findings(self._receipts)
        if self._picks:
            path, finding, actions = self._picks.run(curve, self.measurement.model_of(curve))
            records = [action.record() for action in (*self._actions, *actions)]
            curve.attrs |= {"actions": json.dumps(records), "picks_file": str(path)}
            later = [*later, finding]
        if later:
            checked = data_check(self._about, [*self._findings, *later])
            if self._about:
                curve.attrs["data_check"] = json.dumps(checked)
            else:
                curve.attrs["notes"] = json.dumps(checked["notes"])
        curve = with_forecast(curve, smaller, self.measurement.spec.definitions)
        answer = conclude(curve, self._question)
        curve.attrs |= {"answer": answer.to_json(), "verdict": answer.verdict, "status": "finished"}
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
