"""One pass that gives some rows' votes at every training size: the training sets are nested by a hash of the row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...kernels.losses.table_traits import row_hashes
from ...kernels.runtime.jit import Floats, Integers, frozen
from ...pairwise.reduction import Arrays, Geometry, Queries, Reduction, References, Searcher
from ...pairwise.voting import NeighborVotes


def lots(rows: Integers, seed: int) -> Floats:
    """A uniform number for each row, whatever chunk it lies in."""
    patterns = np.column_stack([rows, np.full(len(rows), seed % 2**63)]).astype(np.uint64)
    return row_hashes(frozen(patterns, np.uint64)).astype(np.float64) * 2.0**-64


def _flat(state: Arrays) -> Arrays:
    return tuple(array.reshape(-1, array.shape[-1]) for array in state)


@dataclass(frozen=True, eq=False)
class NestedVotes(Reduction):
    """Its state is that of `votes`, with an axis of sizes after the queries."""

    votes: NeighborVotes
    shares: Floats  # Of the rows that each training set holds, ascending.
    query_rows: Integers  # Each query leaves itself out.
    seed: int
    name = "nested_votes"
    prunes = True

    @property
    def outputs(self) -> Sequence[tuple[tuple[int, ...], Any]]:
        """The vote at each size, and the distance to the nearest row of the largest set."""
        return ((len(self.shares), len(self.votes.classes)), np.float64), ((), np.float64)

    @property
    def values_per_query(self) -> int:
        return len(self.shares) * (2 * self.votes.k + len(self.votes.classes))

    def fewest_queries(self, n_rows: int, n_features: int) -> int:
        return 4 * len(self.query_rows)

    def prepare_columns(self, columns: Sequence[NDArray[Any]], first_row: int) -> Arrays:
        return (np.asarray(columns[0], np.int64),)

    def queries(self, points: NDArray[Any], first_row: int, *, leaves_one_out: bool) -> Queries:
        return Queries(self.prepare(points, "X"), self.query_rows[first_row : first_row + len(points)])

    def searcher(self, references: References, n_threads: int) -> Searcher:
        rows = np.arange(references.rows[0], references.rows[-1] + 1)
        layers = np.searchsorted(self.shares, lots(rows, self.seed)).astype(np.uint16)
        order = np.argsort(layers, kind="stable")
        members = np.split(order, np.cumsum(np.bincount(layers, minlength=len(self.shares))))

        def of_layer(places: Integers) -> Searcher:
            points = frozen(references.points.take(places, axis=0), references.points.dtype)
            return self.votes.searcher(
                References(points, (references.columns[0][places],), rows[places]), n_threads
            )

        searchers = [of_layer(places) if len(places) else None for places in members[: len(self.shares)]]

        def search(queries: Queries) -> Arrays:
            state, states = self.votes.blank(len(queries.points)), []
            for layer, search_layer in enumerate(searchers):
                if search_layer:
                    bounds = self.votes.reach(state, np.inf)
                    bounds = np.minimum(bounds, queries.bounds[:, layer]) if queries.bounds.size else bounds
                    state = self.votes.merge(state, search_layer(queries._replace(bounds=bounds)))
                states.append(state)
            return tuple(np.stack(arrays, axis=1) for arrays in zip(*states, strict=True))

        return search

    def _nested(self, state: Arrays) -> Arrays:
        return tuple(array.reshape(-1, len(self.shares), array.shape[-1]) for array in state)

    def blank(self, n_queries: int) -> Arrays:
        return self._nested(self.votes.blank(n_queries * len(self.shares)))

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        return self._nested(self.votes.merge(_flat(first), _flat(second)))

    def finalize(self, state: Arrays) -> Arrays:
        return *self._nested(self.votes.finalize(_flat(state))), state[0][:, -1, 0]

    def geometry(self, n_features: int) -> Geometry | None:
        return None

    def reach(self, state: Arrays, log_weight: float) -> Floats:
        return state[0][:, :, -1]
