"""Losses from the losses of a few folds, or periods, that are tested in turn."""

from collections.abc import Sequence

import numpy as np

from ...kernels.losses.rank_losses import N_FOLDS
from ...kernels.runtime.jit import Floats, Integers
from .loss_sums import Losses, count_by_fold, loss_weights, n_sums, scores_from, sums_in


def scores_by_fold(losses: Floats, tested: Sequence[Integers]) -> Losses:
    """From (fold, class, size), and the classes of each fold's tested rows. The jackknife drops a fold at a time."""
    folds = np.repeat(np.arange(len(tested)), list(map(len, tested)))
    counts = count_by_fold(folds, np.concatenate(tested), losses.shape[1])
    sums = sums_in(np.zeros(n_sums(*losses.shape[1:])), loss_weights(counts))
    sums.by_class[:] = losses.sum(axis=0)
    left_out = np.pad(losses, ((0, N_FOLDS + 1 - len(losses)), (0, 0), (0, 0)))
    sums.errors[:] = np.einsum("mfc,fcs->mfs", sums.weights, sums.by_class - left_out)
    return scores_from(sums, counts[-1], len(tested))


def counting_errors(by_class: Floats, shares: Floats, n_tested: Integers) -> Floats:
    """(plain or balanced, size): the standard errors if each class's tested rows were independent."""
    is_tested = n_tested > 0
    weights = np.array([shares, is_tested / is_tested.sum()])[:, is_tested]
    errors = by_class[is_tested]
    return np.sqrt(weights**2 @ (errors * (1 - errors) / n_tested[is_tested, None]))
