"""How a task computes a chunk of its input by itself, when it needs it."""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import dask.array as da
import dask.core
from dask.task_spec import DataNode, TaskRef
from dask.typing import Key

from ..arrays import Array
from ..reduction import as_block

Graph = dict[Key, Any]  # Dask takes tasks, data, aliases and old-style tuples.

_MOST_RECOMPUTED_USES = 4
_BARRIER = "shuffle-barrier"  # What follows it in a peer-to-peer shuffle must run once, on a given worker.


class Recipe(NamedTuple):
    """No tuple of a graph: `run` keeps it from Dask's optimisers, which corrupt a fused task that branches."""

    steps: Graph
    keys: list[Key]
    needs: list[Key]  # Results that stay tasks of their own.

    def run(self, *needed: object) -> list[Array]:
        given = {key: DataNode(key, value) for key, value in zip(self.needs, needed, strict=True)}
        return [as_block(block) for block in dask.core.get({**self.steps, **given}, self.keys)]


class Inputs:
    """The graph of some arrays that have one chunk across."""

    def __init__(self, arrays: Sequence[da.Array]) -> None:
        self.graph: Graph = {}
        for array in arrays:
            self.graph |= dict(array.dask.cull(set(dask.core.flatten(array.__dask_keys__()))))
        self._needs = {key: dask.core.get_dependencies(self.graph, key) for key in self.graph}
        self._uses = Counter(key for needs in self._needs.values() for key in needs)
        self.recipe = functools.cache(self._recipe)

    def _is_shared(self, key: Key) -> bool:
        """Data, and results that many chunks need, such as a column's mean."""
        step, needs = self.graph[key], self._needs[key]
        is_data = isinstance(step, TaskRef) or not (dask.core.istask(step) or needs)
        is_shuffled = any(str(need).startswith(_BARRIER) for need in needs)
        return is_data or is_shuffled or self._uses[key] > _MOST_RECOMPUTED_USES

    def _recipe(self, *keys: Key) -> Recipe:
        steps, needs, waiting = {}, {}, list(keys)
        while waiting:
            key = waiting.pop()
            if self._is_shared(key):
                needs[key] = True
            elif key not in steps:
                steps[key] = self.graph[key]
                waiting += self._needs[key]
        return Recipe(steps, list(keys), list(needs))


def chunk_key(array: da.Array, number: int) -> Key:
    return (array.name, number, 0)[: array.ndim + 1]
