"""Predictions of numbers, as means over neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..kernels.runtime.jit import Floats, Integers
from ..kernels.search.topk import NO_ROWS
from .arrays import Array, Arrays, Layout, Points
from .checks import finite_values
from .index import NeighborIndex
from .neighbors import Neighbors, Reader, merge_with_payload
from .reduction import References
from .ties import Lists, TiedRows
from .voting import Weighting

if TYPE_CHECKING:
    from scipy import sparse


def _sum_where(is_counted: NDArray[np.bool_], values: Floats) -> Floats:
    """Over the ranks. The terms are sorted, so that the order of tied rows cannot change how they round."""
    terms = values * is_counted[..., None]
    terms.sort(axis=1)
    return np.einsum("qro->qo", terms)


def _totals_at(distances: Floats, values: Floats, edges: Floats) -> Floats:
    """How many listed rows lie at each query's edge distance, and then the sum of each output over them."""
    is_at_edge = distances == edges[:, None]
    return np.column_stack([np.einsum("qr->q", is_at_edge, dtype=float), _sum_where(is_at_edge, values)])


def _means_of_ties(distances: Floats, values: Floats) -> Floats:
    """Each listed value becomes the mean of those at its distance."""
    pairs = np.empty(
        values.shape, complex
    )  # These sort by one part and then the other, which fixes the rounding.
    pairs.real, pairs.imag = distances[..., None], values
    ascending = np.sort(pairs, axis=1).imag.reshape(distances.size, -1)
    is_first = np.ones(distances.shape, bool)
    is_first[:, 1:] = distances[:, 1:] != distances[:, :-1]
    starts = np.flatnonzero(is_first)
    sizes = np.diff(starts, append=distances.size)
    means = np.add.reduceat(ascending, starts) / sizes[:, None]
    return means.repeat(sizes, axis=0).reshape(values.shape)


class Readings(NamedTuple):
    """The values of the k nearest rows, and totals over every row at exactly the k-th distance, listed or not."""

    distances: Floats  # (query, rank)
    values: Floats  # (query, rank, output)
    at_edge: Floats  # (query, 1 + output): the number of rows, and then their sums.

    @classmethod
    def listed(cls, found: Lists, k: int, values: Floats) -> "Readings":
        """From lists of more than k neighbours. Only the tied rows that they hold are counted."""
        distances, listed = found[0], values.take(found[1], axis=0, mode="clip")
        edges, at_edge = distances[:, k - 1], np.ones((len(listed), 1 + values.shape[1]))
        at_edge[:, 1:] = listed[:, k - 1]
        is_tied = distances[:, k] == edges
        if k > 1:
            is_tied |= distances[:, k - 2] == edges
        if (tied := np.flatnonzero(is_tied)).size:
            at_edge[tied] = _totals_at(distances.take(tied, axis=0), listed.take(tied, axis=0), edges[tied])
        return cls(distances[:, :k], listed[:, :k], at_edge)

    def totals_at(self, edges: Floats) -> Floats:
        listed = _totals_at(self.distances, self.values, edges)
        return np.where((edges == self.distances[:, -1])[:, None], self.at_edge, listed)

    def shared_values(self) -> Floats:
        """The value expected at each rank if ties fall in a random order: the mean of the rows at its distance."""
        shared = self.values.copy()
        if (is_tied := (self.distances[:, 1:] == self.distances[:, :-1]).any(axis=1)).any():
            shared[is_tied] = _means_of_ties(self.distances[is_tied], self.values[is_tied])
        is_at_edge = self.distances == self.distances[:, -1:]
        np.copyto(shared, self._edge_means()[:, None], where=is_at_edge[..., None])
        return shared

    def _edge_means(self) -> Floats:
        return self.at_edge[:, 1:] / self.at_edge[:, :1]

    def means(self, weighting: Weighting = Weighting()) -> Floats:
        """The prediction from all k neighbours, as (query, output)."""
        k = self.distances.shape[1]
        if weighting.weights != "uniform":
            return self.means_for([k], weighting)[0]
        is_inside = self.distances < self.distances[:, -1:]
        n_left = k - np.einsum("qr->q", is_inside, dtype=float)
        return (_sum_where(is_inside, self.values) + n_left[:, None] * self._edge_means()) / k

    def means_for(self, counts: Sequence[int], weighting: Weighting = Weighting()) -> list[Floats]:
        """The prediction from each of these numbers of neighbours, none of which may exceed k."""
        shared, means = self.shared_values(), []
        for k in counts:
            weights = weighting.of(self.distances[:, :k])
            if weights.size:
                means.append(np.einsum("qr,qro->qo", weights, shared[:, :k]) / weights.sum(axis=1)[:, None])
            else:
                means.append(np.einsum("qro->qo", shared[:, :k]) / k)
        return means


class AveragingIndex(TiedRows[np.float64]):
    """`values` is (row, output), or a vector for one output."""

    def __init__(self, index: NeighborIndex, values: Floats) -> None:
        self.index, self.values = index, np.asarray(values, float).reshape(len(values), -1)

    def _listed_totals(self, found: Lists, edges: Floats) -> Floats:
        return _totals_at(found[0], self.values.take(found[1], axis=0, mode="clip"), edges)

    def _point_totals(self, points: Integers, n_points: int) -> "sparse.csr_array":
        from scipy import sparse

        totals = [np.bincount(points).astype(float)]
        for output in self.values.T:
            ascending = np.argsort(output)
            totals.append(np.bincount(points[ascending], output[ascending]).astype(float))
        return sparse.csr_array(np.column_stack(totals))

    def readings(
        self,
        queries: Points,
        k: int,
        excluded: Integers = NO_ROWS,
        n_threads: int = 1,
        found: Lists | None = None,
    ) -> Readings:
        """`found` may give more than k of the nearest, which several sets of values then share."""
        found = found or self.index.search(queries, k + 1, excluded, n_threads)
        readings = Readings.listed(found, k, self.values)
        self._complete_ties(readings.at_edge, found, queries, k, excluded, n_threads)
        return readings


@dataclass(frozen=True, eq=False)
class NeighborMeans(Neighbors):
    """It has a column of values for each output, and its result is (query, output).

    The order of merging can change the last bit of a mean over tied rows.
    """

    n_outputs: int = 1
    weighting: Weighting = Weighting()
    name = "knn_means"

    @property
    def outputs(self) -> Sequence[Layout]:
        return (((self.n_outputs,), np.float64),)

    @property
    def values_per_query(self) -> int:
        return (3 * self.k + 2) * (1 + self.n_outputs)

    def prepare_columns(self, columns: Sequence[Array], first_row: int) -> Arrays:
        return tuple(finite_values(column, first_row) for column in columns)

    @property
    def list_length(self) -> int:
        """One more shows whether the last is tied."""
        return self.k + 1

    def reader(self, references: References, index: NeighborIndex, n_threads: int) -> Reader:
        averager = AveragingIndex(index, np.column_stack(references.columns))
        return lambda queries, own, found: averager.readings(queries, self.k, own, n_threads, found)

    def blank(self, n_queries: int) -> Arrays:
        return (
            np.full((n_queries, self.k), np.inf),
            np.zeros((n_queries, self.k, self.n_outputs)),
            np.zeros((n_queries, 1 + self.n_outputs)),
        )

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        distances, values = merge_with_payload(first, second, self.k)
        edges = distances[:, -1]
        return distances, values, Readings(*first).totals_at(edges) + Readings(*second).totals_at(edges)

    def finalize(self, state: Arrays) -> Arrays:
        return (Readings(*state).means(self.weighting),)
