"""Sums over rows of what their nearest neighbours say about a larger table.

A row's loss at a rank is the share of another class among the rows tied there.
"""

import math

import numpy as np

from ..runtime.jit import Floats, Integers, inline, kernel, subroutine
from .rank_losses import Entries, is_tied

N_RANKS = 32
# Closeness is the nearest distance over the mean of ranks 5 to 12. The first bin is for exactly zero.
N_BINS = 201
WEIGHT, NEAR_LOSS, FAR_LOSS = range(3)
RANK_SPANS = ((1, 2), (2, 4), (4, 8), (16, 32))
# (k, factor on the row's own dimension, factor alone, offset): of the log ratio of the distances to the k-th
# row of another class and of its own.
MARGINS = (
    (1, 1.0, 0.0, 0.0),
    (2, 1.0, 0.0, 0.0),
    (4, 1.0, 0.0, 0.0),
    (1, 0.4, 0.0, 0.0),
    (1, 0.0, 8.0, 0.0),
    (4, 0.0, 8.0, 0.0),
    (1, 2.0, 0.0, 2.0),
    (1, 2.0, 0.0, -2.0),
    (1, 1.0, 0.0, 3.0),
    (1, 0.0, 20.0, 6.0),
)
N_SIGNAL_SUMS = 3 * N_BINS + len(RANK_SPANS) + len(MARGINS)
_MOST_DIMENSIONS = 40.0
_DUST = 1e-6  # Of the farthest distance, added so that a twin has a logarithm.


@subroutine
def _by_rank(
    entries: Entries, own: int, distances: Floats, points: Integers, near: Floats, losses: Floats
) -> None:
    """A list that runs out repeats its last rank."""
    rank, start, distance, loss = 0, 0, 0.0, 0.0
    while rank < N_RANKS and start < len(points):
        stop, n_tied, n_wrong = start, 0, 0
        while stop < len(points) and (stop == start or is_tied(distances[stop], distances[stop - 1])):
            for entry in range(entries.first[points[stop]], entries.first[points[stop] + 1]):
                n_tied += entries.counts[entry] - (entry == own)
                n_wrong += entries.counts[entry] * (entries.classes[entry] != entries.classes[own])
            stop += 1
        if n_tied:
            distance, loss = distances[start], n_wrong / n_tied
        for _ in range(min(n_tied, N_RANKS - rank)):
            near[rank], losses[rank] = distance, loss
            rank += 1
        start = stop
    for rest in range(rank, N_RANKS):
        near[rest], losses[rest] = distance, loss


@inline
def _mean(values: Floats, span: tuple[int, int]) -> float:
    start, stop = span
    total = 0.0
    for rank in range(start, stop):
        total += values[rank]
    return total / (stop - start)


@inline
def _log_ratio(near: Floats, losses: Floats, k: int) -> float:
    to_other = to_own = near[N_RANKS - 1]
    n_other = 0.0
    for rank in range(N_RANKS):
        n_other += losses[rank]
        if n_other >= k - 0.5:
            to_other = min(to_other, near[rank])
        if rank + 1 - n_other >= k - 0.5:
            to_own = min(to_own, near[rank])
    dust = _DUST * near[N_RANKS - 1]
    if to_other == to_own:  # Within one tie, only the classes' shares tell them apart.
        return 0.5 - losses[0]
    return math.log((to_other + dust) / (to_own + dust))


@kernel
def add_signals(
    entries: Entries,
    queries: Integers,
    distances: Floats,
    points: Integers,
    class_weights: Floats,
    sums: Floats,
) -> None:
    near, losses, ratios = np.empty(N_RANKS), np.empty(N_RANKS), np.zeros(5)
    for index, point in enumerate(queries):
        for own in range(entries.first[point], entries.first[point + 1]):
            _by_rank(entries, own, distances[index], points[index], near, losses)
            weight = entries.counts[own] * class_weights[entries.classes[own]]
            closeness = near[0] / _mean(near, (4, 12)) if near[0] > 0 else 0.0
            place = 3 * (math.ceil(closeness * (N_BINS - 1)) if closeness < 1 else N_BINS - 1)
            sums[place + WEIGHT] += weight
            sums[place + NEAR_LOSS] += weight * losses[0]
            sums[place + FAR_LOSS] += weight * _mean(losses, (4, 16))
            place = 3 * N_BINS
            for start, stop in RANK_SPANS:
                sums[place] += weight * _mean(losses, (start, stop))
                place += 1
            # The distance grows as the rank to the power of one over the dimension.
            growth = _mean(near, (24, 32)) / _mean(near, (4, 8)) if near[7] > 0 else np.inf
            dimension = min(max(math.log(28.5 / 6.5) / math.log(growth), 1.0), _MOST_DIMENSIONS)
            dimension = dimension if growth > 1 else _MOST_DIMENSIONS
            for k in (1, 2, 4):
                ratios[k] = _log_ratio(near, losses, k)
            for k, of_dimension, alone, offset in MARGINS:
                sums[place] += weight / (
                    1 + math.exp((of_dimension * dimension + alone) * ratios[k] + offset)
                )
                place += 1
