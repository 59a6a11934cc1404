"""A reduction on Dask arrays: by parts of space where that pays, and otherwise by groups of rows."""

import functools
import operator
import os
import tempfile
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.task_spec import Task, TaskRef
from dask.typing import Key

from ...io.store.parcels import check_room, read_parcel, write_parcels
from ..arrays import Arrays, Matrix, MaybeLazy
from ..reduction import Reduction, active_client, as_block
from .by_rows import ByRows, configured_chunk_bytes, result_arrays, with_rows
from .by_space import FILE_QUERIES, FILE_REFERENCES, BySpace, Inbox, Post
from .chunks import joined_chunks, row_chunks, starts_of
from .cutting import Cut, Sample, count_parts, part_rows, plan_cut
from .in_pairs import plan_pairs
from .recipes import Graph, chunk_key

_SAMPLE_ROWS, _FEWEST_SAMPLE_ROWS, _SAMPLE_VALUES = 2**16, 2**10, 2**22
_HELD_CHUNKS = 4  # An exchange of no more than this stays in memory.


def _scratch_folder() -> Path:
    return Path(dask.config.get("temporary-directory", None) or tempfile.gettempdir())


class _Spilled:
    """A task's parcels in a private file, for as long as Dask keeps its result."""

    def __init__(self, post: Post) -> None:
        folder = tempfile.TemporaryDirectory(prefix="nnscale-", dir=_scratch_folder())
        weakref.finalize(self, folder.cleanup)
        self._path = Path(folder.name) / "parcels"
        self._slips = write_parcels(self._path, post)

    def get(self, address: str) -> Arrays | None:
        return read_parcel(self._path, self._slips[address]) if address in self._slips else None


_Sent = _Spilled | dict[str, Arrays] | Arrays | None
_Unit = tuple[Callable[..., Any], list[Key]]  # Its work, and the tasks whose results that takes.


def _parcels(address: str, sent: Sequence[_Sent]) -> Iterator[Arrays]:
    """A sender's whole post, or on a cluster only what it has for this address."""
    parcels = (own if own is None or isinstance(own, tuple) else own.get(address) for own in sent)
    return (parcel for parcel in parcels if parcel is not None)


def _receive(
    work: Callable[..., object], number: int, inboxes: Sequence[tuple[str, int]], *sent: _Sent
) -> object:
    edges = np.cumsum([0, *(count for _, count in inboxes)])
    return work(
        number,
        *(_parcels(address, sent[edges[at] : edges[at + 1]]) for at, (address, _) in enumerate(inboxes)),
    )


def _post(work: Callable[..., Post], spilling_process: int | None, *arguments: object) -> _Sent:
    """Workers spill by themselves, and another process could not read our file."""
    post = work(*arguments)
    return _Spilled(post) if spilling_process == os.getpid() and not active_client() else dict(post)


class _Graph:
    def __init__(self, search: BySpace, *, spills: bool) -> None:
        self.tasks: Graph = {}
        self._names = functools.cache(lambda stage: f"{search.reduction.name}_{stage}-{uuid.uuid4().hex}")
        self._n_units: dict[str, int] = {}
        self._spilling_process = os.getpid() if spills else None
        self._on_cluster = active_client() is not None

    def _sent(self, inbox: Inbox, number: int) -> list[Key]:
        senders: list[Key] = [
            (self._names(inbox.sender), unit) for unit in range(self._n_units[inbox.sender])
        ]
        if not self._on_cluster or inbox.is_broadcast:
            return senders
        name, pick = (
            self._names(f"{inbox.sender}_{inbox.topic}"),
            operator.methodcaller("get", inbox.address(number)),
        )
        keys: list[Key] = [(name, unit, number) for unit in range(len(senders))]
        for key, sender in zip(keys, senders, strict=True):
            self.tasks[key] = Task(key, pick, TaskRef(sender))
        return keys

    def receiving(self, work: Callable[..., object], number: int, inboxes: Sequence[Inbox]) -> _Unit:
        sent = [self._sent(inbox, number) for inbox in inboxes]
        counts = [(inbox.address(number), len(keys)) for inbox, keys in zip(inboxes, sent, strict=True)]
        return functools.partial(_receive, work, number, counts), [key for keys in sent for key in keys]

    def add(self, stage: str, units: Sequence[_Unit], *, posts: bool = True) -> list[Key]:
        self._n_units[stage] = len(units)
        keys: list[Key] = [(self._names(stage), number) for number in range(len(units))]
        for key, (work, needs) in zip(keys, units, strict=True):
            run = functools.partial(_post, work, self._spilling_process) if posts else work
            self.tasks[key] = Task(key, run, *map(TaskRef, needs))
        return keys


def _by_space(
    cut: Cut, references: Sequence[Matrix], queries: Matrix | None, chunk_bytes: int
) -> tuple[da.Array, ...]:
    most_rows = part_rows(cut.reduction, references[0].shape[1], chunk_bytes)
    blocks = joined_chunks(row_chunks(references[0] if queries is None else queries), most_rows)
    pieces = joined_chunks(row_chunks(references[0]), most_rows)
    filed = {
        FILE_REFERENCES: [with_rows(array, pieces) for array in references],
        FILE_QUERIES: [] if queries is None else [with_rows(queries, blocks)],
    }
    spills = cut.scratch_bytes > _HELD_CHUNKS * chunk_bytes and not active_client()
    if spills:
        check_room(_scratch_folder(), cut.scratch_bytes, "Set Dask's temporary-directory to a larger disk")
    search = cut.gathered_at(np.cumsum((0, *blocks)))
    graph = _Graph(search, spills=spills)
    for name, n_units, work, inboxes in search.stages(len(pieces), 0 if queries is None else len(blocks)):
        units: list[_Unit]
        if arrays := filed.get(name):
            units = [
                (functools.partial(work, start), [chunk_key(array, number) for array in arrays])
                for number, start in enumerate(starts_of(arrays[0].chunks[0]))
            ]
            for array in arrays:
                graph.tasks |= dict(array.dask)
        else:
            units = [graph.receiving(work, number, inboxes) for number in range(n_units)]
        graph.add(name, units)
    gathers = [graph.receiving(search.gather, number, search.result_inboxes) for number in range(len(blocks))]
    finals = graph.add("gather", gathers, posts=False)
    return result_arrays(cut.reduction, graph.tasks, finals, blocks)


def _sample(points: Matrix, columns: Sequence[MaybeLazy] = ()) -> Sample:
    size = min(len(points), _SAMPLE_ROWS, max(_FEWEST_SAMPLE_ROWS, _SAMPLE_VALUES // points.shape[1]))
    rows = np.sort(np.random.default_rng(0).choice(len(points), size, replace=False))
    drawn, *others = map(as_block, dask.compute(*(array[rows] for array in (points, *columns))))
    return Sample(drawn, others, len(points))


def reduce_lazily(
    reduction: Reduction, reference: Matrix, columns: Sequence[MaybeLazy], queries: Matrix | None
) -> tuple[da.Array, ...]:
    """The results have the queries' chunks of rows. If cutting may pay, a sample is computed at once."""
    chunk_bytes, cut = configured_chunk_bytes(), None
    asked = reference if queries is None else queries
    n_parts = count_parts(reduction, reference.shape, None if queries is None else len(queries), chunk_bytes)
    if n_parts and all(isinstance(array, da.Array | np.ndarray) for array in (reference, asked)):
        cut = plan_cut(
            reduction, _sample(reference, columns), None if queries is None else _sample(queries), n_parts
        )
    if cut:
        results = _by_space(cut, [reference, *columns], queries, chunk_bytes)
    elif queries is None and (in_pairs := plan_pairs(reduction, reference, chunk_bytes)):
        results = in_pairs.answer(reference, columns)
    else:
        results = ByRows(reduction, reference, columns, chunk_bytes).answer(
            asked, leaves_one_out=queries is None
        )
    return tuple(
        with_rows(result, asked.chunks[0]) if isinstance(asked, da.Array) else result for result in results
    )
