"""Votes among neighbours, with their labels integrated out."""

from functools import lru_cache
from math import comb
from typing import NamedTuple

import numpy as np

from ..runtime.jit import Floats, Integers, kernel
from ..runtime.simd import fma, load, splat, store

_LANES = 8
_MOST_TALLIES = 6000


class Tallies(NamedTuple):
    """Every count of votes per class, from no voters up to k, in order of the number of voters."""

    earlier: Integers  # (tally, class): the tally before that class's vote, or one past the last.
    first: Integers  # The first tally with 0, 1, ..., k + 1 voters.
    shares: Floats  # (tally of k voters, class): its share of the win.


def can_enumerate(k: int, n_classes: int) -> bool:
    return k == 1 or comb(k + n_classes, k) <= _MOST_TALLIES


def win_shares(counts: Floats | Integers) -> Floats:
    """Each class's share of the win, a tie split evenly; classes lie along the last axis."""
    leads = counts == counts.max(axis=-1, keepdims=True)
    return leads / leads.sum(axis=-1, keepdims=True)


@lru_cache(maxsize=64)
def _tallies(k: int, n_classes: int) -> Tallies:
    votes = np.eye(n_classes, dtype=np.int64)
    levels = [np.zeros((1, n_classes), np.int64)]
    for _ in range(k):
        levels.append(np.unique((levels[-1][:, None] + votes).reshape(-1, n_classes), axis=0))
    counts = np.concatenate(levels)
    number = {tally.tobytes(): index for index, tally in enumerate(counts)}
    earlier = [[number.get(before.tobytes(), len(counts)) for before in tally - votes] for tally in counts]
    return Tallies(np.array(earlier), np.cumsum([0, *map(len, levels)]), win_shares(levels[-1]))


@kernel
def _elect(voters: Floats, tallies: Tallies, wins: Floats) -> None:
    n_queries, k, n_classes = voters.shape
    chances, laws = np.zeros((len(tallies.earlier) + 1, _LANES)), np.zeros((n_classes, _LANES))
    chances[0] = 1
    for start in range(0, n_queries, _LANES):
        count = min(_LANES, n_queries - start)
        for voter in range(k):
            for lane in range(count):
                for label in range(n_classes):
                    laws[label, lane] = voters[start + lane, voter, label]
            for tally in range(tallies.first[voter + 1], tallies.first[voter + 2]):
                chance = splat(0.0, _LANES)
                for label in range(n_classes):
                    before = load(chances, tallies.earlier[tally, label] * _LANES, _LANES)
                    chance = fma(before, load(laws, label * _LANES, _LANES), chance)
                store(chances, tally * _LANES, chance)
        for label in range(n_classes):
            chance = splat(0.0, _LANES)
            for final in range(len(tallies.shares)):
                before = load(chances, (tallies.first[k] + final) * _LANES, _LANES)
                chance = fma(before, tallies.shares[final, label], chance)
            store(laws, label * _LANES, chance)
            for lane in range(count):
                wins[start + lane, label] = laws[label, lane]


def expected_wins(voters: Floats) -> Floats:
    """The chance that each class wins when voters (query, voter, class) draw their labels independently."""
    n_queries, k, n_classes = voters.shape
    if k == 1:
        return voters[:, 0]
    wins = np.empty((n_queries, n_classes))
    _elect(np.array(voters, order="C"), _tallies(k, n_classes), wins)
    return wins


def class_totals(labels: Integers, weights: Floats | None, n_classes: int) -> Floats:
    """Per row of `labels`, the summed weight (by default the count) of each class."""
    slots = labels + n_classes * np.arange(len(labels))[:, None]
    totals = np.bincount(slots.ravel(), None if weights is None else weights.ravel(), len(labels) * n_classes)
    return totals.astype(float).reshape(-1, n_classes)
