"""Exact Parzen-window densities."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..kernels.runtime.jit import Floats, Integers
from ..kernels.search.tree_search import make_metric
from ..kernels.search.window_sums import GAUSSIAN, HYPERCUBE
from .arrays import Array, Arrays, Layout
from .checks import checked_weights, class_numbers
from .reduction import Geometry, Queries, Reduction, References, Searcher
from .window_index import WindowShape, WindowSums, index_windows

_LOG_NEGLIGIBLE = math.log(1e-11)  # Of a sum: what all the parts that are not visited may hold.


def _log_total_weights(n_rows: int, own: Integers, weights: Floats | None) -> Floats:
    """Per query, without its own row. The rest are added up afresh, since a difference could cancel."""
    with np.errstate(divide="ignore"):
        if weights is None:
            return np.log(n_rows - (own >= 0))
        unit = weights.max() or 1.0
        before, after = (np.append(0, np.cumsum(run / unit)) for run in (weights, weights[::-1]))
        return np.log(np.where(own >= 0, before[own] + after[len(weights) - 1 - own], before[-1])) + np.log(
            unit
        )


@dataclass(frozen=True, eq=False)
class Density(Reduction):
    """Its columns are the labels, if it has classes, and then the weights, if it is weighted."""

    shape: WindowShape
    has_scales: bool = False
    classes: Array | None = None
    is_weighted: bool = False
    period: float | None = None
    name = "parzen"

    @property
    def outputs(self) -> Sequence[Layout]:
        classes = () if self.classes is None else (len(self.classes),)
        return (((len(self.shape.scales),) * self.has_scales + classes, np.float64),)

    def prepare_columns(self, columns: Sequence[Array], first_row: int) -> Arrays:
        labels = () if self.classes is None else (class_numbers(columns[0], self.classes, first_row),)
        return (*labels, checked_weights(columns[-1], first_row)) if self.is_weighted else labels

    @property
    def _n_groups(self) -> int:
        return 1 if self.classes is None else len(self.classes)

    def _weights(self, references: References) -> Floats | None:
        return references.columns[-1] if self.is_weighted else None

    def _index(self, references: References, n_threads: int) -> WindowSums:
        groups, weights = None if self.classes is None else references.columns[0], self._weights(references)
        return index_windows(
            references.points, self.shape, groups, self._n_groups, weights, self.period, n_threads
        )

    def searcher(self, references: References, n_threads: int) -> Searcher:
        index, weights = self._index(references, n_threads), self._weights(references)

        def search(queries: Queries) -> Arrays:
            own = references.places_of(queries.own_rows)
            left_out = own if len(own) else np.full(len(queries.points), -1)
            log_weights = _log_total_weights(len(references.points), left_out, weights)
            return index.log_sums(queries.points, own, n_threads), log_weights

        return search

    def blank(self, n_queries: int) -> Arrays:
        shape = n_queries, len(self.shape.scales), self._n_groups
        return np.full(shape, -np.inf), np.full(n_queries, -np.inf)

    def geometry(self, n_features: int) -> Geometry | None:
        """Powers of two bring the bandwidth to between a half and one, without rounding any coordinate."""
        if self.shape.function or self.period:
            return None
        factors = np.ldexp(1.0, -np.frexp(self.shape.bandwidth)[1], dtype=float)
        return Geometry(make_metric(np.inf if self.shape.kind == HYPERCUBE else 2, None, n_features), factors)

    def _sums_to_keep(self, log_sums: Floats) -> Floats:
        """As (query, scale): the smallest that must keep its digits."""
        return log_sums.min(axis=2)

    def reach(self, state: Arrays, log_weight: float) -> Floats:
        widths = self.shape.scales * np.frexp(self.shape.bandwidth)[0].max()
        if self.shape.kind != GAUSSIAN:
            return np.full(len(state[0]), widths.max() / (2 if self.shape.kind == HYPERCUBE else 1))
        if log_weight == -math.inf:
            return np.zeros(len(state[0]))
        exponents = log_weight - _LOG_NEGLIGIBLE - self._sums_to_keep(state[0])
        return (widths * np.sqrt(2 * exponents.clip(0))).max(axis=1)

    def log_weight(self, references: References) -> float:
        return float(_log_total_weights(len(references.points), np.array([-1]), self._weights(references))[0])

    def with_unseen(self, state: Arrays, log_weight: float) -> Arrays:
        return state[0], np.logaddexp(state[1], log_weight)

    def as_visit(self, state: Arrays) -> Arrays:
        return state[0], np.full(len(state[1]), -np.inf)

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        return tuple(map(np.logaddexp, first, second))

    def finalize(self, state: Arrays) -> Arrays:
        log_sums, log_weights = state
        if log_weights.min() == -np.inf:
            raise ValueError(
                "A query has no reference row with a weight above zero. Give more rows a weight."
            )
        log_densities = log_sums - log_weights[:, None, None] - self.shape.log_volumes()[:, None]
        return (log_densities.reshape(-1, *self.outputs[0][0]),)
