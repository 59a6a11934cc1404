"""A reduction as a Dask graph in which each batch of queries meets each group of the reference's rows.

With reference chunks as tasks of their own, each would stay in memory until every batch had used it.
Here each task loads or regenerates its own chunks, so only states pass between tasks.
"""

import functools
import math
import operator
import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import dask
import dask.array as da
from dask.task_spec import Task, TaskRef
from dask.typing import Key
from dask.utils import parse_bytes

from ...cores import thread_count
from ..arrays import Arrays, Matrix, MaybeLazy
from ..reduction import Reduction, Searcher, active_client
from .chunks import batch_rows, group_rows, joined_chunks, row_bytes, row_chunks, starts_of
from .kept import kept
from .recipes import Graph, Inputs, Recipe, chunk_key

_MERGE_WIDTH = 4
_INDEX_BYTES_PER_ROW = 48  # Row numbers, labels and a tree's nodes.


def with_rows(array: Matrix, rows: tuple[int, ...]) -> da.Array:
    chunks = rows, *array.shape[1:]
    if isinstance(array, da.Array):
        return array.rechunk(chunks, method="tasks")
    return da.from_array(array, chunks, name=False)


def configured_chunk_bytes() -> int:
    return parse_bytes(dask.config.get("array.chunk-size"))


def available_threads() -> int:
    """It decides only how work is shared out, which changes no result."""
    return max(sum(client.nthreads().values()) if (client := active_client()) else 0, thread_count())


@dataclass(frozen=True, eq=False)
class _Meeting:
    """Of a batch and a group. As a task it takes what their recipes need, then the state so far, if any."""

    reduction: Reduction
    group: Recipe
    group_start: int
    batch: Recipe
    batch_start: int
    leaves_one_out: bool
    keep: tuple[str, int] | None  # The name and size of the group's index, if another batch may use it.
    continues: bool

    def _searcher(self, needed: Sequence[object]) -> Searcher:
        points, *columns = self.group.run(*needed)
        return self.reduction.searcher(self.reduction.references(points, columns, self.group_start), 1)

    def __call__(self, *values: Any) -> Arrays:
        n_group, n_batch = len(self.group.needs), len(self.batch.needs)
        (points,) = self.batch.run(*values[n_group : n_group + n_batch])
        queries = self.reduction.queries(points, self.batch_start, leaves_one_out=self.leaves_one_out)
        state = values[-1] if self.continues else None
        build = functools.partial(self._searcher, values[:n_group])
        if self.keep is None:
            return self.reduction.continued(state, build(), queries)
        with kept(*self.keep, build) as search:
            return self.reduction.continued(state, search, queries)


def _merge(reduction: Reduction, *states: Arrays) -> Arrays:
    return functools.reduce(reduction.merge, states)


def result_arrays(
    reduction: Reduction, graph: Graph, finals: Sequence[Key], rows: tuple[int, ...]
) -> tuple[da.Array, ...]:
    """From the tasks that give each run of queries its results."""
    names = [f"{reduction.name}_result-{uuid.uuid4().hex}" for _ in reduction.outputs]
    for index, (shape, _) in enumerate(reduction.outputs):
        for number, final in enumerate(finals):
            key: Key = names[index], number, *[0] * len(shape)
            graph[key] = Task(key, operator.itemgetter(index), TaskRef(final))
    return tuple(
        da.Array(graph, name, (rows, *((size,) for size in shape)), dtype)
        for name, (shape, dtype) in zip(names, reduction.outputs, strict=True)
    )


@dataclass
class ByRows:
    """A reference in groups of rows. One that starts at a row in `resumed_at` is best read after the one before."""

    reduction: Reduction
    reference: Matrix
    columns: Sequence[MaybeLazy]
    chunk_bytes: int
    resumed_at: Collection[int] = ()
    _token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __post_init__(self) -> None:
        self.groups = row_chunks(self.reference)
        if not self.resumed_at:
            self.groups = joined_chunks(self.groups, group_rows(self.reference, self.chunk_bytes))

    @functools.cached_property
    def _grouped(self) -> tuple[Inputs, list[Recipe]]:
        arrays = [with_rows(array, self.groups) for array in (self.reference, *self.columns)]
        inputs = Inputs(arrays)
        numbers = range(len(self.groups))
        return inputs, [inputs.recipe(*(chunk_key(array, number) for array in arrays)) for number in numbers]

    def _batches(self, queries: Matrix, n_threads: int) -> tuple[int, ...]:
        n_features = queries.shape[1]
        shared_out = max(
            self.reduction.fewest_queries(self.groups[0], n_features) // 4,
            len(queries) * len(self.groups) // (2 * n_threads),
        )
        most = batch_rows(self.reduction, n_features, self.chunk_bytes // 4)
        return joined_chunks(row_chunks(queries), min(most, shared_out))

    def _chain_starts(self, n_batches: int, n_threads: int) -> set[int]:
        """Within a chain of groups, each prunes the next. There are just enough chains to fill the threads."""
        n_groups = len(self.groups)
        n_chains = min(n_groups, math.ceil(n_threads / n_batches)) if self.reduction.prunes else n_groups
        return {n_groups * chain // n_chains for chain in range(n_chains)}

    def _merged(self, graph: Graph, keys: list[Key], name: str, batch: int) -> Key:
        while len(keys) > 1:
            sets = [keys[start : start + _MERGE_WIDTH] for start in range(0, len(keys), _MERGE_WIDTH)]
            keys = [(name, batch, len(sets), index) for index in range(len(sets))]
            for key, members in zip(keys, sets, strict=True):
                graph[key] = Task(key, functools.partial(_merge, self.reduction), *map(TaskRef, members))
        return keys[0]

    def answer(
        self,
        queries: Matrix,
        *,
        leaves_one_out: bool = False,
        first_query: int = 0,
        n_threads: int | None = None,
        more_will_follow: bool = False,
    ) -> tuple[da.Array, ...]:
        """`first_query` is the row number of queries[0]."""
        reduction, name, token = self.reduction, self.reduction.name, uuid.uuid4().hex
        n_threads = n_threads or available_threads()
        batches = self._batches(queries, n_threads)
        batched = with_rows(queries, batches)
        asked, (inputs, recipes) = Inputs([batched]), self._grouped
        chain_starts = self._chain_starts(len(batches), n_threads)
        graph: Graph = {}
        finals: list[Key] = []
        for batch, batch_start in enumerate(starts_of(batches, first_query)):
            recipe = asked.recipe(chunk_key(batched, batch))
            ends: list[Key] = []
            for group, start in enumerate(starts_of(self.groups)):
                size = self.groups[group] * (2 * row_bytes(self.reference) + _INDEX_BYTES_PER_ROW)
                keep = (f"{self._token}-{group}", size) if more_will_follow or len(batches) > 1 else None
                continues = group not in chain_starts
                meeting = _Meeting(
                    reduction, recipes[group], start, recipe, batch_start, leaves_one_out, keep, continues
                )
                earlier = ends[-1:] if continues or start in self.resumed_at else []
                key = f"{name}-{token}", batch, group
                graph[key] = Task(
                    key, meeting, *map(TaskRef, [*meeting.group.needs, *recipe.needs, *earlier])
                )
                ends[len(ends) - continues :] = [key]
            state = self._merged(graph, ends, f"{name}_merge-{token}", batch)
            finals.append((f"{name}_finalize-{token}", batch))
            graph[finals[-1]] = Task(finals[-1], reduction.finalize, TaskRef(state))
        return result_arrays(reduction, graph | inputs.graph | asked.graph, finals, batches)
