"""Copies of a row, told from the repeats that coarse data has by nature.

A new case may repeat an old one in coarse data, so those repeats belong in the error. It is never a copy.
"""

import numpy as np
from numpy.typing import NDArray

from ..kernels.losses.table_traits import point_hashes
from ..kernels.runtime.jit import Floats, Integers, frozen
from ..pairwise.index import NeighborIndex
from ..pairwise.metrics import Space

_FEWEST_SETS = 3
_SMALLEST_SHARE = 0.01  # Of some class's rows. Fewer copies move no figure.
_CHANCE_FACTOR = 4  # Copies are this many times the repeats that chance makes.
_AGREEMENT_FACTOR = 3  # They disagree this many times less often than near neighbours do.
_MOST_TRIED = 2000
_MOST_COARSE_LEVELS = 50
_MOST_SHUFFLED = 8
_SMALLEST_HEAP, _HEAP_FACTOR = 20, 10


def _set_numbers(points: Floats) -> Integers:
    return np.unique(point_hashes(points), return_inverse=True)[1]


def _count_sets(numbers: Integers) -> int:
    return int(np.count_nonzero(np.bincount(numbers) > 1))


def _one_step_apart(distinct: Floats, column: int) -> int:
    """On a crowded lattice, pairs that differ by one level of one column are about as common as twins."""
    ranked = distinct.copy()
    ranked[:, column] = np.unique(distinct[:, column], return_inverse=True)[1]
    hashes = point_hashes(ranked)
    ranked[:, column] += 1
    return int(np.isin(point_hashes(ranked), hashes).sum())


def _by_chance(values: Floats, numbers: Integers) -> int:
    """The most sets of equal rows that shuffling makes, of all the columns or of one, or that one step would."""
    rng = np.random.default_rng(0)
    distinct = values[np.unique(numbers, return_index=True)[1]]
    n_levels = 1 + np.count_nonzero(np.diff(np.sort(distinct, axis=0), axis=0), axis=0)
    # A column that tells every distinct row apart would carry its copies through a shuffle.
    has_fine_column = n_levels.max() > max(_MOST_COARSE_LEVELS, 0.9 * len(distinct))
    counts = [0 if has_fine_column else _count_sets(_set_numbers(rng.permuted(values, axis=0)))]
    for column in np.argsort(-n_levels, kind="stable")[:_MOST_SHUFFLED]:
        shuffled = distinct.copy()
        rng.shuffle(shuffled[:, column])
        counts.append(_count_sets(_set_numbers(shuffled)))
        if n_levels[column] <= _MOST_COARSE_LEVELS:
            counts.append(_one_step_apart(distinct, column))
    return max(counts)


def are_copies(points: Floats, values: Floats, classes: Integers) -> bool:
    """On a sample of the rows. `values` has one number for each column, where `points` may have several."""
    numbers = _set_numbers(points)
    n_sets = _count_sets(numbers)
    if n_sets < _FEWEST_SETS or n_sets < _CHANCE_FACTOR * _by_chance(values, numbers):
        return False
    sizes = np.bincount(numbers)
    order, starts = np.argsort(numbers, kind="stable"), np.cumsum(sizes) - sizes
    tried = np.flatnonzero(sizes > 1)[:_MOST_TRIED]
    rows, twins = order[starts[tried]], order[starts[tried] + 1]
    distinct = frozen(points[order[starts]])
    _, found = NeighborIndex(distinct, Space()).search(frozen(distinct[tried]), 1, tried)
    nearest = order[starts[found[:, 0]]]
    twins_disagree, neighbors_disagree = (
        np.mean(classes[rows] != classes[other]) for other in (twins, nearest)
    )
    return bool(twins_disagree * _AGREEMENT_FACTOR <= neighbors_disagree)


def find_repeats(points: Floats, classes: Integers, groups: Integers | None) -> NDArray[np.bool_]:
    """The rows that repeat an earlier one of another group, and would go if they were copies.

    A set with two labels is no copy. Nor is one far larger than the rest, such as all the rows of zeros.
    """
    _, firsts, numbers, sizes = np.unique(
        point_hashes(points), return_index=True, return_inverse=True, return_counts=True
    )
    is_natural = np.bincount(numbers, classes != classes[firsts[numbers]]) > 0
    usual = np.median(np.append(np.sort(sizes[sizes > 1])[:-1], 2))
    is_natural |= sizes > max(_SMALLEST_HEAP, _HEAP_FACTOR * usual)
    owners = np.arange(len(points)) if groups is None else groups
    is_repeat = ~is_natural[numbers] & (owners != owners[firsts[numbers]])
    shares = np.bincount(classes, is_repeat) / np.bincount(classes).clip(1)
    return is_repeat & (shares.max() >= _SMALLEST_SHARE)
