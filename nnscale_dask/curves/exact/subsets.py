"""The error averaged over the training subsets of a block of rows, from its neighbour ranks."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ...kernels.losses.group_ranks import (
    RankedGroups,
    add_group_losses,
    nearest_in_groups,
    rank_listed_groups,
)
from ...kernels.losses.rank_losses import N_FOLDS, Entries, Lists, add_rank_losses
from ...kernels.losses.row_signals import add_signals
from ...kernels.losses.sampled_votes import Draws, SampledSums, Voters, add_sampled_losses, new_walk
from ...kernels.losses.table_traits import N_TRAITS, SIGNAL_SUMS, VOTES, add_traits, point_hashes
from ...kernels.runtime.jit import Floats, Integers, frozen
from .ranks import Ranker, Reader

_DROPPED_WEIGHT = 5e-7
_RETRIED_SHARE = 1e-3  # Of drawn subsets. A list that proves too short is searched again.
_CYCLE_VALUES, _MOST_CYCLES = 2**17, 512
_SCANNED_SHARE = 16  # Scanning for each group's nearest row beats a list of this share of the rows.
_RANKED_VALUES = 2**19


def rank_weights(n_others: int, sizes: Integers, k: int, n_ranks: int) -> Floats:
    """(size, rank): the chance that the k-th nearest of a random subset has this rank among all the others."""
    ranks, sizes = np.arange(k, min(n_ranks, n_others) + 1), np.asarray(sizes)[:, None]
    steps = ranks / (ranks - k + 1) * (n_others - ranks - sizes + k).clip(0) / (n_others - ranks).clip(1)
    with np.errstate(divide="ignore"):
        log_first = np.log((sizes - np.arange(k)) / (n_others - np.arange(k))).sum(axis=1, keepdims=True)
        logs = np.cumsum(np.hstack([log_first, np.log(steps[:, :-1])]), axis=1)
    weights = np.zeros((len(sizes), n_ranks))
    weights[:, ranks - 1] = np.exp(logs)
    return weights


def ranks_needed(n_rows: int, smallest_size: int, k: int, chance: float = _DROPPED_WEIGHT) -> int:
    """Drawing with replacement reaches farther than drawing without, so its binomial tail is a bound."""
    if smallest_size >= n_rows - 1:
        return min(k, n_rows - 1)
    failures = special.nbdtrik(1 - chance, k, smallest_size / (n_rows - 1))
    return min(n_rows - 1 - (smallest_size - k), k + math.ceil(failures) + 1)


class Request(NamedTuple):
    """What one rule wants of a block."""

    k: int
    sizes: Integers  # In groups, where there are any.
    n_draws: int  # For each row; zero for exact sums.
    sums: SampledSums


class _RankSums:
    """Exact losses by rank, taken one class at a time and turned into errors by size."""

    def __init__(self, request: Request, n_groups: int) -> None:
        self._request = request
        self._n_groups = n_groups
        self.n_ranks = ranks_needed(n_groups, int(request.sizes[0]), request.k)
        self._chances = rank_weights(n_groups - 1, request.sizes, request.k, self.n_ranks)
        self._totals = np.zeros((2, N_FOLDS + 1, self.n_ranks))
        self.of_class = np.zeros((N_FOLDS + 1, self.n_ranks))

    def end_class(self, label: int) -> None:
        sums = self._request.sums
        self._totals += sums.weights[:, :, label, None] * self.of_class
        sums.by_class[label] += np.einsum("sr,r->s", self._chances, self.of_class[-1])
        self.of_class[:] = 0

    def finish(self) -> None:
        """Without a fold, the sizes are drawn from fewer groups."""
        k, sizes, _, sums = self._request
        kept = self._n_groups - np.bincount(np.arange(self._n_groups) % N_FOLDS, minlength=N_FOLDS + 1)
        for count in np.unique(kept[kept > k]).tolist():
            chances = rank_weights(count - 1, np.minimum(sizes, count - 1), k, self.n_ranks)
            sums.errors[:, kept == count] += np.einsum("sr,mfr->mfs", chances, self._totals[:, kept == count])


def _by_class(classes: Integers) -> list[tuple[int, Integers]]:
    order = np.argsort(classes, kind="stable")
    labels, starts = np.unique(classes[order], return_index=True)
    return list(zip(labels.tolist(), np.split(order, starts[1:]), strict=False))


def _share(count: int, part: int, n_parts: int) -> Integers:
    return np.arange(count * part // n_parts, count * (part + 1) // n_parts)


def _items_on(first: Integers, queries: Integers) -> tuple[Integers, Integers]:
    """The entries or rows on a run of points, and the point of each."""
    if not len(queries):
        return queries, queries
    return np.arange(first[queries[0]], first[queries[-1] + 1]), np.repeat(queries, np.diff(first)[queries])


class Block:
    """Shuffled rows, or shuffled groups of rows, that serve as one another's training data."""

    def __init__(
        self, points: Floats, classes: Integers, power: float, starts: Integers | None = None
    ) -> None:
        """`starts` has each group's first row, then the number of rows."""
        self._points = points
        self._classes = frozen(classes, np.int64)
        self._power = power
        self._starts = starts
        self._n_groups = len(points) if starts is None else len(starts) - 1
        self._groups = np.repeat(np.arange(self._n_groups), 1 if starts is None else np.diff(starts))

    @cached_property
    def _distinct(self) -> tuple[Ranker, Integers]:
        """The distinct points, and each row's number among them."""
        _, firsts, numbers = np.unique(point_hashes(self._points), return_index=True, return_inverse=True)
        return Ranker(frozen(self._points[firsts]), self._power), numbers

    @cached_property
    def _entries(self) -> Entries:
        ranker, numbers = self._distinct
        n_classes = int(self._classes.max()) + 1
        codes = (numbers * n_classes + self._classes) * N_FOLDS + self._groups % N_FOLDS
        codes, counts = np.unique(codes, return_counts=True)
        first = np.searchsorted(codes, np.arange(len(ranker.points) + 1) * n_classes * N_FOLDS)
        return Entries(first, codes // N_FOLDS % n_classes, codes % N_FOLDS, counts, n_classes)

    @cached_property
    def _voters(self) -> Voters:
        ranker, numbers = self._distinct
        order = np.argsort(numbers, kind="stable")
        first = np.searchsorted(numbers[order], np.arange(len(ranker.points) + 1))
        return Voters(first, self._classes[order], self._groups[order])

    @cached_property
    def _cycles(self) -> NDArray[np.int32]:
        """Seeded by the rows' own shuffle."""
        rng = np.random.default_rng(self._distinct[1][:16])
        count = min(max(1, _CYCLE_VALUES // self._n_groups), _MOST_CYCLES)
        return rng.permuted(np.tile(np.arange(self._n_groups, dtype=np.int32), (count, 1)), axis=1)

    @cached_property
    def _all_rows(self) -> Ranker:
        return Ranker(self._points, self._power)

    @cached_property
    def _one_row_a_group(self) -> "Block":
        assert self._starts is not None
        return Block(frozen(self._points[self._starts[:-1]]), self._classes[self._starts[:-1]], self._power)

    def _read_exactly(
        self,
        k: int,
        sums: _RankSums,
        items: Integers,
        lists: Integers,
        distances: Floats,
        points: Integers,
        _: int,
    ) -> NDArray[np.bool_]:
        is_short = np.empty(len(items), bool)
        for label, chosen in _by_class(self._entries.classes[items]):
            own = Lists(items[chosen], lists[chosen], distances, points)
            is_short[chosen] = add_rank_losses(self._entries, own, k, sums.of_class)
            sums.end_class(label)
        return is_short

    def _read_draws(
        self,
        request: Request,
        rows: Integers,
        lists: Integers,
        distances: Floats,
        points: Integers,
        width: int,
    ) -> NDArray[np.bool_]:
        draws = Draws(self._cycles, request.sizes, request.k, request.n_draws)
        depth = min(width, len(self._points))
        walk = new_walk(self._voters, points.shape[1], depth, draws, len(request.sums.by_class))
        is_short = np.empty(len(rows), bool)
        add_sampled_losses(self._voters, rows, lists, distances, points, draws, walk, request.sums, is_short)
        return is_short

    def _read_traits(
        self,
        traits: Floats,
        class_weights: Floats | None,
        queries: Integers,
        lists: Integers,
        distances: Floats,
        points: Integers,
        _: int,
    ) -> NDArray[np.bool_]:
        add_traits(self._entries, queries, distances, points, traits)
        if class_weights is not None:
            add_signals(self._entries, queries, distances, points, class_weights, traits[SIGNAL_SUMS:])
        return np.zeros(len(queries), bool)

    def _rows_for(self, n_groups: int) -> int:
        return math.ceil((n_groups + 1) * len(self._points) / self._n_groups)

    def _add_ranked(
        self, ranked: RankedGroups, queries: Integers, is_whole: NDArray[np.bool_], sums: _RankSums
    ) -> None:
        places = np.flatnonzero(is_whole)
        for label, chosen in _by_class(self._classes[queries[places]]):
            add_group_losses(ranked, places[chosen], self._groups[queries] % N_FOLDS, sums.of_class)
            sums.end_class(label)

    def _scan_groups(self, queries: Integers, sums: _RankSums) -> None:
        assert self._starts is not None
        step = max(64, _RANKED_VALUES // self._n_groups)
        for start in range(0, len(queries), step):
            chosen = queries[start : start + step]
            nearest, wrong = np.empty((2, len(chosen), self._n_groups))
            for rows, keys in self._all_rows.scans(chosen):
                nearest_in_groups(
                    keys, self._power, self._starts, self._classes, chosen[rows], nearest[rows], wrong[rows]
                )
            nearest[np.arange(len(chosen)), self._groups[chosen]] = np.inf
            self._add_ranked(
                _sorted_groups(nearest, wrong, sums.n_ranks, self._power),
                chosen,
                np.ones(len(chosen), bool),
                sums,
            )

    def _rank_groups(self, queries: Integers, width: int, sums: _RankSums) -> None:
        n_rows = len(self._points)
        if self._all_rows.can_scan and _SCANNED_SHARE * width >= n_rows:
            self._scan_groups(queries, sums)
            return
        step = max(16, _RANKED_VALUES // width)
        for start in range(0, len(queries), step):
            chosen = queries[start : start + step]
            distances, rows = self._all_rows.lists(chosen, width)
            counts = np.empty(len(chosen), np.int64)
            ranked = RankedGroups(np.empty(rows.shape), np.empty_like(rows), np.empty(rows.shape), counts)
            rank_listed_groups(distances, rows, self._groups, self._classes, chosen, ranked)
            is_whole = counts >= sums.n_ranks
            self._add_ranked(ranked, chosen, is_whole, sums)
            if not is_whole.all():
                self._rank_groups(chosen[~is_whole], 2 * width, sums)

    def add_losses(
        self,
        part: int,
        n_parts: int,
        requests: Sequence[Request],
        *,
        with_traits: bool = False,
        class_weights: Floats | None = None,
    ) -> Floats:
        """For one part of the rows. Returns its traits, which are those of one row a group.

        Rows without groups also give their signals, if their classes have weights.
        """
        traits = np.zeros(N_TRAITS)
        exact = [
            (request.k, _RankSums(request, self._n_groups)) for request in requests if not request.n_draws
        ]
        if self._starts is not None:
            for _, sums in exact:
                queries = _share(len(self._points), part, n_parts)
                self._rank_groups(queries, self._rows_for(sums.n_ranks), sums)
                sums.finish()
            if with_traits:
                traits = self._one_row_a_group.add_losses(part, n_parts, [], with_traits=True)
            exact, with_traits = [], False
        drawn = [request for request in requests if request.n_draws]
        if not (exact or drawn or with_traits):
            return traits

        ranker, _ = self._distinct
        queries = _share(len(ranker.points), part, n_parts)
        readers: list[tuple[Reader, Integers, Integers]] = []
        widths = [VOTES[-1] * with_traits]
        if with_traits:
            readers.append((partial(self._read_traits, traits, class_weights), queries, queries))
        for k, sums in exact:
            readers.append((partial(self._read_exactly, k, sums), *_items_on(self._entries.first, queries)))
            widths.append(sums.n_ranks)
        for request in drawn:
            readers.append((partial(self._read_draws, request), *_items_on(self._voters.first, queries)))
            widths.append(self._rows_to_draw_from(request))
        ranker.visit(queries, max(widths) * 9 // 8 + 2, readers)
        for _, sums in exact:
            sums.finish()
        return traits

    def _rows_to_draw_from(self, request: Request) -> int:
        """The jackknife needs spare voters, from another group at least."""
        size = int(request.sizes[0])
        n_groups = min(size, math.ceil(request.k * self._n_groups / len(self._points)) + 2)
        return self._rows_for(ranks_needed(self._n_groups, size, n_groups, _RETRIED_SHARE))


def _sorted_groups(nearest: Floats, wrong: Floats, n_ranks: int, power: float) -> RankedGroups:
    """The query's own group is last, and is not counted."""
    groups = nearest.argsort(axis=1)
    distances = np.take_along_axis(nearest, groups[:, : n_ranks + 1], axis=1)
    if np.isclose(distances[:, -1], distances[:, -2], rtol=1e-9, atol=0).any():  # A tie goes on past these.
        distances = np.take_along_axis(nearest, groups, axis=1)
    groups = np.ascontiguousarray(groups[:, : distances.shape[1]])
    counts = np.full(len(groups), min(groups.shape[1], nearest.shape[1] - 1))
    return RankedGroups(
        np.sqrt(distances) if power == 2 else distances,
        groups,
        np.take_along_axis(wrong, groups, axis=1),
        counts,
    )
