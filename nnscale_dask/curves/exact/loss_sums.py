"""Plain, balanced and per-class errors as sums that add up over units, and their jackknife."""

from typing import NamedTuple

import numpy as np

from ...kernels.losses.rank_losses import N_FOLDS
from ...kernels.losses.sampled_votes import SampledSums
from ...kernels.runtime.jit import Floats, Integers

PLAIN, BALANCED = range(2)


class Losses(NamedTuple):
    """The last axis is the size."""

    errors: Floats  # (plain or balanced, size)
    standard_errors: Floats
    by_class: Floats  # (class, size)
    by_fold: Floats  # (plain or balanced, fold left out, size); NaN for a fold that does not exist.

    @classmethod
    def blank(cls, n_classes: int, n_sizes: int) -> "Losses":
        return cls(
            *(np.full((*shape, n_sizes), np.nan) for shape in ((2,), (2,), (n_classes,), (2, N_FOLDS)))
        )


def count_by_fold(folds: Integers, classes: Integers, n_classes: int) -> Integers:
    """(fold left out or, last, none; class): the rows that remain."""
    counts = np.bincount(folds * n_classes + classes, minlength=(N_FOLDS + 1) * n_classes)
    counts = counts.reshape(N_FOLDS + 1, n_classes)
    return counts.sum(axis=0) - counts


def loss_weights(counts: Integers) -> Floats:
    """(plain or balanced, fold, class). A class without rows has no part in the balanced error."""
    plain = np.broadcast_to(counts.sum(axis=1, keepdims=True), counts.shape)
    divisors = np.array([plain, counts * np.count_nonzero(counts, axis=1, keepdims=True)])
    return np.divide(1, divisors, out=np.zeros(divisors.shape), where=divisors > 0)


def n_sums(n_classes: int, n_sizes: int) -> int:
    return (2 * (N_FOLDS + 1) + 2 * N_FOLDS + 2 + n_classes) * n_sizes


def sums_in(vector: Floats, weights: Floats) -> SampledSums:
    """Views of a vector of `n_sums`. Exact methods leave `as_queries` and `overlap` at zero."""
    n_sizes = len(vector) // n_sums(weights.shape[-1], 1)
    edges = np.cumsum([2 * (N_FOLDS + 1), 2 * N_FOLDS, 2])
    errors, as_queries, overlap, by_class = np.split(vector.reshape(-1, n_sizes), edges)
    return SampledSums(
        weights, errors.reshape(2, -1, n_sizes), as_queries.reshape(2, -1, n_sizes), overlap, by_class
    )


def scores_from(sums: SampledSums, class_counts: Integers, n_folds: int) -> Losses:
    """With fewer than two folds there is no standard error."""

    def jackknife(replicates: Floats) -> Floats:
        return (n_folds - 1) * replicates[:, :n_folds].var(axis=1)

    variances = np.full(sums.overlap.shape, np.nan)
    if n_folds >= 2:
        variances = np.maximum(jackknife(sums.errors) - sums.overlap, jackknife(sums.as_queries))
    by_class = sums.by_class / np.where(class_counts > 0, class_counts, np.nan)[:, None]
    by_fold = np.where(np.arange(N_FOLDS)[:, None] < n_folds, sums.errors[:, :N_FOLDS], np.nan)
    return Losses(sums.errors[:, N_FOLDS].clip(0, 1), np.sqrt(variances), by_class.clip(0, 1), by_fold)
