"""A table's learning curve as a job. A unit is one part of its plan."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from .. import schema
from ..analysis.forecast import with_forecast
from ..analysis.verdict import judge
from ..core.jit import Floats
from ..curves.in_time import TimePlan
from ..curves.levels import SubsetPlan
from ..curves.rows import LabelledPoints, labelled_points
from ..io.paths import Location, at_once
from ..io.store import Store, read_intact
from ..spec import CurveSpec, Score, seed_from, validated
from .job import Job, Unit, Work
from .runner import run_units

_METHOD_VERSION = 2  # Raise it when a unit's sums change. Units of another version are computed again.


def _stamp(table: LabelledPoints) -> str:
    digest = hashlib.sha256(table.points.data)
    for values in (table.classes, table.starts, table.times):
        if values is not None:
            digest.update(values.data)
    return digest.hexdigest()[:16]


class TableCurve(Job):
    def __init__(
        self,
        table: LabelledPoints,
        spec: CurveSpec,
        score: Score = "error",
        rivals: Mapping[str, float] | None = None,
    ) -> None:
        """`rivals` are further variables of the result, from `schema.RIVALS`."""
        self._plan = (SubsetPlan if table.times is None else TimePlan)(table, spec, score)
        self._rivals = dict(rivals or {})
        self.attributes = schema.provenance("curve", spec.model_dump(exclude={"target_error"})) | {
            "seed": spec.seed,
            "input_stamps": _stamp(table),
            "method_version": _METHOD_VERSION,
            "data_check": json.dumps({}),
        }

    def _require_sums(self, store: Store) -> None:
        store.require_array(schema.LOSSES_PATH, schema.LOSSES, self._sums.shape, (1, self._sums.shape[1]))

    def _lay_out(self, store: Store) -> None:
        store.replace_variables(self._plan.blank())
        self._require_sums(store)
        store.set_attributes(self.attributes | {"status": "running"})

    def _open(self) -> None:
        self._sums = np.full((len(self._plan.works), self._plan.n_sums), np.nan)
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
        self._waiting = map(self._unit, np.flatnonzero(np.isnan(self._sums[:, 0])).tolist())

    def _unit(self, number: int) -> Unit:
        work = self._plan.works[number]
        return Unit(work.label, work.measure, partial(self._record, number), (self._plan.shared,))

    def _record(self, number: int, values: Floats) -> None:
        self._sums[number, : len(values)] = values
        self._unsaved.append(number)

    def _save(self) -> None:
        if self.store and self._unsaved:
            stored = self.store.array(schema.LOSSES_PATH)
            at_once(lambda number: stored.set_basic_selection(number, self._sums[number]), self._unsaved)
            self._unsaved = []

    @property
    def is_computed(self) -> bool:
        return not np.isnan(self._sums[:, 0]).any()

    def next_unit(self, n_threads: int) -> Unit | None:
        return next(self._waiting, None)

    def work(self) -> Work:
        costs = np.array([work.cost for work in self._plan.works])
        is_done = ~np.isnan(self._sums[:, 0])
        return Work(costs[is_done].sum(), costs.sum(), f"{is_done.sum()}/{len(is_done)} units")

    def finish(self) -> xr.Dataset:
        curve, smaller = self._plan.measured(self._sums)
        curve = with_forecast(curve.assign(schema.dataset_of(self._rivals, schema.RIVALS)), smaller)
        curve.attrs |= self.attributes | {"verdict": judge(curve).verdict, "status": "finished"}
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


def learning_curve(
    X: ArrayLike,
    y: ArrayLike,
    rules: str | Sequence[str] = ("1-NN",),
    n_samples: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    score: Score = "error",
    rng: int | np.random.Generator | None = 0,
    store: Location | None = None,
    n_jobs: int | None = None,
) -> xr.Dataset:
    """The error of k-NN on a table at each training size, averaged over all training subsets.

    It takes the rows as given; `assess` also checks them. 1-NN is exact to 1e-6 from a tenth of the rows up,
    and at every size for up to 2,000 rows. Smaller sizes, and votes too costly to sum, are unbiased;
    `is_exact` says which. Tied distances and votes are split evenly. Row order and the names of classes
    and groups change nothing. Standard errors come from a jackknife.

    Parameters
    ----------
    X : (n_rows, n_features) NumPy, pandas or Dask
        Used as given, without scaling. It must fit in memory.
    y : (n_rows,)
    rules : str or sequence of str
        For example "1-NN", "5-NN" or "3-NN(p=1)".
    n_samples : sequence of int, optional
        Training sizes below n_rows. By default two per doubling, up to n_rows - 1.
    groups : (n_rows,), optional
        Rows of one group are left out and drawn together, and `n_samples` then counts groups.
    score : "error" or "balanced"
        What `error` and the forecast hold. `balanced_error` and `class_error` are there either way.
    rng : int, Generator or None
        Seeds the jackknife's folds, the blocks of the small sizes, and any drawn subsets.
    store : path, optional
        A Zarr store to write. Calling again resumes it.

    Examples
    --------
    >>> curve = learning_curve([0, 0, 1, 2, 2, 3, 5, 6], list("AAABABCC"), n_samples=[1, 7])
    >>> curve.error.values.round(5)
    array([[[0.71429, 0.34375]]])
    """
    sizes = None if n_samples is None else np.atleast_1d(n_samples).tolist()
    settings = {"rules": np.atleast_1d(rules).tolist(), "n_samples": sizes, "seed": seed_from(rng)}
    # The default is left unset, as in the stores of releases without a score.
    spec = validated(CurveSpec, settings | {"score": None if score == "error" else score})
    return TableCurve(labelled_points(X, y, spec.seed, groups), spec, score).run(store, n_jobs)
