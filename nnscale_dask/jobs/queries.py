"""Neighbours, densities or predictions for a file of queries, as a job. A unit is a run of queries."""

import json
import math
from functools import partial
from typing import Any, Literal

import dask
import numpy as np
import xarray as xr
from numpy.typing import NDArray
from pydantic import Field

from .. import schema
from ..analysis.bandwidth import choose_bandwidth
from ..core.threads import thread_count
from ..io.options import InputPath, ReadOptions, listing
from ..io.paths import existing_path, file_stamp, storage_faults
from ..io.points import Source, has_names, open_labels, open_points
from ..io.store import Store, at_once, read_intact
from ..pairwise.checks import (
    as_column,
    as_pair,
    as_table,
    check_n_neighbors,
    class_numbers,
    find_classes,
    is_lazy,
)
from ..pairwise.chunked import batch_rows, reduce_in_chunks
from ..pairwise.metrics import Space
from ..pairwise.neighbors import Neighbors
from ..pairwise.parzen import Density
from ..pairwise.reduction import Reduction
from ..pairwise.voting import NeighborVotes, WindowVotes
from ..pairwise.window_index import WindowShape
from .job import Job, Unit, Work

_CHUNK_BYTES = 2**27  # Fixed, since chunking changes the last digits of a density.
_USUAL_UNITS = 32
_MOST_CLASSES = 10_000


class QuerySpec(ReadOptions):
    reference: InputPath = Field(description="Zarr, Parquet, .npy, or any table that read_table takes.")
    queries: InputPath | None = Field(None, description="Without it, each reference row leaves itself out.")
    labels: InputPath | None = Field(None, description="A file of labels, in place of target.")
    method: Literal["knn", "parzen"] = "knn"
    n_neighbors: int = 1
    metric: Literal["euclidean", "manhattan", "chebyshev", "minkowski", "cosine"] = "euclidean"
    p: float | None = Field(None, description="The Minkowski power.")
    period: list[float] | None = Field(None, description="Wrap distances around a box of this size.")
    bandwidth: list[float] | str = Field(
        "cv", description="One, one per feature, or cv, scott, silverman, volume, width."
    )
    reduce: Literal["edit", "condense", "quantize"] | None = Field(
        None, description="Shrink the reference first."
    )
    window: Literal["gaussian", "hypercube", "epanechnikov"] = "gaussian"


def _one_or_each(values: list[float] | str | None) -> Any:
    return values[0] if values and len(values) == 1 else values


def _open_pair(spec: QuerySpec) -> tuple[Source, Any]:
    """The choice of columns is the reference's, and the queries follow by name. If it has no names, it is theirs."""
    is_for_queries = spec.queries is not None and not has_names(spec.reference) and has_names(spec.queries)
    all_columns: dict[str, Any] = {"features": [], "ignore": [], "keep": []}
    source = open_points(spec.reference, spec.model_copy(update=all_columns if is_for_queries else {}))
    if spec.queries is None:
        return source, None
    options = spec.model_copy(update={"target": None} | ({} if is_for_queries else all_columns))
    return source, open_points(spec.queries, options, source.names).points


@storage_faults()
def _try_storage(store: Store, inputs: list[str]) -> None:
    for location in inputs:
        existing_path(location)
    store.try_writing(schema.DONE_PATH)


def _write_unit(store: Store, start: int, results: dict[str, NDArray[Any]], classes: Any) -> None:
    if classes is not None:
        results = results | {"label": classes[results["posterior"].argmax(axis=1)]}
    for name, values in results.items():
        store.array(name)[start : start + len(values)] = values


class QueryJob(Job):
    store: Store

    def __init__(self, kind: Literal["neighbors", "density", "predict"], spec: QuerySpec) -> None:
        self._stamps = {
            path: file_stamp(path) for path in (spec.reference, spec.queries, spec.labels) if path
        }
        source, queries = _open_pair(spec)
        self._reference, self._queries = as_pair(source.points, queries)
        self._leaves_one_out, self.notes = queries is None, list(source.notes)
        if source.names:
            self.notes.append(f"Features: {listing(source.names)}. Others can be chosen with --features.")
        if self._leaves_one_out:
            self._queries = self._reference
        self._columns: list[Any] = []
        self._classes: Any = None
        self._chosen: dict[str, str] = {}
        self._coordinates: dict[str, Any] = {}
        labels = source.labels if spec.labels is None else open_labels(spec.labels)
        # What was read whole reaches the workers through Dask.
        opened = (spec.reference, source.points), (spec.queries, queries), (spec.labels, labels)
        self._lazy_inputs = [path for path, array in opened if path and is_lazy(array)]
        if kind == "predict" or spec.reduce:
            if labels is None:
                raise ValueError("This needs the reference's labels. Pass --target COLUMN or --labels FILE.")
            labels = as_column(
                labels[:, 0] if labels.shape[1:] == (1,) else labels, "labels", len(self._reference)
            )
            if spec.reduce:
                labels = self._reduce(spec.reduce, labels)
            self._columns = [labels] * (kind == "predict")
        self._reduction, self._variables = self._choose(kind, spec)

        (n_queries, n_features), reduction = self._queries.shape, self._reduction
        worthwhile = max(
            reduction.fewest_queries(*self._reference.shape), math.ceil(n_queries / _USUAL_UNITS)
        )
        self._unit_rows = min(worthwhile, batch_rows(reduction, n_features, _CHUNK_BYTES // 4), n_queries)
        self.attributes = schema.provenance(kind, spec.model_dump()) | {
            "input_stamps": json.dumps(self._stamps)
        }

    def _reduce(self, method: str, labels: Any) -> Any:
        from ..estimators import samplers

        if self._leaves_one_out:
            raise ValueError("--reduce changes the reference rows, so it needs a file of queries.")
        sampler = {
            "edit": samplers.EditedNearestNeighbors,
            "condense": samplers.CondensedNearestNeighbors,
            "quantize": samplers.VectorQuantizer,
        }[method]()
        n_rows = len(self._reference)
        self._reference, labels = sampler.fit_resample(np.asarray(self._reference), np.asarray(labels))
        self._reference = as_table(self._reference, "the reduced reference")
        self.notes.append(f"Reduced the reference from {n_rows:,} rows to {len(labels):,}.")
        return labels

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
            numbers = class_numbers(np.asarray(self._columns[0]), classes) if self._columns else None
            bandwidth = choose_bandwidth(
                self._reference,
                _one_or_each(spec.bandwidth),
                spec.window,
                classes=numbers,
                n_threads=thread_count(),
            )
            self._chosen = {"bandwidth": json.dumps(bandwidth.tolist())}
            if isinstance(spec.bandwidth, str):
                self.notes.append(
                    f"Bandwidth by {spec.bandwidth}: {np.array2string(bandwidth, precision=4, threshold=12)}"
                )
            shape = WindowShape.named(spec.window, bandwidth, None, n_features)
            if numbers is None:
                return Density(shape), ["log_density"]
            return WindowVotes(shape, classes=classes, frequencies=np.bincount(numbers) / n_rows), [
                "posterior"
            ]
        k = check_n_neighbors(spec.n_neighbors, n_rows, leaves_one_out=self._leaves_one_out)
        space = Space.named(spec.metric, spec.p, _one_or_each(spec.period), n_features)
        if kind == "predict":
            return NeighborVotes(k, space, classes), ["posterior"]
        self._coordinates = {"neighbor": np.arange(1, k + 1)}
        return Neighbors(k, space), ["distance", "row"]

    def _labels(self) -> xr.Dataset:
        labelled = {
            name: (name, axis, {"long_name": schema.COORDINATES[name]})
            for name, axis in self._coordinates.items()
        }
        return xr.Dataset(coords=labelled)

    def _lay_out(self, store: Store) -> None:
        store.set_attributes(self.attributes | self._chosen | {"status": "running"})
        store.replace_variables(self._labels())
        layouts = dict(zip(self._variables, self._reduction.outputs, strict=True))
        if self._classes is not None:
            layouts["label"] = (), str if self._classes.dtype.kind in "OUT" else self._classes.dtype
        for name, (shape, dtype) in layouts.items():
            store.require_array(
                name, schema.QUERIED[name], (len(self._queries), *shape), (self._unit_rows, *shape), dtype
            )
        store.require_array(
            schema.DONE_PATH, schema.DONE, (math.ceil(len(self._queries) / self._unit_rows),), (1,), np.uint8
        )

    def _open(self) -> None:
        if self.store.attributes() is None:
            self.store.create(self._lay_out)
        elif not self.store.holds(self._labels(), self._coordinates):
            self.store.replace_variables(self._labels())
        self._done, self._unsaved = self.store.array(schema.DONE_PATH), list[int]()
        names = [*self._variables, *["label"] * (self._classes is not None)]
        arrays = {name: self.store.array(name) for name in names}
        is_whole = at_once(partial(self._is_whole, arrays), range(self._done.shape[0]))
        missing = [number for number, verdict in enumerate(is_whole) if not verdict]
        self._n_units, self._n_done = self._done.shape[0], self._done.shape[0] - len(missing)
        self._waiting = map(self._unit, missing)
        self.try_storage = partial(_try_storage, self.store, self._lazy_inputs)

    def _is_whole(self, arrays: dict[str, Any], number: int) -> bool:
        """A power cut can keep a unit's flag, yet tear or lose its results."""
        if not read_intact(self._done, number):
            return False
        rows = slice(number * self._unit_rows, (number + 1) * self._unit_rows)
        stored = {name: read_intact(array, rows) for name, array in arrays.items()}
        if any(values is None for values in stored.values()):
            return False
        if "label" in stored and (stored["label"] != self._classes[stored["posterior"].argmax(axis=1)]).any():
            return False
        firsts = {name: stored[name].flat[0] for name in self._variables}
        return not any(
            np.isnan(value) or value == schema.QUERIED[name].blank for name, value in firsts.items()
        )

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
            self.n_threads,
        )
        write = dask.delayed(
            partial(_write_unit, self.store, start, classes=self._classes), name="write_results"
        )
        return Unit(
            self._reduction.name,
            write(dict(zip(self._variables, results, strict=True))),
            partial(self._record, number),
        )

    def _record(self, number: int, _: None) -> None:
        self._n_done += 1
        self._unsaved.append(number)

    def _save(self) -> None:
        at_once(lambda number: self._done.set_basic_selection(number, 1), self._unsaved)
        self._unsaved = []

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
        for path in self._lazy_inputs:
            if file_stamp(path) != self._stamps[path]:
                raise ValueError(
                    f"{path} changed during the run, so {self.store} mixes old and new rows. "
                    "Delete the store, and repeat the command."
                )
        self.store.set_status("finished")
        return self.store.open()
