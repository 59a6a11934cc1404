"""A reduction as a Dask graph whose memory follows the chunk size.

With reference chunks as tasks of their own, each would stay in memory until every query chunk had
used it. Here each task loads or regenerates its own chunks, so only partial results are ever held.
"""

import functools
import operator
import uuid
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.core import flatten
from dask.task_spec import DataNode, Task, TaskRef
from dask.utils import parse_bytes

from ..core.threads import thread_count
from .reduction import Arrays, Pairing, Reduction, active_client

_MERGE_WIDTH = 4
_MOST_RECOMPUTED_USES = 4


def _merged(chunks: Sequence[int], most_rows: int) -> tuple[int, ...]:
    """Join neighbouring chunks up to `most_rows`, and split a chunk that is over twice that."""
    groups = [0]
    for size in chunks:
        if groups[-1] and groups[-1] + size > most_rows:
            groups.append(0)
        groups[-1] += size
    pieces = [max(1, size // most_rows) for size in groups]
    return tuple(
        size * (piece + 1) // count - size * piece // count
        for size, count in zip(groups, pieces, strict=True)
        for piece in range(count * bool(size))
    )


def _with_rows(array: Any, rows: tuple[int, ...]) -> da.Array:
    chunks = rows, *array.shape[1:]
    return (
        array.rechunk(chunks, method="tasks")
        if isinstance(array, da.Array)
        else da.from_array(array, chunks, name=False)
    )


def _row_chunks(array: Any) -> tuple[int, ...]:
    return array.chunks[0] if isinstance(array, da.Array) else (len(array),)


class _Inputs:
    """The graph of the input arrays, from which a task takes what it can recompute by itself."""

    def __init__(self, arrays: Sequence[da.Array]) -> None:
        from dask._task_spec import convert_legacy_graph

        self.graph: dict[Any, Any] = {}
        for array in arrays:
            self.graph |= dict(array.dask.cull(set(flatten(array.__dask_keys__()))))
        self._nodes = convert_legacy_graph(self.graph)
        self._uses = Counter(key for node in self._nodes.values() for key in node.dependencies)

    def absorbed_by(self, task: Task, after: Sequence[Any]) -> Any:
        """Data, and results that many chunks need (a column mean, say), stay shared. It waits for `after`."""
        absorbed, waiting = {}, list(task.dependencies)
        while waiting:
            node = self._nodes.get(key := waiting.pop())
            is_shared = node is None or isinstance(node, DataNode) or self._uses[key] > _MOST_RECOMPUTED_USES
            if not is_shared and key not in absorbed:
                absorbed[key] = node
                waiting += node.dependencies
        fused = Task.fuse(*absorbed.values(), task)
        shared = [*fused.dependencies, *after]
        # Dask's slice optimiser rewrites a fused task as if it were a chain, and corrupts one that branches.
        return Task(task.key, functools.partial(_run_hidden, fused, shared), *map(TaskRef, shared))


def _run_hidden(task: Any, keys: Sequence[Any], *values: Any) -> Any:
    return task(dict(zip(keys, values, strict=True)))


def _partial(reduction: Reduction, starts: tuple[int, int], leaves_one_out: bool, *blocks: Any) -> Arrays:
    queries, reference, *columns = (
        np.ma.filled(block, np.nan) if np.ma.is_masked(block) else np.asarray(block) for block in blocks
    )
    return reduction.partial(Pairing(reference, columns, starts[0], queries, starts[1], leaves_one_out, 1))


def _merge(reduction: Reduction, *states: Arrays) -> Arrays:
    return functools.reduce(reduction.merge, states)


def _n_threads() -> int:
    """It decides only how queries are batched, which changes no result."""
    return max(sum(client.nthreads().values()) if (client := active_client()) else 0, thread_count())


def batch_rows(reduction: Reduction, n_features: int, budget: int) -> int:
    """How many queries, with their partial results, fit in `budget` bytes."""
    return max(1, budget // (8 * n_features + 8 * reduction.values_per_query + 32))


def reduce_in_chunks(
    reduction: Reduction,
    reference: Any,
    columns: Sequence[Any],
    queries: Any,
    leaves_one_out: bool,
    first_query: int = 0,
    chunk_bytes: int | None = None,
    n_threads: int | None = None,
    resumed_at: Collection[int] = (),
) -> tuple[da.Array, ...]:
    """The results have the queries' row chunks. `first_query` is the row number of queries[0].

    A reference chunk that starts at a row in `resumed_at` is cheap to read only just after the one before it.
    """
    chunk_bytes = chunk_bytes or parse_bytes(dask.config.get("array.chunk-size"))
    n_features = reference.shape[1]
    groups = _merged(
        _row_chunks(reference),
        max(1, chunk_bytes // 2 // (max(reference.dtype.itemsize, 4) * n_features + 8)),
    )
    if resumed_at:
        groups = _row_chunks(reference)
    shared_out = max(
        reduction.fewest_queries(groups[0], n_features) // 4,
        len(queries) * len(groups) // (2 * (n_threads or _n_threads())),
    )
    batches = _merged(
        _row_chunks(queries), min(batch_rows(reduction, n_features, chunk_bytes // 4), shared_out)
    )
    batched, grouped = (
        _with_rows(queries, batches),
        [_with_rows(array, groups) for array in (reference, *columns)],
    )
    inputs = _Inputs([batched, *grouped])

    token, graph = uuid.uuid4().hex, {}
    names = [f"{reduction.name}_result-{token}{index}" for index in range(len(reduction.outputs))]
    for batch, query_start in enumerate(np.cumsum((first_query, *batches[:-1])).tolist()):
        keys: list[Any] = []
        for group, reference_start in enumerate(np.cumsum((0, *groups[:-1])).tolist()):
            keys.append((f"{reduction.name}-{token}", batch, group))
            blocks = [
                (batched.name, batch, 0),
                *((array.name, group, 0)[: array.ndim + 1] for array in grouped),
            ]
            work = functools.partial(_partial, reduction, (reference_start, query_start), leaves_one_out)
            earlier = keys[-2:-1] if reference_start in resumed_at else []
            graph[keys[-1]] = inputs.absorbed_by(Task(keys[-1], work, *map(TaskRef, blocks)), earlier)
        while len(keys) > 1:
            sets = [keys[start : start + _MERGE_WIDTH] for start in range(0, len(keys), _MERGE_WIDTH)]
            keys = [
                (f"{reduction.name}_merge-{token}", batch, len(sets), index) for index in range(len(sets))
            ]
            for key, members in zip(keys, sets, strict=True):
                graph[key] = Task(key, functools.partial(_merge, reduction), *map(TaskRef, members))
        final = f"{reduction.name}_finalize-{token}", batch
        graph[final] = Task(final, reduction.finalize, TaskRef(keys[0]))
        for index, (shape, _) in enumerate(reduction.outputs):
            key = names[index], batch, *[0] * len(shape)
            graph[key] = Task(key, operator.itemgetter(index), TaskRef(final))

    graph |= inputs.graph
    results = (
        da.Array(graph, name, (batches, *((size,) for size in shape)), dtype)
        for name, (shape, dtype) in zip(names, reduction.outputs, strict=True)
    )
    return tuple(
        _with_rows(result, queries.chunks[0]) if isinstance(queries, da.Array) else result
        for result in results
    )
