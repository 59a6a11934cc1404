"""A quick model for trials: some rows of a table are predicted by their neighbours, of which any may be barred."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..cores import thread_count
from ..curves.exact.ranks import Ranker
from ..curves.rows import sample_size
from ..curves.scores.base import Estimate, HeldOut, Score
from ..curves.splits import thinned
from ..curves.target import Target
from ..kernels.runtime.jit import Floats, Integers, frozen
from ..kernels.search.all_keys import NO_NEIGHBOR, nearest_outside
from ..pairwise.index import NeighborIndex
from ..pairwise.metrics import Space

Mask = NDArray[np.bool_]
VOTES = (1, 15)  # One neighbour shows twins best, and a larger vote shows a shift in noisy labels.
_LIST_LENGTH = 64  # With half the rows barred at random, that leaves the larger vote its voters.
_MOST_QUERIES, _FEWEST_QUERIES, _MOST_CHANCES = 2000, 500, 2**20


class Neighborhoods:
    """The nearest other rows of some queries. The rows must be shuffled, so that ties fall at random."""

    def __init__(self, points: Floats, queries: Integers, length: int = _LIST_LENGTH) -> None:
        self.points, self.queries, self._length = points, queries, min(length, len(points) - 1)

    @cached_property
    def lists(self) -> tuple[Floats, Integers]:
        """Distances and rows, as (query, rank)."""
        index = NeighborIndex(frozen(self.points), Space(), expected_queries=len(self.queries))
        return index.search(frozen(self.points[self.queries]), self._length, self.queries, thread_count())

    def listed(self, is_barred: Mask, k: int) -> Integers:
        """The first k of each list that are not barred, and then NO_NEIGHBOR."""
        first = np.argsort(is_barred, axis=1, kind="stable")[:, :k]
        return np.take_along_axis(np.where(is_barred, NO_NEIGHBOR, self.lists[1]), first, axis=1)

    @cached_property
    def _sample(self) -> tuple[Ranker, int]:
        """A power of two keeps every tie, and no square overflows."""
        exponent = int(np.frexp(max(self.points.max(), -self.points.min()))[1])
        size = max(sample_size(self.points.shape[1]), int(self.queries.max()) + 1)
        return Ranker(frozen(np.ldexp(self.points[:size], -exponent)), 2.0), size

    def apart(self, groups: Integers, k: int) -> Integers:
        """The k nearest outside each query's group. Where its list runs out, a sample of the rows is scanned."""
        found = self.listed(groups[self.lists[1]] == groups[self.queries, None], k)
        short = np.flatnonzero(found[:, -1] == NO_NEIGHBOR)
        if len(short) and self._length < len(self.points) - 1:
            ranker, size = self._sample
            places, own = frozen(groups[:size]), frozen(groups[self.queries[short]])
            offsets = np.random.default_rng(0).integers(len(places), size=len(short))
            scanned = np.empty((len(short), found.shape[1]), np.int64)
            for rows, keys in ranker.scans(self.queries[short]):
                nearest_outside(keys, places, own[rows], own[rows], offsets[rows], scanned[rows])
            found[short] = scanned
        return found


class Probe(Neighborhoods):
    def __init__(self, points: Floats, target: Target, owners: Integers, score: Score) -> None:
        """`owners` are the groups that are already known. A row without one is its own."""
        most = int(np.clip(_MOST_CHANCES // target.n_strata, _FEWEST_QUERIES, _MOST_QUERIES))
        queries, self.weights = thinned(target.strata, most)
        super().__init__(points, queries)
        self.target, self.owners, self.score = target, owners, score
        self.baseline = score.baseline(target)

    def without(self, is_dropped: Mask) -> "Probe":
        """With the same queries. It keeps all the features rather than none."""
        if is_dropped.all() or not is_dropped.any():
            return self
        return Probe(self.points[:, ~is_dropped], self.target, self.owners, self.score)

    def asking(self, is_asked: Mask) -> "Probe":
        """With only some of the queries."""
        probe = Probe(self.points, self.target, self.owners, self.score)
        probe.queries, probe.weights = self.queries[is_asked], self.weights[is_asked]
        return probe

    def estimate(self, voters: Integers) -> Estimate:
        truth = self.target.take(self.queries)
        predictions = truth.packed(self.target.vote(voters), self.target)
        return self.score.estimate(HeldOut(truth, predictions, self.owners[self.queries] % 2, self.weights))

    def estimates(self, voters: Integers) -> list[Estimate]:
        """For each of VOTES."""
        return [self.estimate(voters[:, :k]) for k in VOTES]

    def barring(self, groups: Integers) -> list[Estimate]:
        return self.estimates(self.apart(groups, VOTES[-1]))
