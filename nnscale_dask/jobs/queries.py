"""Neighbours, densities or predictions for a file of queries, as a job. A unit is a run of queries."""

import json
import math
from contextlib import ExitStack
from functools import partial
from typing import Any, Literal

import dask
import numpy as np
import xarray as xr
from numpy.typing import NDArray
from pydantic import Field

from .. import schema
from ..io.options import InputPath
from ..io.points import file_stamp, open_points
from ..io.store import Location, Store
from ..pairwise.checks import as_column, as_pair, check_n_neighbors, class_numbers, find_classes
from ..pairwise.chunked import batch_rows, reduce_in_chunks
from ..pairwise.metrics import Space
from ..pairwise.neighbors import Neighbors
from ..pairwise.parzen import Density
from ..pairwise.reduction import Reduction
from ..pairwise.voting import NeighborVotes, WindowVotes
from ..pairwise.window_index import WindowShape
from ..spec import Settings
from .runner import Job, Unit, Work

_CHUNK_BYTES = 2**27  # Fixed, since chunking changes the last digits of a density.
_USUAL_UNITS = 32
_MOST_CLASSES = 10_000
_DONE = "units/done"


class QuerySpec(Settings):
    reference: InputPath = Field(description="Zarr, Parquet, .npy, or any table that read_table takes.")
    queries: InputPath | None = Field(None, description="Without it, each reference row leaves itself out.")
    target: str | None = Field(
        None, description="The reference's label column, or label array in a Zarr group."
    )
    labels: InputPath | None = Field(None, description="A file of labels, in place of target.")
    ignore: list[str] = Field([], description="Columns that are not features.")
    method: Literal["knn", "parzen"] = "knn"
    n_neighbors: int = 1
    metric: str = "euclidean"
    p: float | None = None
    period: list[float] | None = None
    bandwidth: list[float] | None = Field(None, description="One, or one per feature.")
    window: str = "gaussian"


def _one_or_each(values: list[float] | None) -> Any:
    return values[0] if values and len(values) == 1 else values


def _write_unit(
    store: Store, number: int, start: int, results: dict[str, NDArray[Any]], classes: Any
) -> None:
    if classes is not None:
        results = results | {"label": classes[results["posterior"].argmax(axis=1)]}
    for name, values in results.items():
        store.array(name)[start : start + len(values)] = values
    store.array(_DONE)[number] = 1


class QueryJob(Job):
    store: Store

    def __init__(
        self, kind: Literal["neighbors", "density", "predict"], spec: QuerySpec, store: Location | None = None
    ) -> None:
        if store is not None:
            self.use_store(store)
        source = open_points(spec.reference, spec.target, spec.ignore)
        queries = None if spec.queries is None else open_points(spec.queries, features=source.names).points
        self._reference, self._queries = as_pair(source.points, queries)
        self._leaves_one_out, self.notes = queries is None, source.notes
        if self._leaves_one_out:
            self._queries = self._reference
        self._columns: list[Any] = []
        self._classes: Any = None
        self._coordinates: dict[str, Any] = {}
        if kind == "predict":
            labels = source.labels if spec.labels is None else open_points(spec.labels).points
            if labels is None:
                raise ValueError(
                    "Predicting needs the reference's labels. Pass --target COLUMN or --labels FILE."
                )
            self._columns = [
                as_column(
                    labels[:, 0] if labels.shape[1:] == (1,) else labels, "labels", len(self._reference)
                )
            ]
        self._reduction, self._variables = self._choose(kind, spec)

        (n_queries, n_features), reduction = self._queries.shape, self._reduction
        worthwhile = max(
            reduction.fewest_queries(*self._reference.shape), math.ceil(n_queries / _USUAL_UNITS)
        )
        self._unit_rows = min(worthwhile, batch_rows(reduction, n_features, _CHUNK_BYTES // 4), n_queries)
        stamps = {path: file_stamp(path) for path in (spec.reference, spec.queries, spec.labels) if path}
        self.attributes = schema.provenance(kind, spec.model_dump()) | {"input_stamps": json.dumps(stamps)}

    def _choose(self, kind: str, spec: QuerySpec) -> tuple[Reduction, list[str]]:
        n_rows, n_features = self._reference.shape
        if kind == "predict":
            self._classes = classes = find_classes(self._columns[0])
            if len(classes) > _MOST_CLASSES:
                raise ValueError(
                    f"The labels have over {_MOST_CLASSES:,} values. Choose a column of classes."
                )
            self._coordinates = {"class": classes.astype(object) if classes.dtype.kind in "UT" else classes}
        if kind == "density" or spec.method == "parzen":
            if spec.bandwidth is None:
                raise ValueError(
                    "A Parzen window needs its width, in the units of the data. Pass --bandwidth."
                )
            shape = WindowShape.named(spec.window, _one_or_each(spec.bandwidth), None, n_features)
            if kind == "density":
                return Density(shape), ["log_density"]
            counts = np.bincount(class_numbers(np.asarray(self._columns[0]), classes))
            return WindowVotes(shape, classes=classes, frequencies=counts / n_rows), ["posterior"]
        k = check_n_neighbors(spec.n_neighbors, n_rows, leaves_one_out=self._leaves_one_out)
        space = Space.named(spec.metric, spec.p, _one_or_each(spec.period), n_features)
        if kind == "predict":
            return NeighborVotes(k, space, classes), ["posterior"]
        self._coordinates = {"neighbor": np.arange(1, k + 1)}
        return Neighbors(k, space), ["distance", "row"]

    def _lay_out(self, store: Store) -> None:
        store.set_attributes(self.attributes | {"status": "running"})
        labelled = {
            name: (name, axis, {"long_name": schema.COORDINATES[name]})
            for name, axis in self._coordinates.items()
        }
        store.replace_variables(xr.Dataset(coords=labelled))
        layouts = dict(zip(self._variables, self._reduction.outputs, strict=True))
        if self._classes is not None:
            layouts["label"] = (), str if self._classes.dtype.kind in "OUT" else self._classes.dtype
        for name, (shape, dtype) in layouts.items():
            store.require_array(
                name, schema.QUERIED[name], (len(self._queries), *shape), (self._unit_rows, *shape), dtype
            )
        store.require_array(
            _DONE, schema.DONE, (math.ceil(len(self._queries) / self._unit_rows),), (1,), np.uint8
        )

    def _open(self, resources: ExitStack) -> None:
        if self.store.attributes() is None:
            self.store.create(self._lay_out)
        self.store.consolidate()
        done = self.store.array(_DONE)[:]
        self._n_units, self._n_done = len(done), int(done.sum())
        self._waiting = map(self._unit, np.flatnonzero(done == 0).tolist())

    def _unit(self, number: int) -> Unit:
        start = number * self._unit_rows
        queries = self._queries[start : start + self._unit_rows]
        results = reduce_in_chunks(
            self._reduction,
            self._reference,
            self._columns,
            queries,
            self._leaves_one_out,
            start,
            _CHUNK_BYTES,
        )
        write = dask.delayed(
            partial(_write_unit, self.store, number, start, classes=self._classes), name="write_results"
        )
        return Unit(
            self._reduction.name, write(dict(zip(self._variables, results, strict=True))), self._record
        )

    def _record(self, _: None) -> None:
        self._n_done += 1

    @property
    def is_computed(self) -> bool:
        return self._n_done == self._n_units

    def next_unit(self) -> Unit | None:
        return next(self._waiting, None)

    def work(self) -> Work:
        n_queries = len(self._queries)
        return Work(
            self._n_done,
            self._n_units,
            f"{min(self._n_done * self._unit_rows, n_queries):,}/{n_queries:,} queries",
        )

    def finish(self) -> xr.Dataset:
        self.store.set_attributes({"status": "finished"})
        self.store.consolidate()
        return self.store.open()
