"""Each point's list of the nearest others, as long as its reader turns out to need."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...kernels.losses.rank_losses import TIE_TOLERANCE
from ...kernels.runtime.jit import Floats, Integers, frozen
from ...kernels.search.all_keys import Packed, fill_keys, fill_lists, other_values, packable, packed
from ...kernels.search.tree import build_tree
from ...kernels.search.tree_search import make_metric
from ...pairwise import costs
from ...pairwise.index import MANY_FEATURES, NeighborIndex
from ...pairwise.metrics import Space

_LIST_VALUES = 2**20
_KEY_VALUES = 2**18  # They stay in the second-level cache.
_FEWEST_SCANNED = 16  # Queries that share one reading of the points.
_FIRST_QUERIES = 64  # They show whether ties make the lists longer.
_WHOLE_SHARE = 4  # Sorting all the points beats a list of a quarter of them.
_REGION_LEAF = 512  # Points. A part has several such leaves.
_ORDINARY = 1e100  # Beyond it, or below its inverse, a square may leave the range of float64.


class Listed(NamedTuple):
    """Some items, such as rows, each with a list of the points nearest to its own."""

    items: Integers
    numbers: Integers  # Of each one's list.
    distances: Floats
    points: Integers
    width: int  # That was asked for.


Reader = Callable[[Listed], NDArray[np.bool_]]  # It says which items' lists were too short.


def share(count: int, part: int, n_parts: int) -> Integers:
    return np.arange(count * part // n_parts, count * (part + 1) // n_parts)


class Ranker:
    def __init__(self, points: Floats, power: float) -> None:
        self.points = points
        self.power = power
        self._metric = make_metric(power, None, points.shape[1])
        self.point_mask = 2 ** len(points).bit_length() - 1

    @cached_property
    def _index(self) -> NeighborIndex:
        return NeighborIndex(self.points, Space(self.power), expected_queries=len(self.points))

    @cached_property
    def _is_bit(self) -> NDArray[np.bool_]:
        return packable(self.points, self.power)

    @cached_property
    def _packed(self) -> Packed:
        return packed(self.points, self._is_bit, self.power)

    @cached_property
    def can_scan(self) -> bool:
        """Whether keys are exact enough to tell ties by."""
        peak = max(self.points.max(), -self.points.min())
        return self.power in (1, 2, np.inf) and 1 / _ORDINARY < peak < _ORDINARY

    @cached_property
    def _in_leaves(self) -> Integers:
        return build_tree(self.points, _REGION_LEAF).points.rows[: len(self.points)]

    def region(self, part: int, n_parts: int) -> Integers:
        """One part of the points, ascending. They lie together, so the neighbours that they share stay in cache."""
        places = share(len(self.points), part, n_parts)
        return places if n_parts == 1 else np.sort(self._in_leaves[places])

    def scans(self, queries: Integers) -> Iterator[tuple[slice, Floats]]:
        """For a few queries at a time, the keys to all points, with padding. Each array is reused."""
        step = max(_FEWEST_SCANNED, _KEY_VALUES // len(self.points))
        keys = np.empty((min(step, len(queries)), len(self._packed.numbers)))
        for start in range(0, len(queries), step):
            chosen = frozen(queries[start : start + step], np.int64)
            fill_keys(self._packed, chosen, other_values(self._packed, chosen), self._metric, keys)
            yield slice(start, start + len(chosen)), keys[: len(chosen)]

    def sorted_scans(self, queries: Integers) -> Iterator[tuple[slice, Integers]]:
        """The same keys, ascending, as integers whose last bits hold their points. That beats argsort threefold."""
        numbers = np.arange(len(self.points))
        for rows, keys in self.scans(queries):
            ranked = keys[:, : len(numbers)].view(np.int64) & ~self.point_mask
            ranked |= numbers
            ranked.sort(axis=1)
            yield rows, ranked

    def is_long(self, width: int) -> bool:
        """Whether to sort all the points. The bits that their numbers take from a key must not matter to a tie."""
        is_fine = self.point_mask * np.finfo(float).eps < TIE_TOLERANCE / 2
        return self.can_scan and is_fine and _WHOLE_SHARE * width >= len(self.points)

    def is_cheaper_packed(self, width: int) -> bool:
        """Than a search. It depends on no processor, since it can change the order of tied points."""
        n_points, n_features = self.points.shape
        if n_features <= MANY_FEATURES or not self._is_bit.any() or not self.can_scan:
            return False
        n_columns = len(self._packed.values) + len(self._packed.words)
        cost = n_points * costs.PAIR.at(n_columns) + costs.filling_a_list(width)
        return cost < costs.least_screened(n_points, n_features, width)

    def _packed_lists(self, queries: Integers, width: int) -> tuple[Floats, Integers]:
        keys, points = np.empty((len(queries), width)), np.empty((len(queries), width), np.int64)
        chosen = frozen(queries, np.int64)
        fill_lists(self._packed, chosen, other_values(self._packed, chosen), self._metric, keys, points)
        return keys, points

    def _whole_lists(self, queries: Integers) -> tuple[Floats, Integers]:
        shape = len(queries), len(self.points)
        keys, points = np.empty(shape), np.empty(shape, np.int64)
        for rows, ranked in self.sorted_scans(queries):
            np.bitwise_and(ranked, self.point_mask, out=points[rows])
            np.bitwise_and(ranked, ~self.point_mask, out=keys[rows].view(np.int64))
        return keys, points

    def lists(self, queries: Integers, width: int) -> tuple[Floats, Integers]:
        """At least `width` long, or whole."""
        width = min(width, len(self.points))
        if self.is_long(width):
            keys, points = self._whole_lists(queries)
        elif self.is_cheaper_packed(width):
            keys, points = self._packed_lists(queries, width)
        else:
            return self._index.search(frozen(self.points[queries]), width)
        return np.sqrt(keys, out=keys) if self.power == 2 else keys, points

    def visit(
        self, queries: Integers, width: int, readers: Sequence[tuple[Reader, Integers, Integers]]
    ) -> None:
        """Each reader comes with its items and their points, ascending. Those points are among the `queries`."""
        start, step, searched = 0, _FIRST_QUERIES, width
        while start < len(queries):
            chosen = queries[start : start + step]
            distances, points = self.lists(chosen, searched)
            ends_in_tie = distances[:, -1] <= distances[:, min(width, points.shape[1]) // 2] * (
                1 + TIE_TOLERANCE
            )
            if ends_in_tie.mean() > 0.5 and points.shape[1] < len(self.points):
                searched *= _WHOLE_SHARE
                continue
            for read, items, own_points in readers:
                here = slice(*np.searchsorted(own_points, [chosen[0], chosen[-1] + 1]))
                lists = np.searchsorted(chosen, own_points[here])
                is_short = read(Listed(items[here], lists, distances, points, width))
                if is_short.any():
                    again = own_points[here][is_short]
                    self.visit(np.unique(again), 2 * width, [(read, items[here][is_short], again)])
            start += len(chosen)
            step = max(_FEWEST_SCANNED, _LIST_VALUES // points.shape[1])
