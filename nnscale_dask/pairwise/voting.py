"""Class posteriors by a vote of neighbours or of windows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..kernels.losses.ballots import count_at, tally
from ..kernels.losses.vote_weights import samworth_weights
from ..kernels.runtime.jit import Floats, Integers, frozen
from ..kernels.search.topk import NO_ROWS
from .arrays import Array, Arrays, Layout, Points
from .checks import class_numbers
from .index import NeighborIndex
from .metrics import Space
from .neighbors import Neighbors, Reader, merge_with_payload
from .parzen import Density
from .reduction import References
from .ties import Lists, TiedRows

if TYPE_CHECKING:
    from scipy import sparse

Weights = str | Callable[[Floats], Floats] | None


def _checked_weights(weights: Floats, shape: tuple[int, ...]) -> Floats:
    """Infinite weights, as of points on the query, take the whole vote."""
    if weights.shape != shape or not (weights >= 0).all():
        raise ValueError("The weights function must return a number of 0 or more for each distance.")
    peaks = weights.max(axis=1, keepdims=True)
    if not peaks.all():
        raise ValueError(
            "The weights function gives zero weights to all the neighbours of a query, so they predict nothing. "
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


def listed_ballots(found: Lists, k: int, numbers: Integers, n_classes: int) -> Ballots:
    """From lists of more than k neighbours. Only the tied rows that they hold are counted."""
    distances, rows = found
    classes, edges = numbers.take(rows, mode="clip"), distances[:, k - 1]
    at_edge = count_at(frozen(distances), frozen(classes, np.int64), frozen(edges), n_classes)
    return Ballots(distances[:, :k], classes[:, :k], at_edge)


class VotingIndex(TiedRows[np.int64]):
    def __init__(self, index: NeighborIndex, numbers: Integers, n_classes: int) -> None:
        self.index, self.numbers, self.n_classes = index, numbers, n_classes

    def _listed_totals(self, found: Lists, edges: Floats) -> Integers:
        classes = self.numbers.take(found[1], mode="clip")
        return count_at(frozen(found[0]), frozen(classes, np.int64), frozen(edges), self.n_classes)

    def _point_totals(self, points: Integers, n_points: int) -> "sparse.csr_array":
        from scipy import sparse

        return sparse.csr_array((np.ones_like(points), (points, self.numbers)), (n_points, self.n_classes))

    def ballots(
        self,
        queries: Points,
        k: int,
        excluded: Integers = NO_ROWS,
        n_threads: int = 1,
        found: Lists | None = None,
    ) -> Ballots:
        """`found` may give the k + 1 nearest, which several sets of labels then share."""
        found = found or self.index.search(queries, k + 1, excluded, n_threads)
        ballots = listed_ballots(found, k, self.numbers, self.n_classes)
        self._complete_ties(ballots.at_edge, found, queries, k, excluded, n_threads)
        return ballots


@dataclass(frozen=True, eq=False)
class NeighborVotes(Neighbors):
    """Its one column is the labels."""

    classes: Array
    weighting: Weighting = Weighting()
    name = "knn_votes"

    @property
    def outputs(self) -> Sequence[Layout]:
        return (((len(self.classes),), np.float64),)

    @property
    def values_per_query(self) -> int:
        return 6 * self.k + 2 * len(self.classes)

    def prepare_columns(self, columns: Sequence[Array], first_row: int) -> Arrays:
        return (class_numbers(columns[0], self.classes, first_row),)

    @property
    def list_length(self) -> int:
        """One more shows whether the last is tied."""
        return self.k + 1

    def reader(self, references: References, index: NeighborIndex, n_threads: int) -> Reader:
        voters = VotingIndex(index, references.columns[0], len(self.classes))
        return lambda queries, own, found: voters.ballots(queries, self.k, own, n_threads, found)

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
