"""The values of all the rows at exactly one distance from a query, however many they are."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...kernels.losses.hashes import point_hashes
from ...kernels.runtime.jit import Floats, Integers, frozen
from ...pairwise.index import NeighborIndex
from .sorted_values import summarised

_SLICE_VALUES = 2**20
_WIDENING = 8


class Tie(NamedTuple):
    """Pairs of a query and a distinct point at that query's distance, in order of query."""

    queries: Integers  # Those whose ties these are.
    places: Integers  # Of each pair's query, among `queries`.
    points: Integers


def _distinct_picks(sizes: Integers, barred: Integers, uniforms: Floats) -> Integers:
    """(query, pick): numbers below the size, without repeats. Picks beyond those that can be made mean nothing."""
    taken = np.where(barred >= 0, barred, sizes)[:, None]
    n_free = sizes - np.where(barred >= 0, 1, 0)
    for turn, uniform in enumerate(uniforms.T):
        pick = (uniform * (n_free - turn)).astype(np.int64)
        free_below = np.sort(taken, axis=1) - np.arange(turn + 1)
        taken = np.column_stack([taken, pick + np.count_nonzero(free_below <= pick[:, None], axis=1)])
    return taken[:, 1:].clip(0, sizes[:, None] - 1)


class TiedValues:
    def __init__(self, index: NeighborIndex, values: Floats) -> None:
        hashes = point_hashes(frozen(index.reference))
        _, firsts, self._points, self._counts = np.unique(
            hashes, return_index=True, return_inverse=True, return_counts=True
        )
        self._index = NeighborIndex(frozen(index.reference[firsts], index.reference.dtype), index.space)
        order = np.lexsort((values, self._points))
        self._known = summarised(values[order], self._counts)
        self._keys = self._points[order] + 1j * values[order]  # They sort by point, and then by value.

    def ties(self, queries: NDArray[np.floating], edges: Floats, width: int, n_threads: int) -> Iterator[Tie]:
        """Each query is in one of them. `width` is a first guess at the distinct points within its edge."""
        waiting, n_points = np.arange(len(queries)), len(self._counts)
        while len(waiting):
            width, longer = min(width, n_points), []
            for chosen in np.array_split(waiting, -(-len(waiting) * width // _SLICE_VALUES)):
                asked = frozen(queries[chosen], queries.dtype)
                distances, points = self._index.search(asked, width, n_threads=n_threads)
                is_whole = (distances[:, -1] > edges[chosen]) | (width == n_points)
                places, ranks = np.nonzero(distances[is_whole] == edges[chosen[is_whole], None])
                if is_whole.any():
                    yield Tie(chosen[is_whole], places, points[is_whole][places, ranks])
                longer.append(chosen[~is_whole])
            waiting, width = np.concatenate(longer), width * _WIDENING

    def _is_own(self, tie: Tie, own_rows: Integers) -> NDArray[np.bool_]:
        """Whether the pair's point holds the row that its query leaves out."""
        return np.where(own_rows >= 0, self._points[own_rows], -1)[tie.places] == tie.points

    def _first_reaching(self, points: Integers, values: Floats) -> Integers:
        """The place of each point's first row with at least that value."""
        return np.searchsorted(self._keys, points + 1j * values)

    def totals(self, tie: Tie, truths: Floats, own_rows: Integers) -> Floats:
        """For each query: the tied rows, and the sums of their residuals, plain, squared and absolute."""
        known, points, counts = self._known, tie.points, self._counts[tie.points]
        residuals = known.means[points] - truths[tie.places]
        start, stop = known.first[points], known.first[points + 1]
        middle = self._first_reaching(points, truths[tie.places])
        above, below = (
            known.running[stop] - known.running[middle],
            known.running[middle] - known.running[start],
        )
        of_pairs = (
            np.where(self._is_own(tie, own_rows), counts - 1, counts),  # Its own residual is zero.
            counts * residuals,
            known.scatters[points] + counts * residuals**2,
            above - below + residuals * ((stop - middle) - (middle - start)),
        )
        return np.column_stack([np.bincount(tie.places, own) for own in of_pairs])

    def drawn(self, tie: Tie, truths: Floats, own_rows: Integers, uniforms: Floats) -> Floats:
        """(query, draw): the values of different tied rows, for as many draws as the tie has rows."""
        counts = self._counts[tie.points]
        # The rows of all the pairs are counted in one line.
        starts = np.cumsum(counts) - counts
        shifts = self._known.first[tie.points] - starts
        origins = starts[np.searchsorted(tie.places, np.arange(len(truths)))]
        sizes = np.diff(origins, append=counts.sum())
        barred, own = np.full(len(truths), -1), self._is_own(tie, own_rows)
        places = tie.places[own]
        barred[places] = self._first_reaching(tie.points[own], truths[places]) - shifts[own] - origins[places]
        picks = origins[:, None] + _distinct_picks(sizes, barred, uniforms)
        return self._known.values[picks + shifts[np.searchsorted(starts, picks, side="right") - 1]]
