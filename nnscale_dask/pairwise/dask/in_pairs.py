"""Each wide row against the others, as a Dask graph in which every two groups of rows meet once, for both."""

import operator
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import dask.array as da
from dask.task_spec import Task, TaskRef
from dask.typing import Key

from ...kernels.search.screens import usable_screens
from ..arrays import Arrays, Matrix, MaybeLazy
from ..index import MANY_FEATURES
from ..neighbors import Neighbors
from ..reduction import Queries, Reduction, References
from ..routes import FEWEST_MUTUAL
from .by_rows import available_threads, result_arrays, with_rows
from .chunks import batch_rows, group_rows, joined_chunks, row_chunks, starts_of
from .recipes import Graph, Inputs, Recipe, chunk_key


class _Group(NamedTuple):
    recipe: Recipe
    start: int

    def load(self, reduction: Reduction, needed: Sequence[object]) -> References:
        points, *columns = self.recipe.run(*needed)
        return reduction.references(points, columns, self.start)


@dataclass(frozen=True, eq=False)
class _Within:
    """As a task it takes what the group's recipe needs."""

    reduction: Neighbors
    group: _Group

    def __call__(self, *needed: object) -> Arrays:
        references = self.group.load(self.reduction, needed)
        return self.reduction.searcher(references, 1)(Queries(references.points, references.rows))


@dataclass(frozen=True, eq=False)
class _Between:
    """As a task it takes both groups' states so far, then what their recipes need."""

    reduction: Neighbors
    first: _Group
    second: _Group

    def __call__(self, first_state: Arrays, second_state: Arrays, *needed: Any) -> tuple[Arrays, Arrays]:
        n_first = len(self.first.recipe.needs)
        first = self.first.load(self.reduction, needed[:n_first])
        second = self.second.load(self.reduction, needed[n_first:])
        return self.reduction.exchanged(first, first_state, second, second_state)


class InPairs(NamedTuple):
    reduction: Neighbors
    sizes: tuple[int, ...]

    def answer(self, reference: Matrix, columns: Sequence[MaybeLazy]) -> tuple[da.Array, ...]:
        reduction, token, count = self.reduction, uuid.uuid4().hex, len(self.sizes)
        arrays = [with_rows(array, self.sizes) for array in (reference, *columns)]
        inputs = Inputs(arrays)
        groups = [
            _Group(inputs.recipe(*(chunk_key(array, number) for array in arrays)), start)
            for number, start in enumerate(starts_of(self.sizes))
        ]
        graph: Graph = {}

        def add(stage: str, work: Any, needs: Sequence[Key]) -> Key:
            key = f"{reduction.name}{stage}-{token}", len(graph)
            graph[key] = Task(key, work, *map(TaskRef, needs))
            return key

        states = [add("", _Within(reduction, group), group.recipe.needs) for group in groups]
        # No group comes twice in a turn, so a turn's tasks can run at once.
        for turn in range(count):
            for first in range(count):
                if first < (second := (turn - first) % count):
                    needs = [*groups[first].recipe.needs, *groups[second].recipe.needs]
                    meeting = _Between(reduction, groups[first], groups[second])
                    both = add("_pair", meeting, [states[first], states[second], *needs])
                    states[first] = add("_state", operator.itemgetter(0), [both])
                    states[second] = add("_state", operator.itemgetter(1), [both])
        finals = [add("_finalize", reduction.finalize, [state]) for state in states]
        return result_arrays(reduction, graph | inputs.graph, finals, self.sizes)


def plan_pairs(reduction: Reduction, reference: Matrix, chunk_bytes: int) -> InPairs | None:
    """None unless a screen is likely to do the search, and large groups can keep every thread busy."""
    n_rows, n_features = reference.shape
    if not isinstance(reduction, Neighbors) or reduction.space.period is not None:
        return None
    if n_features <= MANY_FEATURES or not usable_screens(n_features, reduction.space.power):
        return None
    usual_rows, n_threads = group_rows(reference, chunk_bytes), available_threads()
    # A task holds two groups' states and shortlists.
    most_rows = min(usual_rows, batch_rows(reduction, 0, chunk_bytes // 8))
    if n_threads > 1:
        most_rows = min(most_rows, n_rows // (2 * n_threads))
    # Where clusters or a tree rule out most pairs, the work grows with the number of groups.
    if most_rows < max(FEWEST_MUTUAL, min(usual_rows, n_rows) // 2):
        return None
    return InPairs(reduction, joined_chunks(row_chunks(reference), most_rows))
