"""Exact losses by the rank of the k-th voter, and from them the losses at each training size."""

import math
from abc import ABC, abstractmethod
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

from ...kernels.losses.folds import N_FOLDS
from ...kernels.losses.mistakes import new_mistakes
from ...kernels.losses.rank_residuals import MOMENT_ROWS, N_MOMENTS
from ...kernels.losses.sampled_votes import SampledSums
from ...kernels.runtime.jit import Floats, Integers, frozen
from .loss_sums import FIRST_LOSS

_DROPPED_WEIGHT = 5e-7
_KEPT_WEIGHTS = 32  # Every block and part of a level needs the same three sets for each rule.


@lru_cache(_KEPT_WEIGHTS)
def _rank_weights(n_others: int, subset_sizes: tuple[int, ...], k: int, n_ranks: int) -> Floats:
    """(size, rank): the chance that the k-th nearest of a random subset has this rank among all the others."""
    ranks, sizes = np.arange(k, min(n_ranks, n_others) + 1), np.array(subset_sizes)[:, None]
    steps = ranks / (ranks - k + 1) * (n_others - ranks - sizes + k).clip(0) / (n_others - ranks).clip(1)
    with np.errstate(divide="ignore"):
        log_first = np.log((sizes - np.arange(k)) / (n_others - np.arange(k))).sum(axis=1, keepdims=True)
        logs = np.cumsum(np.hstack([log_first, np.log(steps[:, :-1])]), axis=1)
    weights = np.zeros((len(sizes), n_ranks))
    weights[:, ranks - 1] = np.exp(logs)
    return frozen(weights)


def ranks_needed(n_rows: int, smallest_size: int, k: int, chance: float = _DROPPED_WEIGHT) -> int:
    """Drawing with replacement reaches farther than drawing without, so its binomial tail is a bound."""
    if smallest_size >= n_rows - 1:
        return min(k, n_rows - 1)
    failures = special.nbdtrik(1 - chance, k, smallest_size / (n_rows - 1))
    return min(n_rows - 1 - (smallest_size - k), k + math.ceil(failures) + 1)


class Vote(NamedTuple):
    """One rule at some sizes, and where a block adds its losses. A loss whose weights are zero is left alone."""

    k: int
    sizes: Integers  # In groups, where there are any.
    n_draws: int  # For each row; zero for exact sums.
    sums: SampledSums


class RankSums(ABC):
    def __init__(self, vote: Vote, n_groups: int) -> None:
        self.vote = vote
        self._n_groups = n_groups
        self.n_ranks = ranks_needed(n_groups, int(vote.sizes[0]), vote.k)

    @abstractmethod
    def _weighted(self) -> Floats:
        """(loss; fold left out or, last, none; rank of the k-th voter)"""

    def _chances(self, n_groups: int) -> Floats:
        sizes = tuple(np.minimum(self.vote.sizes, n_groups - 1).tolist())
        return _rank_weights(n_groups - 1, sizes, self.vote.k, self.n_ranks)

    def finish(self) -> None:
        """Without a fold, the sizes are drawn from fewer groups."""
        k, _, _, sums = self.vote
        totals = self._weighted()
        kept = self._n_groups - np.bincount(np.arange(self._n_groups) % N_FOLDS, minlength=N_FOLDS + 1)
        for count in np.unique(kept[kept > k]).tolist():
            chances = self._chances(count)
            sums.errors[:, kept == count] += np.einsum("sr,mfr->mfs", chances, totals[:, kept == count])


class MistakeSums(RankSums):
    def __init__(self, vote: Vote, n_groups: int) -> None:
        super().__init__(vote, n_groups)
        self.mistakes = new_mistakes(vote.sums.weights, self._chances(n_groups), vote.sums.by_class)

    def _weighted(self) -> Floats:
        return self.mistakes.totals


def _sums_before(values: Floats) -> Floats:
    return np.pad(np.cumsum(values[:, :-1], axis=1), ((0, 0), (1, 0)))


def _square_of_the_mean(k: int, squares: Floats, products: Floats) -> Floats:
    """By the rank of the k-th voter. The other k - 1 are any of the rows before it."""
    n_before = np.arange(squares.shape[1])
    one_votes = (k - 1) / n_before.clip(1)
    two_vote = one_votes * (k - 2) / (n_before - 1).clip(1)
    with_the_last = squares + 2 * one_votes * products
    among_the_others = one_votes * _sums_before(squares) + 2 * two_vote * _sums_before(products)
    return (with_the_last + among_the_others) / k**2


class ResidualSums(RankSums):
    """The absolute loss of a mean does not split into pairs of voters, so it is given only for k = 1."""

    def __init__(self, vote: Vote, n_groups: int) -> None:
        super().__init__(vote, n_groups)
        self.moments = np.zeros((MOMENT_ROWS, self.n_ranks, N_MOMENTS))

    def _weighted(self) -> Floats:
        moments = self.moments[: N_FOLDS + 1].transpose(2, 0, 1)
        if self.vote.k == 1:
            return self.vote.sums.weights * moments
        losses = np.zeros(moments.shape)
        losses[FIRST_LOSS] = _square_of_the_mean(self.vote.k, *moments)
        return self.vote.sums.weights * losses
