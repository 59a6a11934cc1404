"""Neighbours, densities or predictions for a file of queries, as a job. A unit is a run of queries."""

import json
import math
from collections import deque
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import schema
from ..io.store.parcels import check_room, remove_folder
from ..io.store.zarr_store import Store, read_intact
from ..io.tables.survey import Rows
from ..pairwise.arrays import Array, Arrays, Layout, MaybeLazy
from ..pairwise.dask.chunks import batch_rows, group_rows, joined_chunks, row_chunks
from ..pairwise.dask.cutting import Cut, part_rows
from ..pairwise.held import Held
from ..paths import as_path, at_once, existing_path, file_stamp, lies_in, storage_faults
from ..report.findings.words import finding_record, in_words
from ..specs.queries import SPECS, PredictSpec, QueryFiles
from .exchange import Exchange, Pieces
from .job import Job, Unit, Work
from .query_extras import Score, score, write_ids
from .query_inputs import cut_of, pose_question

if TYPE_CHECKING:
    from ..pairwise.dask.by_rows import ByRows

_CHUNK_BYTES = 2**27  # Fixed, since chunking changes the last digits of a density.
_USUAL_UNITS = 32
_REWRITING = "rewriting"
_READER_VERSION = 4  # Raise it when the same files come to give other points, or another task.


@storage_faults()
def _try_storage(store: Store, inputs: list[str]) -> None:
    for location in (*inputs, str(store)):
        existing_path(location)
    store.try_writing(schema.DONE_PATH)


def _write_unit(
    store: Store,
    start: int,
    blanks: dict[str, Layout],
    reference_rows: Rows,
    classes: Array | None,
    answered: Sequence[Rows],
    answers: Sequence[Arrays | Callable[..., Arrays]],
    *inputs: Held,
) -> None:
    """`answers` has each set of queries' results, or makes them from the `inputs`. Other queries keep the blanks."""
    results = {
        name: np.full(shape, schema.QUERIED[name].blank, dtype) for name, (shape, dtype) in blanks.items()
    }
    for rows, answer in zip(answered, answers, strict=True):
        arrays = answer(*inputs) if callable(answer) else answer
        for (name, values), array in zip(results.items(), arrays, strict=True):
            is_renumbered = name == "row" and len(reference_rows.listed)
            found = reference_rows.in_table(array) if is_renumbered else array
            values[rows.selector(len(values))] = found.reshape(-1, *values.shape[1:])
    if classes is not None:
        results["label"] = _labels(classes, results["posterior"])
    for name, values in results.items():
        store.array(name)[start : start + len(values)] = values


def _labels(classes: Array, posteriors: NDArray[np.float64]) -> Array:
    labels = classes[posteriors.argmax(axis=1)]
    labels[np.isnan(posteriors[:, 0])] = "" if classes.dtype == object else 0
    return labels


class Written(NamedTuple):
    variables: list[str]
    sizes: dict[str, int]
    score: Score


class QueryJob(Job[Written]):
    store: Store

    def __init__(self, spec: QueryFiles) -> None:
        self._question = question = pose_question(spec)
        self._n_queries = question.asked.n_rows
        self.notes = list(map(in_words, question.findings))
        kind = next(name for name, model in SPECS.items() if type(spec) is model)
        self.attributes = schema.provenance(kind, spec.model_dump()) | {
            "input_stamps": json.dumps(question.stamps),
            "reader_version": _READER_VERSION,
            "findings": json.dumps(list(map(finding_record, question.findings))),
        }
        if isinstance(spec, PredictSpec):
            self.attributes["task"] = question.task
        if question.bandwidth is not None:
            self.attributes["bandwidth"] = json.dumps(question.bandwidth.tolist())

    def _conflict(self, stored: dict[str, Any]) -> str | None:
        old, new = (json.loads(attributes.get("bandwidth", "0")) for attributes in (stored, self.attributes))
        is_alike = self._was_misread(stored) or np.allclose(old, new, rtol=1e-12, atol=0)
        return super()._conflict(stored) or (None if is_alike else "its bandwidth was chosen differently")

    def _was_misread(self, stored: dict[str, Any]) -> bool:
        """Whether an earlier reader may have seen other rows or columns."""
        return stored.get("reader_version") != _READER_VERSION

    def _check_store(self) -> bool:
        for path in self._question.stamps:
            if lies_in(self.store.path, as_path(path)):
                raise ValueError(f"{self.store} lies inside the input {path}. Choose a path outside it.")
        return super()._check_store()

    def _require_coordinates(self, store: Store) -> None:
        for name, labels in self._question.coordinates.items():
            store.require_labels(name, schema.COORDINATES[name], labels)

    def _answer_layouts(self) -> dict[str, Layout]:
        """Of the reduction's results for one query. A table has one target, so its prediction needs no axis."""
        outputs = zip(self._question.variables, self._question.reduction.outputs, strict=True)
        return {
            name: (shape[: len(schema.QUERIED[name].dims) - 1], dtype) for name, (shape, dtype) in outputs
        }

    def _layouts(self) -> dict[str, Layout]:
        """Of every variable, for one query."""
        layouts = self._answer_layouts()
        if (classes := self._question.classes) is not None:
            layouts["label"] = (), str if classes.dtype.kind in "OUT" else classes.dtype
        return layouts

    def _lay_out(self, store: Store, status: str = "running") -> None:
        n_queries, reduction = self._n_queries, self._question.reduction
        n_features = self._question.reference.shape[1]
        worthwhile = max(
            reduction.fewest_queries(*self._question.reference.shape), math.ceil(n_queries / _USUAL_UNITS)
        )
        unit_rows = min(worthwhile, batch_rows(reduction, n_features, _CHUNK_BYTES // 4), n_queries)
        store.set_attributes(self.attributes | {"status": status})
        store.remove(schema.COORDINATES)
        self._require_coordinates(store)
        for name, (shape, dtype) in self._layouts().items():
            store.require_array(name, schema.QUERIED[name], (n_queries, *shape), (unit_rows, *shape), dtype)
        store.require_array(
            schema.DONE_PATH, schema.DONE, (math.ceil(n_queries / unit_rows),), (1,), np.uint8
        )

    def _lay_out_again(self) -> None:
        self.store.set_status(_REWRITING)
        self.store.remove([schema.DONE_PATH, *schema.QUERIED])
        self._lay_out(self.store, _REWRITING)
        self.store.set_status("running")

    def _open(self) -> None:
        if (stored := self.store.attributes()) is None:
            self.store.create(self._lay_out)
        elif self._was_misread(stored) or stored["status"] == _REWRITING:
            self._lay_out_again()
        else:
            self._require_coordinates(self.store)
        self._done, self._unsaved = self.store.array(schema.DONE_PATH), list[int]()
        arrays = {name: self.store.array(name) for name in self._layouts()}
        self._n_units, self._unit_rows = self._done.shape[0], next(iter(arrays.values())).chunks[0]
        is_whole = at_once(partial(self._is_whole, arrays), range(self._n_units))
        self._missing = {number for number, verdict in enumerate(is_whole) if not verdict}
        self.try_storage = partial(_try_storage, self.store, self._question.lazy_inputs)
        question = self._question
        self._exchange: Exchange | None = None
        self._block_units = 1  # Units that are answered together.
        if self._missing and (cut := cut_of(question, _CHUNK_BYTES)):
            self._start_exchange(cut)
        self._waiting = deque(sorted({number // self._block_units for number in self._missing}))

    @cached_property
    def _by_rows(self) -> "ByRows":
        from ..pairwise.dask.by_rows import ByRows

        question = self._question
        return ByRows(
            question.reduction, question.reference, question.columns, _CHUNK_BYTES, question.resumed_at
        )

    @cached_property
    def _held(self) -> Held | None:
        """One group in memory needs no Dask graph, which would take longer to import than to search."""
        question = self._question
        arrays = [question.reference, *question.columns, *(queries.points for queries in question.query_sets)]
        is_small = len(question.reference) <= group_rows(question.reference, _CHUNK_BYTES)
        if self._exchange or not (is_small and all(isinstance(array, np.ndarray) for array in arrays)):
            return None
        return Held(
            question.reduction, np.asarray(question.reference), list(map(np.asarray, question.columns))
        )

    @property
    def _scratch(self) -> Path:
        """Inside an array's folder, where no reader of the store looks."""
        return self.store.path / schema.DONE_PATH / "scratch"

    def _start_exchange(self, cut: Cut) -> None:
        question, (queries, *_) = self._question, self._question.query_sets
        most_rows = part_rows(question.reduction, question.reference.shape[1], _CHUNK_BYTES)

        def pieces(arrays: Sequence[MaybeLazy], resumed_at: Collection[int]) -> Pieces:
            chunks = row_chunks(arrays[0])
            return Pieces(arrays, chunks if resumed_at else joined_chunks(chunks, most_rows), resumed_at)

        self._block_units = max(1, most_rows // self._unit_rows)
        starts = range(0, self._n_queries, self._block_units * self._unit_rows)
        edges = np.array([queries.rows.count_before(row) for row in (*starts, self._n_queries)])
        self._exchange = Exchange(
            cut.gathered_at(edges),
            pieces([question.reference, *question.columns], question.resumed_at),
            Pieces() if queries.leaves_one_out else pieces([queries.points], queries.resumed_at),
            self._scratch,
        )
        self._exchange.resume()
        if not self._exchange.n_done:
            result_bytes = (
                8 * self._n_queries * sum(math.prod(shape) for shape, _ in self._layouts().values())
            )
            check_room(
                self.store.path, cut.scratch_bytes + result_bytes, "Free some space, or choose another disk"
            )

    def _rows(self, number: int, n_units: int = 1) -> slice:
        return slice(number * self._unit_rows, min((number + n_units) * self._unit_rows, self._n_queries))

    def _is_whole(self, arrays: dict[str, Any], number: int) -> bool:
        """A power cut can keep a unit's flag, yet tear or lose its results."""
        if not read_intact(self._done, number):
            return False
        stored = {name: read_intact(array, self._rows(number)) for name, array in arrays.items()}
        if any(values is None for values in stored.values()):
            return False
        classes = self._question.classes
        if classes is not None and (stored["label"] != _labels(classes, stored["posterior"])).any():
            return False
        rows = self._rows(number)
        is_answered = np.zeros(rows.stop - rows.start, bool)
        for queries in self._question.query_sets:
            is_answered[queries.rows.within(rows.start, rows.stop).selector(len(is_answered))] = True
        firsts = {name: stored[name][is_answered].flat[:1] for name in self._question.variables}
        return not any(
            (np.isnan(value) | (value == schema.QUERIED[name].blank)).any() for name, value in firsts.items()
        )

    def next_unit(self, n_threads: int) -> Unit | None:
        if self._exchange and self._exchange.stage:
            return self._exchange.next_unit()
        if not self._waiting:
            return None
        question, block = self._question, self._waiting.popleft()
        units = range(block * self._block_units, min((block + 1) * self._block_units, self._n_units))
        rows = self._rows(units.start, len(units))
        answered: list[Rows] = []
        answers: list[Sequence[MaybeLazy] | Callable[..., Arrays]] = []
        for at, (points, own_rows, leaves_one_out, _) in enumerate(question.query_sets):
            first, stop = own_rows.count_before(rows.start), own_rows.count_before(rows.stop)
            if first == stop:
                continue
            answered.append(own_rows.within(rows.start, rows.stop))
            if self._exchange and at == 0:
                answers.append(self._exchange.gathering(block))
                continue
            if self._held:
                answers.append(
                    partial(
                        Held.answer,
                        queries=points[first:stop],
                        first_row=first,
                        leaves_one_out=leaves_one_out,
                    )
                )
                continue
            answers.append(
                self._by_rows.answer(
                    points[first:stop],
                    leaves_one_out=leaves_one_out,
                    first_query=first,
                    # Other units fill the threads too, and fewer chains prune more.
                    n_threads=math.ceil(n_threads / max(1, len(self._waiting))),
                    more_will_follow=self._n_units > 1,
                )
            )
        outputs = self._answer_layouts().items()
        blanks = {name: ((rows.stop - rows.start, *shape), dtype) for name, (shape, dtype) in outputs}
        write = partial(
            _write_unit,
            self.store,
            rows.start,
            blanks,
            question.table.survey.used,
            question.classes,
            answered,
        )
        name, record = question.reduction.name, partial(self._record, units)
        if self._held:
            return Unit(name, partial(write, answers), record, (self._held,))
        if all(map(callable, answers)):
            return Unit("write_results", partial(write, answers), record)
        import dask

        return Unit(name, dask.delayed(write, name="write_results")(answers), record)

    def _record(self, units: range, _: None) -> None:
        self._missing.difference_update(units)
        self._unsaved += units

    def _save(self) -> None:
        at_once(lambda number: self._done.set_basic_selection(number, 1), self._unsaved)
        self._unsaved = []

    @property
    def is_computed(self) -> bool:
        return not self._missing

    def work(self) -> Work:
        n_done, n_queries = self._n_units - len(self._missing), self._n_queries
        detail = f"{min(n_done * self._unit_rows, n_queries):,}/{n_queries:,} queries"
        if not self._exchange:
            return Work(n_done, self._n_units, detail)
        if stage := self._exchange.stage:
            detail = f"stage {stage.replace('_', ' ')}"
        done = self._exchange.n_done + n_done / self._block_units
        return Work(done, self._exchange.n_units + self._n_units / self._block_units, detail)

    def finish(self) -> Written:
        for path in self._question.lazy_inputs:
            if file_stamp(path) != self._question.stamps[path]:
                raise ValueError(
                    f"{path} changed during the run, so {self.store} mixes old and new rows. "
                    "Delete the store, and repeat the command."
                )
        remove_folder(self._scratch)
        ids = write_ids(self.store, self._question)
        scored = score(self.store, self._question)
        self.store.set_status(
            "finished", **self.attributes, **({"score": json.dumps(scored)} if scored else {})
        )
        sizes = {name: len(labels) for name, labels in self._question.coordinates.items()}
        return Written(sorted([*self._layouts(), *ids]), {"query": self._n_queries, **sizes}, scored or {})
