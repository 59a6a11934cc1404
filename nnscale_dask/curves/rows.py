"""A labelled table in canonical form, which row order and class names do not change."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..kernels.losses.hashes import point_hashes
from ..kernels.runtime.jit import Floats, Integers, frozen
from ..pairwise.checks import as_column, finite_points
from .splits import ByGroup, ByRow, ByTime, Splits
from .target import Target

_MOST_SAMPLED, _FEWEST_SAMPLED, _MOST_SAMPLED_VALUES = 100_000, 4000, 2**22


class LabelledPoints(NamedTuple):
    """Any run of its rows or groups is a random sample, unless they are in order of time."""

    points: Floats
    target: Target
    splits: Splits
    rows: Integers  # Where each row stood in the input.


def sample_size(n_features: int) -> int:
    """The rows of a bounded sample."""
    return min(_MOST_SAMPLED, max(_FEWEST_SAMPLED, _MOST_SAMPLED_VALUES // n_features))


def _number_groups(groups: ArrayLike, n_rows: int) -> Integers:
    import pandas as pd

    numbers, _ = pd.factorize(np.asarray(as_column(groups, "groups", n_rows)))
    if numbers.min() < 0:
        raise ValueError(f"groups has no value in row {numbers.argmin()}. Give that row a group of its own.")
    if not numbers.any():
        raise ValueError(
            "Every row is in one group, so none can be left out. Choose another column of groups."
        )
    return numbers


def _shuffled_groups(hashes: NDArray[np.uint64], target: Target, groups: Integers, seed: int) -> Integers:
    """New numbers for the groups, that ignore their names and order."""
    signatures = np.zeros(groups.max() + 1, np.uint64)
    short_hashes = hashes >> np.uint64(12)  # A float holds 52 bits exactly.
    np.add.at(signatures, groups, point_hashes(np.column_stack([short_hashes, target.values])))
    ranks = np.argsort(np.argsort(signatures))
    return np.random.default_rng(seed).permutation(len(signatures))[ranks][groups]


def labelled_points(
    points: ArrayLike, target: Target, seed: int, groups: ArrayLike | None = None, times: Floats | None = None
) -> LabelledPoints:
    """Shuffled by the seed, with the rows of a group together or all of them in order of time."""
    points = frozen(finite_points(np.asarray(points), "X"))
    hashes, target = point_hashes(points), target.canonical(points)
    keys: Floats | Integers = np.zeros(len(points)) if times is None else times
    if groups is not None:
        keys = _shuffled_groups(hashes, target, _number_groups(groups, len(points)), seed)
    order = np.random.default_rng(seed).permutation(np.lexsort((target.values, hashes, keys)))
    order = order[np.argsort(keys[order], kind="stable")]
    target = target.take(order)
    splits: Splits = ByRow(target.strata)
    if groups is not None:
        splits = ByGroup(np.append(0, np.cumsum(np.bincount(keys))))
    elif times is not None:
        splits = ByTime(times[order])
    return LabelledPoints(frozen(points[order] + 0.0), target, splits, order)
