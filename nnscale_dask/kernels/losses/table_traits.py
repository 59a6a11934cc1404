"""What the nearest distinct points say about a table."""

import math

import numpy as np

from ..runtime.jit import Floats, Integers, inline, kernel
from .rank_losses import Entries, is_tied
from .row_signals import N_SIGNAL_SUMS

VOTES = (1, 3, 5, 9, 15, 31)
N_POINTS, LOG_RATIOS, CLOSE_PAIRS, TWINNED_ROWS, TWIN_ERRORS, SINGLE_ERRORS, VOTE_ERRORS = range(7)
SIGNAL_SUMS = VOTE_ERRORS + len(VOTES)
N_TRAITS = SIGNAL_SUMS + N_SIGNAL_SUMS
DIMENSION_RANK = 10
CLOSE_RATIO = 0.3


@inline
def _add_shares(entries: Entries, point: int, weight: float, shares: Floats) -> int:
    """Spread `weight` over the classes of a point's rows, and return their number."""
    n_rows = 0
    for entry in range(entries.first[point], entries.first[point + 1]):
        n_rows += entries.counts[entry]
    for entry in range(entries.first[point], entries.first[point + 1]):
        shares[entries.classes[entry]] += weight * entries.counts[entry] / n_rows
    return n_rows


@kernel
def add_traits(
    entries: Entries, queries: Integers, distances: Floats, points: Integers, traits: Floats
) -> None:
    """Each distinct point counts once and is judged by the others, so copies change only the twin counts."""
    own, votes, width = np.empty(entries.n_classes), np.empty(entries.n_classes), points.shape[1]
    for index, point in enumerate(queries):
        near = distances[index]
        own[:], votes[:] = 0, 0
        n_rows = _add_shares(entries, point, 1.0, own)
        traits[N_POINTS] += 1
        if n_rows > 1:
            traits[TWINNED_ROWS] += n_rows
            for share in own:
                traits[TWIN_ERRORS] += n_rows * share * (1 - share) * n_rows / (n_rows - 1)
        last = min(DIMENSION_RANK, width - 1)
        for rank in range(1, last):
            traits[LOG_RATIOS] += math.log(near[last] / near[rank]) / (last - 1)
        traits[CLOSE_PAIRS] += n_rows > 1 or (width > 2 and near[1] < CLOSE_RATIO * near[2])
        rank, n_nearest, n_wrong = 1, 0, 0
        while n_rows == 1 and rank < width and is_tied(near[rank], near[1]):
            for entry in range(entries.first[points[index, rank]], entries.first[points[index, rank] + 1]):
                n_nearest += entries.counts[entry]
                n_wrong += entries.counts[entry] * (own[entries.classes[entry]] == 0)
            rank += 1
        traits[SINGLE_ERRORS] += n_wrong / max(n_nearest, 1)
        rank = 1
        for column, k in enumerate(VOTES):
            while rank < width and (rank <= k or is_tied(near[rank], near[rank - 1])):
                _add_shares(entries, points[index, rank], 1.0, votes)
                rank += 1
            # One voter is any of the tied nearest; a larger vote takes in all of the last tie.
            floor, right, total = 0.0 if k == 1 else votes.max() - 1e-9, 0.0, 0.0
            for label in range(len(votes)):
                if votes[label] >= floor:
                    right, total = right + own[label] * votes[label], total + votes[label]
            traits[VOTE_ERRORS + column] += 1 - right / total if total else 1
