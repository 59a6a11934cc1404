"""A bounded sample of a table on which checks try 1-NN, with some neighbours barred."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..cores import thread_count
from ..curves.exact.ranks import Ranker
from ..kernels.losses.table_traits import VOTES
from ..kernels.runtime.jit import Floats, Integers, frozen
from ..kernels.runtime.threads import in_parts
from ..kernels.search.all_keys import NO_NEIGHBOR, nearest_outside

_MOST_ROWS, _FEWEST_ROWS, _MOST_VALUES = 100_000, 4000, 2**22
_MOST_QUERIES = 3000
_SECONDS_PER_VALUE = 1e-10  # Of a query against one feature of one row.


def sample_size(n_features: int) -> int:
    return min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_VALUES // n_features))


class Estimate(NamedTuple):
    value: float
    standard_error: float


def choose_queries(classes: Integers, most: int, *, is_balanced: bool) -> Integers:
    """The first of shuffled rows. For a balanced score, each class has an equal quota."""
    if not is_balanced or len(classes) <= most:
        return np.arange(min(len(classes), most))
    quota = max(1, most // len(np.unique(classes)))
    order = np.argsort(classes, kind="stable")
    places = np.arange(len(classes)) - np.searchsorted(classes[order], classes[order])
    return np.sort(order[places < quota])


def estimate(losses: Floats, classes: Integers, groups: Integers | None, *, is_balanced: bool) -> Estimate:
    """The mean, or the mean of the classes' means. Losses within a group may be alike."""
    strata = classes * is_balanced
    counts = np.bincount(strata)
    weights = 1 / counts[strata] / np.count_nonzero(counts)
    surprises = weights * (losses - (np.bincount(strata, losses) / counts.clip(1))[strata])
    surprises = surprises if groups is None else np.bincount(groups, surprises)
    return Estimate(float(np.sum(weights * losses)), float(np.sqrt(np.sum(surprises**2))))


class Probe:
    def __init__(
        self, points: Floats, classes: Integers, groups: Integers | None, *, is_balanced: bool
    ) -> None:
        """The rows must be shuffled. A query never sees its own group."""
        self.points = points
        self.classes = classes
        self.groups = groups
        self.is_balanced = is_balanced
        self.queries = choose_queries(classes, _MOST_QUERIES, is_balanced=is_balanced)
        # A power of two keeps every tie, and no square overflows.
        exponent = int(np.frexp(max(points.max(), -points.min()))[1])
        self._ranker = Ranker(frozen(np.ldexp(points, -exponent)), 2.0)

    def without(self, is_dropped: NDArray[np.bool_]) -> "Probe":
        return Probe(self.points[:, ~is_dropped], self.classes, self.groups, is_balanced=self.is_balanced)

    def on_later_rows(self, positions: Integers, edges: Integers) -> "Probe":
        """A probe whose queries lie in the periods that start at `edges`, and see only the rows before their own."""
        later = Probe(self.points, self.classes, self.groups, is_balanced=self.is_balanced)
        rows = np.flatnonzero(positions >= edges[0])
        later.queries = rows[choose_queries(self.classes[rows], _MOST_QUERIES, is_balanced=self.is_balanced)]
        starts = edges[np.searchsorted(edges, positions[later.queries], side="right") - 1]
        later.neighbors = self.nearest(
            later.queries,
            positions.astype(float),
            starts.astype(float),
            np.full(len(starts), np.inf),
            VOTES[-1],
        )
        return later

    def nearest(self, queries: Integers, places: Floats, lows: Floats, highs: Floats, k: int = 1) -> Integers:
        """Among the rows whose place lies outside each query's [low, high]."""
        found = np.empty((len(queries), k), np.int64)
        offsets = np.random.default_rng(0).integers(len(places), size=len(queries))
        places, lows, highs = map(frozen, (places, lows, highs))

        def search(start: int, stop: int) -> None:
            for rows, keys in self._ranker.scans(queries[start:stop]):
                own = slice(start + rows.start, start + rows.stop)
                nearest_outside(keys, places, lows[own], highs[own], offsets[own], found[own])

        in_parts(search, len(queries), thread_count(), _SECONDS_PER_VALUE * len(queries) * self.points.size)
        return found

    def nearest_apart(
        self, places: Floats | Integers | NDArray[np.bool_], reach: float = 0, k: int = 1
    ) -> Integers:
        places = places.astype(np.float64)
        own = places[self.queries]
        return self.nearest(self.queries, places, own - reach, own + reach, k)

    @cached_property
    def neighbors(self) -> Integers:
        """(query, rank), enough for the largest vote."""
        return self.nearest_apart(
            np.arange(len(self.classes)) if self.groups is None else self.groups, k=VOTES[-1]
        )

    def losses(self, found: Integers, queries: Integers | None = None) -> Floats:
        """Of a vote among the found rows. A tied vote is split evenly."""
        return self.vote_losses(np.where(found == NO_NEIGHBOR, -1, self.classes[found]), queries)

    def vote_losses(self, labels: Integers, queries: Integers | None = None) -> Floats:
        """A label of -1 has no vote."""
        truths = self.classes[self.queries if queries is None else queries]
        votes = (labels[:, :, None] == labels[:, None, :]).sum(axis=2) * (labels >= 0)
        is_top = votes == votes.max(axis=1, keepdims=True)
        return 1 - (is_top & (labels == truths[:, None])).sum(axis=1) / is_top.sum(axis=1)

    def estimate(self, losses: Floats, queries: Integers | None = None) -> Estimate:
        queries = self.queries if queries is None else queries
        groups = None if self.groups is None else self.groups[queries]
        return estimate(losses, self.classes[queries], groups, is_balanced=self.is_balanced)

    @cached_property
    def error(self) -> Estimate:
        return self.estimate(self.losses(self.neighbors[:, :1]))
