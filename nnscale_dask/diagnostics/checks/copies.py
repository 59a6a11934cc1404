"""Exact copies of a row, told from the repeats that coarse data has by nature.

A new case may repeat an old one in coarse data, so those repeats belong in the score. It is never a copy.
"""

from collections.abc import Iterator

import numpy as np

from ...curves.rows import sample_size
from ...curves.target import Target
from ...findings.checks import Copies
from ...kernels.losses.hashes import point_hashes
from ...kernels.runtime.jit import Floats, Integers
from ..contrast import Candidate
from ..probe import Mask, Neighborhoods, Probe
from ..view import View

_SMALLEST_SHARE = 0.01  # Of some class's rows. Fewer copies move no figure.
_FEWEST_SETS = 3
_BEYOND_CHANCE = 4  # Copies are this many times the repeats that chance makes.
_MORE_AGREEMENT = 3  # They disagree this many times less often than near neighbours do.
_HEAP = 10  # A set this many times the size of any other is no copying, but a value such as all zeros.
_MOST_COARSE_LEVELS, _MOST_SHUFFLED, _MOST_TRIED = 50, 8, 2000


def set_numbers(points: Floats) -> Integers:
    return np.unique(point_hashes(points), return_inverse=True)[1]


def _count_sets(points: Floats) -> int:
    return int(np.count_nonzero(np.bincount(set_numbers(points)) > 1))


def _by_chance(values: Floats, distinct: Floats) -> Iterator[int]:
    """The sets of equal rows that shuffling makes, of all the columns or of one, or that one step would."""
    rng = np.random.default_rng(0)
    n_levels = 1 + np.count_nonzero(np.diff(np.sort(distinct, axis=0), axis=0), axis=0)
    # A column that tells every distinct row apart would carry its copies through a shuffle.
    if n_levels.max() <= max(_MOST_COARSE_LEVELS, 0.9 * len(distinct)):
        yield _count_sets(rng.permuted(values, axis=0))
    for column in np.argsort(-n_levels, kind="stable")[:_MOST_SHUFFLED]:
        changed = distinct.copy()
        rng.shuffle(changed[:, column])
        yield _count_sets(changed)
        if (
            n_levels[column] <= _MOST_COARSE_LEVELS
        ):  # On a crowded lattice, such pairs are as common as twins.
            changed[:, column] = np.unique(distinct[:, column], return_inverse=True)[1]
            hashes = point_hashes(changed)
            changed[:, column] += 1
            yield int(np.isin(point_hashes(changed), hashes).sum())


def _are_copies(view: View, points: Floats, rows: Integers) -> bool:
    # One number a column, and a gap as a number that no table has.
    has_vectors = len(view.features) < len(set(view.whole.encoding.columns) - view.dropped)
    values = points[rows] if has_vectors else np.column_stack([own.values[rows] for own in view.features])
    values, numbers = np.nan_to_num(values, nan=np.pi), set_numbers(points[rows])
    sizes = np.bincount(numbers)
    order, starts = np.argsort(numbers, kind="stable"), np.cumsum(sizes) - sizes
    tried, firsts = np.flatnonzero(sizes > 1), rows[order[starts]]
    if len(tried) < _FEWEST_SETS or any(
        len(tried) < _BEYOND_CHANCE * count for count in _by_chance(values, values[order[starts]])
    ):
        return False
    tried = tried[:_MOST_TRIED]
    twins, nearest = (
        rows[order[starts[tried] + 1]],
        firsts[Neighborhoods(points[firsts], tried, 1).lists[1][:, 0]],
    )
    of_twins, of_neighbors = (view.target.mismatch(firsts[tried], other).mean() for other in (twins, nearest))
    return bool(_MORE_AGREEMENT * of_twins <= of_neighbors)


def repeats_among(view: View, sets: Integers) -> Mask:
    """The rows that go if each set counts once. The earliest stays, and so do the rows of its own group."""
    order = np.arange(len(sets)) if view.times is None else np.argsort(view.times, kind="stable")
    firsts = order[np.unique(sets[order], return_index=True)[1]]
    owners = np.arange(len(sets)) if view.groups is None else view.groups
    return owners != owners[firsts[sets]]


def are_many(is_repeat: Mask, target: Target) -> bool:
    shares = np.bincount(target.strata, is_repeat, target.n_strata) / target.counts.clip(1)
    return bool(shares.max() >= _SMALLEST_SHARE)


def without_repeats(view: View, is_repeat: Mask, *, are_exact: bool) -> View:
    count, n_rows = int(is_repeat.sum()), len(is_repeat)
    finding = Copies(count=count, n_rows=n_rows, are_exact=are_exact, can_overrule=view.is_independent)
    return view.keeping(~is_repeat).noting(finding)


def propose(view: View, probe: Probe) -> Iterator[Candidate]:
    """A set with two labels is no copy."""
    sets, target = set_numbers(view.points), view.target
    sizes, some_row = np.bincount(sets), np.unique(sets, return_index=True)[1]
    is_natural = np.bincount(sets, target.mismatch(some_row[sets], np.arange(len(sets)))) > 0
    is_natural |= sizes > _HEAP * max(2, np.sort(np.append(sizes, 0))[-2])
    is_repeat = repeats_among(view, sets) & ~is_natural[sets]
    if not are_many(is_repeat, target):
        return
    # Repeats within a group leave with it anyway.
    rows = np.arange(len(sets))
    if view.groups is not None:
        rows = np.sort(np.unique(sets * len(sets) + view.groups, return_index=True)[1])
    if _are_copies(view, view.points, rows[: sample_size(view.points.shape[1])]):
        yield Candidate([], lambda: without_repeats(view, is_repeat, are_exact=True))
