"""What a unit keeps of its replicates' scores: their power sums, and their sums by batch.

Replicate r is in batch r mod N_BATCHES under every rule. Batches are independent of each other, so they give
the standard error of a difference between rules, however many replicates each has.
"""

import numpy as np

from ..kernels.runtime.jit import Floats

N_BATCHES = 32
POWER_SUMS = ("blocks", "sum", "sum_of_squares", "sum_of_cubes", "sum_of_fourth_powers")
SUMS = (*POWER_SUMS, *(f"batch_{number}" for number in range(N_BATCHES)))
N_SUMS = len(SUMS)


def sums_of(scores: Floats, first_replicate: int, n_blocks: float) -> Floats:
    squares = scores * scores
    powers = [n_blocks, scores.sum(), squares.sum(), (squares * scores).sum(), (squares * squares).sum()]
    batches = (first_replicate + np.arange(len(scores))) % N_BATCHES
    return np.concatenate([powers, np.bincount(batches, scores, N_BATCHES)])


def batch_deviations(sums: Floats, n_replicates: int) -> Floats:
    """Each batch's part of the error of the mean. NaN if some units come from a store of format 1."""
    sizes = n_replicates // N_BATCHES + (np.arange(N_BATCHES) < n_replicates % N_BATCHES)
    deviations = (sums[len(POWER_SUMS) :] - sizes * sums[1] / n_replicates) / n_replicates
    n_filled = min(n_replicates, N_BATCHES)
    return deviations * np.sqrt(n_filled / (n_filled - 1))
