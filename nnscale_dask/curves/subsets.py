"""The error averaged over all training subsets of a table, from its neighbour ranks."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from ..core.jit import Floats, Integers, frozen
from ..core.rank_losses import Entries, add_rank_losses
from ..core.table_traits import N_TRAITS, VOTES, add_traits, point_hashes
from ..pairwise.index import NeighborIndex
from ..pairwise.metrics import Space

N_GROUPS = 20
WHOLLY_EXACT_ROWS = 2000
_DROPPED_WEIGHT = 5e-7
_SLICE_VALUES = 2**20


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


def ranks_needed(n_rows: int, smallest_size: int, k: int) -> int:
    """Drawing with replacement reaches farther than drawing without, so its binomial tail is a bound."""
    if smallest_size >= n_rows - 1:
        return min(k, n_rows - 1)
    failures = special.nbdtrik(1 - _DROPPED_WEIGHT, k, smallest_size / (n_rows - 1))
    return min(n_rows - 1 - (smallest_size - k), k + math.ceil(failures) + 1)


class Errors(NamedTuple):
    values: Floats
    standard_errors: Floats


def errors_from_losses(sums: Floats, n_rows: int, n_blocks: int, sizes: Integers, k: int) -> Errors:
    """`sums` covers `n_blocks` blocks of `n_rows`. The jackknife drops each group as queries and as neighbours."""
    values = np.einsum("sr,r->s", rank_weights(n_rows - 1, sizes, k, sums.shape[1]), sums[-1]) / (
        n_rows * n_blocks
    )
    kept = n_rows - np.bincount(np.arange(n_rows) % N_GROUPS)
    if kept.min() <= k:
        return Errors(values, np.full(len(sizes), np.nan))
    replicates = np.empty((len(kept), len(sizes)))
    for count in np.unique(kept).tolist():
        weights = rank_weights(count - 1, np.minimum(sizes, count - 1), k, sums.shape[1])
        replicates[kept == count] = np.einsum("sr,gr->gs", weights, sums[: len(kept)][kept == count]) / (
            count * n_blocks
        )
    return Errors(values.clip(0, 1), np.sqrt((len(kept) - 1) * replicates.var(axis=0)))


@dataclass(frozen=True, eq=False)
class Block:
    """Shuffled rows that serve as one another's training data."""

    points: Floats
    classes: Integers
    power: float

    @cached_property
    def _distinct(self) -> tuple[Floats, Entries]:
        _, firsts, numbers = np.unique(point_hashes(self.points), return_index=True, return_inverse=True)
        n_classes = int(self.classes.max()) + 1
        codes = (numbers * n_classes + self.classes) * N_GROUPS + np.arange(len(numbers)) % N_GROUPS
        codes, counts = np.unique(codes, return_counts=True)
        first = np.searchsorted(codes, np.arange(len(firsts) + 1) * n_classes * N_GROUPS)
        return frozen(self.points[firsts]), Entries(
            first, codes // N_GROUPS % n_classes, codes % N_GROUPS, counts, n_classes
        )

    @cached_property
    def _index(self) -> NeighborIndex:
        points = self._distinct[0]
        return NeighborIndex(points, Space(self.power), expected_queries=len(points))

    def losses(self, part: int, n_parts: int, ranks: dict[int, int]) -> tuple[dict[int, Floats], Floats]:
        """For one part of the points: each k's sums over `ranks[k]` ranks, and the traits."""
        points, entries = self._distinct
        sums, traits = {k: np.zeros((N_GROUPS + 1, count)) for k, count in ranks.items()}, np.zeros(N_TRAITS)

        def add(queries: Integers, width: int, ks: list[int], is_first: bool) -> None:
            width = min(width, len(points))
            for start in range(0, len(queries), step := max(1, _SLICE_VALUES // width)):
                chosen = queries[start : start + step]
                found = self._index.search(frozen(points[chosen]), width)
                if is_first:
                    add_traits(entries, chosen, *found, traits)
                for k in ks:
                    if (is_short := add_rank_losses(entries, chosen, *found, k, sums[k])).any():
                        add(chosen[is_short], 2 * width, [k], False)  # A tie runs past the end of the list.

        queries = np.arange(len(points) * part // n_parts, len(points) * (part + 1) // n_parts)
        add(queries, max(*ranks.values(), VOTES[-1]) * 9 // 8 + 2, list(ranks), True)
        return sums, traits
