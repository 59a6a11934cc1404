"""The losses averaged over the training subsets of a block of rows, from its neighbour ranks."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, partial
from typing import ClassVar, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from ...kernels.losses.folds import N_FOLDS
from ...kernels.losses.group_ranks import (
    RankedGroups,
    add_group_losses,
    nearest_in_groups,
    rank_listed_groups,
)
from ...kernels.losses.hashes import point_hashes
from ...kernels.losses.rank_losses import Entries, Lists, add_nearest_losses, add_vote_losses
from ...kernels.losses.rank_residuals import EntryValues, add_group_moments, add_rank_moments
from ...kernels.losses.row_signals import add_signals
from ...kernels.losses.sampled_votes import Draws, Voters, add_sampled_losses, new_walk
from ...kernels.losses.table_traits import N_TRAITS, SIGNAL_SUMS, VOTES, add_traits
from ...kernels.runtime.jit import Floats, Integers, frozen
from .rank_sums import MistakeSums, RankSums, ResidualSums, Vote, ranks_needed
from .ranks import Listed, Ranker, Reader, share
from .sorted_values import summarised

_RETRIED_SHARE = 1e-3  # Of drawn subsets. A list that proves too short is searched again.
_CYCLE_VALUES, _MOST_CYCLES = 2**17, 512
_SCANNED_SHARE = 16  # Scanning for each group's nearest row beats a list of this share of the rows.
_RANKED_VALUES = 2**19
Sums = TypeVar("Sums", bound=RankSums)


def _items_on(first: Integers, queries: Integers) -> tuple[Integers, Integers]:
    """The entries or rows on some points, and the point of each."""
    counts = first[queries + 1] - first[queries]
    skipped = first[queries] - (np.cumsum(counts) - counts)
    return np.arange(counts.sum()) + np.repeat(skipped, counts), np.repeat(queries, counts)


class Block(ABC, Generic[Sums]):
    """Shuffled rows, or shuffled groups of rows, that serve as one another's training data."""

    _sums_type: type[Sums]
    _n_row_losses: ClassVar[int]  # That a voting row can cause.

    def __init__(self, points: Floats, truths: Floats, power: float, starts: Integers | None = None) -> None:
        """`truths` are class numbers or values. `starts` has each group's first row, then the number of rows."""
        self._points = points
        self._truths = frozen(truths)
        self._power = power
        self._starts = starts
        self._n_groups = len(points) if starts is None else len(starts) - 1
        self._groups = np.repeat(np.arange(self._n_groups), 1 if starts is None else np.diff(starts))

    @property
    @abstractmethod
    def _strata(self) -> Integers: ...

    @abstractmethod
    def _averaged(self, rows: Integers) -> Floats:
        """The values of these rows, if a vote takes their mean; otherwise none."""

    @abstractmethod
    def _exact_reader(self, sums: Sums, queries: Integers) -> tuple[Reader, Integers, Integers]: ...

    @abstractmethod
    def _add_ranked(self, ranked: RankedGroups, queries: Integers, places: Integers, sums: Sums) -> None:
        """For the queries at these places."""

    @abstractmethod
    def _add_signals(self, listed: Listed, weights: Floats, signals: Floats) -> None: ...

    @cached_property
    def _distinct(self) -> tuple[Ranker, Integers]:
        """The distinct points, and each row's number among them."""
        _, firsts, numbers = np.unique(point_hashes(self._points), return_index=True, return_inverse=True)
        return Ranker(frozen(self._points[firsts]), self._power), numbers

    @cached_property
    def _entries(self) -> Entries:
        ranker, numbers = self._distinct
        n_strata = int(self._strata.max()) + 1
        codes = (numbers * n_strata + self._strata) * N_FOLDS + self._groups % N_FOLDS
        codes, counts = np.unique(codes, return_counts=True)
        first = np.searchsorted(codes, np.arange(len(ranker.points) + 1) * n_strata * N_FOLDS)
        return Entries(first, codes // N_FOLDS % n_strata, codes % N_FOLDS, counts, n_strata)

    @cached_property
    def _voters(self) -> Voters:
        ranker, numbers = self._distinct
        order = np.argsort(numbers, kind="stable")
        first = np.searchsorted(numbers[order], np.arange(len(ranker.points) + 1))
        return Voters(first, self._strata[order], self._groups[order], self._averaged(order))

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
    def _one_row_a_group(self) -> Self:
        assert self._starts is not None
        firsts = self._starts[:-1]
        return type(self)(frozen(self._points[firsts]), self._truths[firsts], self._power)

    def _read_draws(self, vote: Vote, listed: Listed) -> NDArray[np.bool_]:
        rows, lists, distances, points, width = listed
        draws = Draws(self._cycles, vote.sizes, vote.k, vote.n_draws)
        depth = min(width, len(self._points))
        walk = new_walk(self._voters, points.shape[1], depth, draws, len(vote.sums.by_class))
        is_short = np.empty(len(rows), bool)
        add_sampled_losses(self._voters, rows, lists, distances, points, draws, walk, vote.sums, is_short)
        return is_short

    def _read_traits(self, traits: Floats, weights: Floats | None, listed: Listed) -> NDArray[np.bool_]:
        add_traits(self._entries, listed.items, listed.distances, listed.points, traits)
        if weights is not None:
            self._add_signals(listed, weights, traits[SIGNAL_SUMS:])
        return np.zeros(len(listed.items), bool)

    def _rows_for(self, n_groups: int) -> int:
        return math.ceil((n_groups + 1) * len(self._points) / self._n_groups)

    def _scan_groups(self, queries: Integers, sums: Sums) -> None:
        assert self._starts is not None
        step = max(64, _RANKED_VALUES // self._n_groups)
        for start in range(0, len(queries), step):
            chosen = queries[start : start + step]
            nearest = np.empty((len(chosen), self._n_groups))
            losses = np.zeros((self._n_row_losses, *nearest.shape))
            for rows, keys in self._all_rows.scans(chosen):
                nearest_in_groups(
                    keys, self._power, self._starts, self._truths, chosen, rows.start, nearest, losses
                )
            nearest[np.arange(len(chosen)), self._groups[chosen]] = np.inf
            ranked = _sorted_groups(nearest, losses, sums.n_ranks, self._power)
            self._add_ranked(ranked, chosen, np.arange(len(chosen)), sums)

    def _rank_groups(self, queries: Integers, width: int, sums: Sums) -> None:
        n_rows = len(self._points)
        if self._all_rows.can_scan and _SCANNED_SHARE * width >= n_rows:
            self._scan_groups(queries, sums)
            return
        step = max(16, _RANKED_VALUES // width)
        for start in range(0, len(queries), step):
            chosen = queries[start : start + step]
            distances, rows = self._all_rows.lists(chosen, width)
            losses, counts = np.zeros((self._n_row_losses, *rows.shape)), np.empty(len(chosen), np.int64)
            ranked = RankedGroups(np.empty(rows.shape), np.empty_like(rows), losses, counts)
            rank_listed_groups(distances, rows, self._groups, self._truths, chosen, ranked)
            is_whole = counts >= sums.n_ranks
            self._add_ranked(ranked, chosen, np.flatnonzero(is_whole), sums)
            if not is_whole.all():
                self._rank_groups(chosen[~is_whole], 2 * width, sums)

    def add_losses(
        self,
        part: int,
        n_parts: int,
        votes: Sequence[Vote],
        *,
        with_traits: bool = False,
        stratum_weights: Floats | None = None,
    ) -> Floats:
        """For one part of the rows. Returns its traits, which are those of one row a group.

        Rows of classes without groups also give their signals, if the strata have weights.
        """
        traits = np.zeros(N_TRAITS)
        exact = [self._sums_type(vote, self._n_groups) for vote in votes if not vote.n_draws]
        if self._starts is not None:
            for sums in exact:
                queries = share(len(self._points), part, n_parts)
                self._rank_groups(queries, self._rows_for(sums.n_ranks), sums)
                sums.finish()
            if with_traits:
                traits = self._one_row_a_group.add_losses(part, n_parts, [], with_traits=True)
            exact, with_traits = [], False
        ranker, _ = self._distinct
        queries = ranker.region(part, n_parts)
        readers: list[tuple[Reader, Integers, Integers]] = []
        widths = []
        if with_traits:
            readers.append((partial(self._read_traits, traits, stratum_weights), queries, queries))
            widths.append(VOTES[-1])
        for sums in exact:
            readers.append(self._exact_reader(sums, queries))
            widths.append(sums.n_ranks)
        for vote in votes:
            if vote.n_draws:
                readers.append((partial(self._read_draws, vote), *_items_on(self._voters.first, queries)))
                widths.append(self._rows_to_draw_from(vote))
        if readers:
            ranker.visit(queries, max(widths) * 9 // 8 + 2, readers)
        for sums in exact:
            sums.finish()
        return traits

    def _rows_to_draw_from(self, vote: Vote) -> int:
        """The jackknife needs spare voters, from another group at least."""
        size = int(vote.sizes[0])
        n_groups = min(size, math.ceil(vote.k * self._n_groups / len(self._points)) + 2)
        return self._rows_for(ranks_needed(self._n_groups, size, n_groups, _RETRIED_SHARE))


class ClassBlock(Block[MistakeSums]):
    _sums_type = MistakeSums
    _n_row_losses = 1

    @cached_property
    def _strata(self) -> Integers:
        return self._truths.astype(np.int64)

    def _averaged(self, rows: Integers) -> Floats:
        return np.zeros(0)

    def _read_exactly(self, sums: MistakeSums, listed: Listed) -> NDArray[np.bool_]:
        order = np.argsort(self._entries.classes[listed.items], kind="stable")
        lists = Lists(listed.items[order], listed.numbers[order], listed.distances, listed.points)
        is_short = np.empty(len(order), bool)
        if sums.vote.k == 1:
            add_nearest_losses(self._entries, lists, sums.mistakes, is_short)
        else:
            add_vote_losses(self._entries, lists, sums.vote.k, sums.mistakes, is_short)
        is_short[order] = is_short.copy()
        return is_short

    def _exact_reader(self, sums: MistakeSums, queries: Integers) -> tuple[Reader, Integers, Integers]:
        return partial(self._read_exactly, sums), *_items_on(self._entries.first, queries)

    def _add_ranked(
        self, ranked: RankedGroups, queries: Integers, places: Integers, sums: MistakeSums
    ) -> None:
        classes = self._strata[queries]
        chosen = places[np.argsort(classes[places], kind="stable")]
        add_group_losses(ranked, chosen, self._groups[queries] % N_FOLDS, classes, sums.mistakes)

    def _add_signals(self, listed: Listed, weights: Floats, signals: Floats) -> None:
        add_signals(self._entries, listed.items, listed.distances, listed.points, weights, signals)


class NumberBlock(Block[ResidualSums]):
    _sums_type = ResidualSums
    _n_row_losses = 2

    @cached_property
    def _strata(self) -> Integers:
        return np.zeros(len(self._truths), np.int64)

    def _averaged(self, rows: Integers) -> Floats:
        return self._truths[rows]

    @cached_property
    def _entry_values(self) -> EntryValues:
        order = np.lexsort((self._truths, self._groups % N_FOLDS, self._distinct[1]))
        return summarised(self._truths[order], self._entries.counts)

    def _read_exactly(self, sums: ResidualSums, listed: Listed) -> NDArray[np.bool_]:
        known, rows = self._entry_values, listed.items
        entries = np.searchsorted(known.first, rows, side="right") - 1
        lists = Lists(entries, listed.numbers, listed.distances, listed.points)
        is_short = np.empty(len(rows), bool)
        add_rank_moments(self._entries, known, rows, lists, sums.vote.k > 1, sums.moments, is_short)
        return is_short

    def _exact_reader(self, sums: ResidualSums, queries: Integers) -> tuple[Reader, Integers, Integers]:
        first_rows = self._entry_values.first[self._entries.first]
        return partial(self._read_exactly, sums), *_items_on(first_rows, queries)

    def _add_ranked(
        self, ranked: RankedGroups, queries: Integers, places: Integers, sums: ResidualSums
    ) -> None:
        add_group_moments(ranked, places, self._groups[queries] % N_FOLDS, sums.moments)

    def _add_signals(self, listed: Listed, weights: Floats, signals: Floats) -> None:
        """Signals are shares of other classes, so numbers have none."""


def _sorted_groups(nearest: Floats, losses: Floats, n_ranks: int, power: float) -> RankedGroups:
    """The query's own group is last, and is not counted."""
    groups = nearest.argsort(axis=1)
    distances = np.take_along_axis(nearest, groups[:, : n_ranks + 1], axis=1)
    if np.isclose(distances[:, -1], distances[:, -2], rtol=1e-9, atol=0).any():  # A tie goes on past these.
        distances = np.take_along_axis(nearest, groups, axis=1)
    groups = np.ascontiguousarray(groups[:, : distances.shape[1]])
    cells = groups + nearest.shape[1] * np.arange(len(groups))[:, None]
    counts = np.full(len(groups), min(groups.shape[1], nearest.shape[1] - 1))
    return RankedGroups(
        np.sqrt(distances) if power == 2 else distances,
        groups,
        losses.reshape(len(losses), -1).take(cells, axis=1),
        counts,
    )
