"""One pass that gives some rows' losses at every training size: the training sets are nested by a hash of the row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...kernels.runtime.jit import Floats, Integers, frozen
from ...pairwise.reduction import Arrays, Geometry, Queries, Reduction, References, Searcher
from .row_losses import RowLosses, Scored, lots


def _flat(state: Arrays) -> Arrays:
    return tuple(array.reshape(-1, *array.shape[2:]) for array in state)


@dataclass(frozen=True, eq=False)
class NestedLosses(Reduction):
    """Its state is that of `votes`, with an axis of sizes after the queries, and then the queries' truths.

    A state may count every class, so it is turned into losses a batch of queries at a time.
    """

    votes: RowLosses
    n_row_losses: int
    shares: Floats  # Of the rows that each training set holds, ascending.
    scored: Scored  # Each query leaves itself out.
    seed: int
    name = "nested_votes"
    prunes = True

    @property
    def outputs(self) -> Sequence[tuple[tuple[int, ...], type[np.generic]]]:
        """The losses at each size, and the distance to the nearest row of the largest set."""
        return ((len(self.shares), self.n_row_losses), np.float64), ((), np.float64)

    @property
    def values_per_query(self) -> int:
        return sum(array.size for array in self.blank(1))

    def fewest_queries(self, n_rows: int, n_features: int) -> int:
        return 4 * len(self.scored.rows)

    def prepare_columns(self, columns: Sequence[NDArray[np.generic]], first_row: int) -> Arrays:
        return self.votes.prepare_columns(columns, first_row)

    def queries(self, points: NDArray[np.generic], first_row: int, *, leaves_one_out: bool) -> Queries:
        return Queries(self.prepare(points, "X"), self.scored.rows[first_row : first_row + len(points)])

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
            nested = (np.stack(arrays, axis=1) for arrays in zip(*states, strict=True))
            return *nested, self.scored.truths_of(queries)

        return search

    def _nested(self, state: Arrays) -> Arrays:
        return tuple(array.reshape(-1, len(self.shares), *array.shape[1:]) for array in state)

    def blank(self, n_queries: int) -> Arrays:
        return *self._nested(self.votes.blank(n_queries * len(self.shares))), np.full(n_queries, np.nan)

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        merged = self.votes.merge(_flat(first[:-1]), _flat(second[:-1]))
        return *self._nested(merged), np.fmax(first[-1], second[-1])

    def finalize(self, state: Arrays) -> Arrays:
        losses = self.votes.losses(_flat(state[:-1]), state[-1].repeat(len(self.shares)))
        return *self._nested((losses.T,)), state[0][:, -1, 0].copy()

    def geometry(self, n_features: int) -> Geometry | None:
        return None

    def reach(self, state: Arrays, log_weight: float) -> Floats:
        return state[0][:, :, -1]
