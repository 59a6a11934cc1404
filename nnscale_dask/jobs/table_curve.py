"""A table's learning curve as a job. A unit is one part of its plan."""

import hashlib
import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from .. import schema
from ..core.jit import Floats
from ..curves.levels import Blocks, CurvePlan, measure
from ..curves.rows import LabelledPoints, labelled_points
from ..io.paths import Location, at_once
from ..io.store import Store, read_intact
from ..spec import CurveSpec, seed_from, validated
from .job import Job, Unit, Work
from .runner import run_units


class TableCurve(Job):
    def __init__(
        self,
        table: LabelledPoints,
        spec: CurveSpec,
        store: Location | None = None,
        data_check: dict[str, Any] | None = None,
    ) -> None:
        if store is not None:
            self.use_store(store)
        self._plan = CurvePlan(table, spec)
        digest = hashlib.sha256(table.points.data)
        digest.update(table.classes.data)
        self.attributes = schema.provenance("curve", spec.model_dump()) | {
            "seed": spec.seed,
            "input_stamps": digest.hexdigest()[:16],
            "data_check": json.dumps(data_check or {}),
        }

    def _lay_out(self, store: Store) -> None:
        store.set_attributes(self.attributes | {"status": "running"})
        store.replace_variables(self._plan.blank())
        store.require_array(schema.LOSSES_PATH, schema.LOSSES, self._sums.shape, (1, self._sums.shape[1]))

    def _open(self) -> None:
        self._sums = np.full((len(self._plan.parts), self._plan.n_sums), np.nan)
        self._unsaved: list[int] = []
        if self.store and self.store.attributes() is None:
            self.store.create(self._lay_out)
        elif self.store:
            read = partial(read_intact, self.store.array(schema.LOSSES_PATH))
            for number, values in enumerate(at_once(read, range(len(self._sums)))):
                if values is not None:
                    self._sums[number] = values
        missing = np.flatnonzero(np.isnan(self._sums[:, 0])).tolist()
        self._waiting = map(partial(self._unit, Blocks(self._plan.table)), missing)

    def _unit(self, blocks: Blocks, number: int) -> Unit:
        part = self._plan.parts[number]
        work = partial(measure, self._plan.levels[part.level], part)
        return Unit(f"ranks_level{part.level}", work, partial(self._record, number), (blocks,))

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
        costs = self._plan.costs()
        is_done = ~np.isnan(self._sums[:, 0])
        return Work(costs[is_done].sum(), costs.sum(), f"{is_done.sum()}/{len(is_done)} units")

    def finish(self) -> xr.Dataset:
        curve = self._plan.curve(self._sums)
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
