"""A vote's two losses as sums that add up over units, and their jackknife.

The losses are those of `Target.loss_names`. A stratum is a class, or all the rows of a target of numbers.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...kernels.losses.folds import N_FOLDS
from ...kernels.losses.sampled_votes import SampledSums
from ...kernels.runtime.jit import Floats, Integers

N_LOSSES = 2
FIRST_LOSS, SECOND_LOSS = range(N_LOSSES)
Record = NDArray[np.void]  # Of no dimension. Its fields are views of the vector that a unit returns.
Layout = np.dtype[np.void]


class Losses(NamedTuple):
    """The last axis is the size."""

    errors: Floats  # (loss, size)
    standard_errors: Floats
    by_stratum: Floats  # (stratum, size)
    by_fold: Floats  # (loss, fold left out, size); NaN for a fold that does not exist.

    @classmethod
    def blank(cls, n_strata: int, n_sizes: int) -> "Losses":
        shapes = (N_LOSSES,), (N_LOSSES,), (n_strata,), (N_LOSSES, N_FOLDS)
        return cls(*(np.full((*shape, n_sizes), np.nan) for shape in shapes))


def layout_of(**shapes: tuple[int, ...]) -> Layout:
    return np.dtype([(name, np.float64, shape) for name, shape in shapes.items()])


def length_of(layout: Layout) -> int:
    return layout.itemsize // np.dtype(np.float64).itemsize


def record_in(vector: Floats, layout: Layout) -> Record:
    """Of the start of the vector."""
    return np.ndarray((), layout, vector)


def sums_layout(n_strata: int, n_sizes: int) -> Layout:
    """The fields of `SampledSums`. Exact methods leave `as_queries` and `overlap` at zero."""
    return layout_of(
        errors=(N_LOSSES, N_FOLDS + 1, n_sizes),
        as_queries=(N_LOSSES, N_FOLDS, n_sizes),
        overlap=(N_LOSSES, n_sizes),
        by_class=(n_strata, n_sizes),
    )


def sums_in(record: Record, weights: Floats) -> SampledSums:
    return SampledSums(weights, record["errors"], record["as_queries"], record["overlap"], record["by_class"])


def new_sums(weights: Floats, n_sizes: int) -> SampledSums:
    return sums_in(np.zeros((), sums_layout(weights.shape[-1], n_sizes)), weights)


def sums_by_stratum(values: Floats, strata: Integers, n_strata: int) -> Floats:
    """The last axis of the values is the row, and becomes the stratum."""
    sums = [np.bincount(strata, own, n_strata) for own in values.reshape(math.prod(values.shape[:-1]), -1)]
    return np.reshape(sums, (*values.shape[:-1], n_strata))


def count_by_fold(folds: Integers, strata: Integers, n_strata: int) -> Integers:
    """(fold left out or, last, none; stratum): the rows that remain."""
    counts = np.bincount(folds * n_strata + strata, minlength=(N_FOLDS + 1) * n_strata)
    counts = counts.reshape(N_FOLDS + 1, n_strata)
    return counts.sum(axis=0) - counts


def loss_weights(counts: Integers) -> Floats:
    """(loss, fold, stratum). The first loss weighs rows alike, and the second the strata that have rows."""
    n_rows = np.broadcast_to(counts.sum(axis=1, keepdims=True), counts.shape)
    divisors = np.array([n_rows, counts * np.count_nonzero(counts, axis=1, keepdims=True)])
    return np.divide(1, divisors, out=np.zeros(divisors.shape), where=divisors > 0)


def mean_losses(sums: SampledSums, counts: Integers, n_folds: int) -> Losses:
    """`counts` are the strata's rows. With fewer than two folds there is no standard error."""

    def jackknife(replicates: Floats) -> Floats:
        return (n_folds - 1) * replicates[:, :n_folds].var(axis=1)

    variances = np.full(sums.overlap.shape, np.nan)
    if n_folds >= 2:
        variances = np.maximum(jackknife(sums.errors) - sums.overlap, jackknife(sums.as_queries))
    by_stratum = sums.by_class / np.where(counts > 0, counts, np.nan)[:, None]
    by_fold = np.where(np.arange(N_FOLDS)[:, None] < n_folds, sums.errors[:, :N_FOLDS], np.nan)
    return Losses(sums.errors[:, N_FOLDS], np.sqrt(variances), by_stratum, by_fold)
