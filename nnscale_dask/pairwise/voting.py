"""Class posteriors by a vote of neighbours or of windows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..kernels.losses.ballots import count_at, tally
from ..kernels.losses.vote_weights import samworth_weights
from ..kernels.runtime.jit import Floats, Integers, frozen
from ..kernels.search.topk import NO_ROW, NO_ROWS
from .checks import class_numbers
from .index import NeighborIndex
from .metrics import Space
from .neighbors import Neighbors, merge_with_payload
from .parzen import Density
from .reduction import Arrays, Queries, References, Searcher

_SLICE_VALUES = 2**21


Weights = str | Callable[[Floats], Floats] | None


def _checked_weights(weights: Floats, shape: tuple[int, ...]) -> Floats:
    """Infinite weights, as of points on the query, take the whole vote."""
    if weights.shape != shape or not (weights >= 0).all():
        raise ValueError("The weights function must return a number of 0 or more for each distance.")
    peaks = weights.max(axis=1, keepdims=True)
    if not peaks.all():
        raise ValueError(
            "The weights function gives zero weights to all the neighbours of a query, so no class wins. "
            "Make it fall more slowly."
        )
    return np.where(peaks == np.inf, weights == np.inf, weights / peaks)


class Weighting(NamedTuple):
    weights: Weights = "uniform"
    space: Space = Space()
    n_features: int = 1

    @classmethod
    def named(cls, weights: Weights, space: Space, n_features: int) -> "Weighting":
        if not callable(weights) and weights not in (None, "uniform", "distance", "samworth"):
            raise ValueError(
                f"weights must be 'uniform', 'distance', 'samworth' or a function, but got {weights!r}."
            )
        return cls(weights or "uniform", space, n_features)

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def of(self, distances: Floats) -> Floats:
        """As (query, rank); empty for equal votes."""
        if self.weights == "uniform":
            return np.empty((0, 0))
        if self.weights == "samworth":
            return np.tile(samworth_weights(distances.shape[1], self.n_features), (len(distances), 1))
        distances = self.space.report(distances)
        if callable(self.weights):
            return _checked_weights(np.asarray(self.weights(distances.copy()), float), distances.shape)
        return np.where(distances == distances[:, :1], 1, distances[:, :1] / distances)


class Ballots(NamedTuple):
    """The k nearest, and per class every point at exactly the k-th distance, listed or not."""

    distances: Floats
    classes: Integers
    at_edge: Integers

    def posteriors(self, weighting: Weighting = Weighting()) -> Floats:
        return tally(*(frozen(array, array.dtype) for array in (*self, weighting.of(self.distances))))

    def counts_at(self, edges: Floats) -> Integers:
        listed = count_at(
            frozen(self.distances), frozen(self.classes, np.int64), frozen(edges), self.at_edge.shape[1]
        )
        return np.where((edges == self.distances[:, -1])[:, None], self.at_edge, listed)


def distinct_rows(points: NDArray[Any]) -> tuple[Integers, Integers]:
    """The first row of each distinct point, and for every row its point's number."""
    records = np.ascontiguousarray(points + 0.0)  # Adding zero turns -0.0 into 0.0.
    _, firsts, numbers = np.unique(
        records.view(f"V{records[0].nbytes}").ravel(), return_index=True, return_inverse=True
    )
    return firsts, numbers


def listed_ballots(
    found: tuple[Floats, Integers], k: int, numbers: Integers, n_classes: int
) -> tuple[Ballots, Any]:
    """From lists of more than k neighbours, and which of them a tie outruns."""
    distances, rows = found
    classes, edges = numbers.take(rows, mode="clip"), distances[:, k - 1]
    at_edge = count_at(frozen(distances), frozen(classes, np.int64), frozen(edges), n_classes)
    is_open = (distances[:, -1] == edges) & (rows[:, -1] != NO_ROW)
    return Ballots(distances[:, :k], classes[:, :k], at_edge), is_open


class VotingIndex:
    def __init__(self, index: NeighborIndex, numbers: Integers, n_classes: int) -> None:
        self.index, self.numbers, self.n_classes = index, numbers, n_classes

    @cached_property
    def _without_copies(self) -> tuple[NeighborIndex, Any]:
        """Distinct points, and how many rows of each class lie on each."""
        from scipy import sparse

        reference = self.index.reference
        firsts, points = distinct_rows(reference)
        counts = sparse.csr_array(
            (np.ones_like(points), (points, self.numbers)), (len(firsts), self.n_classes)
        )
        return NeighborIndex(frozen(reference[firsts], reference.dtype), self.index.space), counts

    def _count_long_ties(self, queries: NDArray[Any], edges: Floats, width: int, n_threads: int) -> Integers:
        from scipy import sparse

        index, counts = self._without_copies
        at_edge, step = np.empty((len(queries), self.n_classes), np.int64), max(1, _SLICE_VALUES // width)
        for part in (slice(start, start + step) for start in range(0, len(queries), step)):
            chosen = frozen(queries[part], queries.dtype)
            distances, points = index.search(chosen, min(width, len(index.reference)), n_threads=n_threads)
            is_tied = distances == edges[part, None]
            entries = np.ones(is_tied.sum(), np.int64), (np.nonzero(is_tied)[0], points[is_tied])
            at_edge[part] = (sparse.csr_array(entries, (len(chosen), counts.shape[0])) @ counts).toarray()
            if width < len(index.reference) and (goes_on := distances[:, -1] <= edges[part]).any():
                at_edge[part][goes_on] = self._count_long_ties(
                    chosen[goes_on], edges[part][goes_on], 8 * width, n_threads
                )
        return at_edge

    def ballots(
        self,
        queries: NDArray[Any],
        k: int,
        excluded: Integers = NO_ROWS,
        n_threads: int = 1,
        found: tuple[Floats, Integers] | None = None,
    ) -> Ballots:
        """`found` may give the k + 1 nearest, which several sets of labels then share."""
        found = found or self.index.search(queries, k + 1, excluded, n_threads)
        ballots, is_open = listed_ballots(found, k, self.numbers, self.n_classes)
        if is_open.any():
            tied = np.flatnonzero(is_open)
            own = excluded[tied] if excluded.size else excluded
            found = self.index.search(frozen(queries[tied], queries.dtype), 2 * k + 14, own, n_threads)
            longer, is_open = listed_ballots(found, k, self.numbers, self.n_classes)
            ballots.at_edge[tied] = longer.at_edge
            if (tied := tied[is_open]).size:
                edges = ballots.distances[tied, -1]
                ballots.at_edge[tied] = self._count_long_ties(queries[tied], edges, 4 * k + 60, n_threads)
                if excluded.size:
                    counted_itself = tied[(edges == 0) & (excluded[tied] >= 0)]
                    ballots.at_edge[counted_itself, self.numbers[excluded[counted_itself]]] -= 1
        return ballots


@dataclass(frozen=True, eq=False)
class NeighborVotes(Neighbors):
    """Its one column is the labels."""

    classes: NDArray[Any]
    weighting: Weighting = Weighting()
    name = "knn_votes"

    @property
    def outputs(self) -> Sequence[tuple[tuple[int, ...], Any]]:
        return (((len(self.classes),), np.float64),)

    @property
    def values_per_query(self) -> int:
        return 6 * self.k + 2 * len(self.classes)

    def prepare_columns(self, columns: Sequence[NDArray[Any]], first_row: int) -> Arrays:
        return (class_numbers(columns[0], self.classes, first_row),)

    def searcher(self, references: References, n_threads: int) -> Searcher:
        index = NeighborIndex(references.points, self.space)
        voters = VotingIndex(index, references.columns[0], len(self.classes))

        def search(queries: Queries) -> Arrays:
            own = references.places_of(queries.own_rows)
            found = index.search(queries.points, self.k + 1, own, n_threads, queries.bounds)
            return voters.ballots(queries.points, self.k, own, n_threads, found)

        return search

    def blank(self, n_queries: int) -> Arrays:
        distances = np.full((n_queries, self.k), np.inf)
        return (
            distances,
            np.zeros(distances.shape, np.int64),
            np.zeros((n_queries, len(self.classes)), np.int64),
        )

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        distances, classes = merge_with_payload(first, second, self.k)
        return (
            distances,
            classes,
            Ballots(*first).counts_at(distances[:, -1]) + Ballots(*second).counts_at(distances[:, -1]),
        )

    def finalize(self, state: Arrays) -> Arrays:
        return (Ballots(*state).posteriors(self.weighting),)


def vote_losses(shares: Floats, truths: Integers, k: int) -> Floats:
    """As curves count them: a tied vote is split evenly, and one voter is any of the tied nearest."""
    chances = shares if k == 1 else np.isclose(shares, shares.max(axis=1, keepdims=True), rtol=1e-9, atol=0)
    return 1 - chances[np.arange(len(truths)), truths] / chances.sum(axis=1)


def window_posteriors(log_joint: Floats, priors: Floats) -> Floats:
    """Classes lie along the last axis. A query outside every window gets the priors."""
    peaks = log_joint.max(axis=-1, keepdims=True)
    is_covered = peaks > -np.inf
    joint = np.where(is_covered, np.exp(log_joint - np.where(is_covered, peaks, 0)), priors)
    return joint / joint.sum(axis=-1, keepdims=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class WindowVotes(Density):
    frequencies: Floats
    name = "parzen_votes"

    def _sums_to_keep(self, log_sums: Floats) -> Floats:
        """A posterior is right to a share of the whole vote."""
        return log_sums.max(axis=2)

    def finalize(self, state: Arrays) -> Arrays:
        return (window_posteriors(super().finalize(state)[0], self.frequencies),)
