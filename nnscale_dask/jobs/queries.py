"""Neighbours, densities or predictions for a file of queries, as a job. A unit is a run of queries."""

import json
import math
from collections import deque
from functools import partial
from typing import Any

import dask
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from .. import schema
from ..io.paths import existing_path, file_stamp, storage_faults
from ..io.store import Store, at_once, read_intact
from ..pairwise.chunked import batch_rows, reduce_in_chunks
from .job import Job, Unit, Work
from .query_specs import SPECS, QueryFiles
from .question import pose_question

_CHUNK_BYTES = 2**27  # Fixed, since chunking changes the last digits of a density.
_USUAL_UNITS = 32


@storage_faults()
def _try_storage(store: Store, inputs: list[str]) -> None:
    for location in (*inputs, str(store)):
        existing_path(location)
    store.try_writing(schema.DONE_PATH)


def _write_unit(store: Store, start: int, results: dict[str, NDArray[Any]], classes: Any) -> None:
    if classes is not None:
        results = results | {"label": classes[results["posterior"].argmax(axis=1)]}
    for name, values in results.items():
        store.array(name)[start : start + len(values)] = values


class QueryJob(Job):
    store: Store

    def __init__(self, spec: QueryFiles) -> None:
        self._question = question = pose_question(spec)
        self._queries = question.reference if question.queries is None else question.queries
        self.notes = question.notes
        kind = next(name for name, model in SPECS.items() if type(spec) is model)
        self.attributes = schema.provenance(kind, spec.model_dump()) | {
            "input_stamps": json.dumps(question.stamps)
        }
        if question.bandwidth is not None:
            self.attributes["bandwidth"] = json.dumps(question.bandwidth.tolist())

    def _conflict(self, stored: dict[str, Any]) -> str | None:
        old, new = (json.loads(attributes.get("bandwidth", "0")) for attributes in (stored, self.attributes))
        return super()._conflict(stored) or (
            None if np.allclose(old, new, rtol=1e-12, atol=0) else "its bandwidth was chosen differently"
        )

    def _check_store(self) -> bool:
        for path in self._question.stamps:
            if str(self.store).startswith(f"{path}/"):
                raise ValueError(f"{self.store} lies inside the input {path}. Choose a path outside it.")
        return super()._check_store()

    def _coordinates(self) -> xr.Dataset:
        labelled = {
            name: (name, axis, {"long_name": schema.COORDINATES[name]})
            for name, axis in self._question.coordinates.items()
        }
        return xr.Dataset(coords=labelled)

    def _layouts(self) -> dict[str, tuple[tuple[int, ...], Any]]:
        """The shape and dtype of each variable, for one query."""
        layouts = dict(zip(self._question.variables, self._question.reduction.outputs, strict=True))
        if (classes := self._question.classes) is not None:
            layouts["label"] = (), str if classes.dtype.kind in "OUT" else classes.dtype
        return layouts

    def _lay_out(self, store: Store) -> None:
        (n_queries, n_features), reduction = self._queries.shape, self._question.reduction
        worthwhile = max(
            reduction.fewest_queries(*self._question.reference.shape), math.ceil(n_queries / _USUAL_UNITS)
        )
        unit_rows = min(worthwhile, batch_rows(reduction, n_features, _CHUNK_BYTES // 4), n_queries)
        store.set_attributes(self.attributes | {"status": "running"})
        store.replace_variables(self._coordinates())
        for name, (shape, dtype) in self._layouts().items():
            store.require_array(name, schema.QUERIED[name], (n_queries, *shape), (unit_rows, *shape), dtype)
        store.require_array(
            schema.DONE_PATH, schema.DONE, (math.ceil(n_queries / unit_rows),), (1,), np.uint8
        )

    def _open(self) -> None:
        if self.store.attributes() is None:
            self.store.create(self._lay_out)
        elif not self.store.holds(self._coordinates(), self._question.coordinates):
            self.store.replace_variables(self._coordinates())
        self._done, self._unsaved = self.store.array(schema.DONE_PATH), list[int]()
        arrays = {name: self.store.array(name) for name in self._layouts()}
        self._n_units, self._unit_rows = self._done.shape[0], next(iter(arrays.values())).chunks[0]
        is_whole = at_once(partial(self._is_whole, arrays), range(self._n_units))
        self._waiting = deque(number for number, verdict in enumerate(is_whole) if not verdict)
        self._n_done = sum(is_whole)
        self.try_storage = partial(_try_storage, self.store, self._question.lazy_inputs)

    def _rows(self, number: int) -> slice:
        return slice(number * self._unit_rows, (number + 1) * self._unit_rows)

    def _is_whole(self, arrays: dict[str, Any], number: int) -> bool:
        """A power cut can keep a unit's flag, yet tear or lose its results."""
        if not read_intact(self._done, number):
            return False
        stored = {name: read_intact(array, self._rows(number)) for name, array in arrays.items()}
        if any(values is None for values in stored.values()):
            return False
        if (
            "label" in stored
            and (stored["label"] != self._question.classes[stored["posterior"].argmax(axis=1)]).any()
        ):
            return False
        firsts = {name: stored[name].flat[0] for name in self._question.variables}
        return not any(
            np.isnan(value) or value == schema.QUERIED[name].blank for name, value in firsts.items()
        )

    def next_unit(self, n_threads: int) -> Unit | None:
        if not self._waiting:
            return None
        question, number = self._question, self._waiting.popleft()
        rows = self._rows(number)
        results = reduce_in_chunks(
            question.reduction,
            question.reference,
            [] if question.classes is None else [question.labels],
            self._queries[rows],
            question.queries is None,
            rows.start,
            _CHUNK_BYTES,
            n_threads,
        )
        write = dask.delayed(
            partial(_write_unit, self.store, rows.start, classes=question.classes), name="write_results"
        )
        work = write(dict(zip(question.variables, results, strict=True)))
        return Unit(question.reduction.name, work, partial(self._record, number))

    def _record(self, number: int, _: None) -> None:
        self._n_done += 1
        self._unsaved.append(number)

    def _save(self) -> None:
        at_once(lambda number: self._done.set_basic_selection(number, 1), self._unsaved)
        self._unsaved = []

    @property
    def is_computed(self) -> bool:
        return self._n_done == self._n_units

    def work(self) -> Work:
        n_queries = len(self._queries)
        answered = min(self._n_done * self._unit_rows, n_queries)
        return Work(self._n_done, self._n_units, f"{answered:,}/{n_queries:,} queries")

    def finish(self) -> xr.Dataset:
        for path in self._question.lazy_inputs:
            if file_stamp(path) != self._question.stamps[path]:
                raise ValueError(
                    f"{path} changed during the run, so {self.store} mixes old and new rows. "
                    "Delete the store, and repeat the command."
                )
        self.store.set_status("finished")
        return self.store.open()
