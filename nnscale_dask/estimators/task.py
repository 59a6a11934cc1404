"""Whether a column of numbers holds quantities, such as prices, or the codes of classes."""

import numpy as np
from numpy.typing import NDArray

from ..kernels.losses.hashes import point_hashes
from ..kernels.runtime.jit import Floats, Integers
from ..pairwise.index import NeighborIndex
from ..pairwise.metrics import Space

_MOST_GRADES = 7  # A seven-point scale. Its order matters too, so no test could tell it from a quantity.
_N_SHUFFLES = 999
_LEVEL = (
    0.002  # Of each test. It is strict, since a mean of codes is senseless, and classes of counts are not.
)
_SAMPLE_ROWS, _SAMPLE_VALUES, _FEWEST_SAMPLE_ROWS = 1500, 2**18, 300
_COPIES_ALLOWED_FOR = 16  # Of each row, before the sample shrinks.
_BLOCK_VALUES = 2**18


def _sample(points: NDArray[np.number], labels: NDArray[np.number]) -> Integers:
    """Distinct rows, which their content chooses and orders."""
    step = max(1, _BLOCK_VALUES // points.shape[1])
    blocks = (slice(start, start + step) for start in range(0, len(labels), step))
    hashes = np.concatenate([point_hashes(np.column_stack([points[rows], labels[rows]])) for rows in blocks])
    size = min(_SAMPLE_ROWS, max(_FEWEST_SAMPLE_ROWS, _SAMPLE_VALUES // points.shape[1]))
    n_lowest = min(len(hashes), _COPIES_ALLOWED_FOR * size)
    lowest = np.argpartition(hashes, n_lowest - 1)[:n_lowest]
    return lowest[np.unique(hashes[lowest], return_index=True)[1][:size]]


def _nearest(points: NDArray[np.number]) -> Integers:
    """Each row's nearest other row, once every column has the same spread."""
    points = np.nan_to_num(points.astype(float), posinf=0, neginf=0)
    points /= np.maximum(abs(points).max(axis=0), np.finfo(float).tiny)  # Squares then cannot overflow.
    spreads = points.std(axis=0)
    scaled = Space().prepare(points / np.where(spreads > 0, spreads, 1), "X")
    return NeighborIndex(scaled, Space()).search(scaled, 1, np.arange(len(scaled)))[1][:, 0]


def _orders(n_values: int) -> NDArray[np.int16]:
    """The true ranks of the values, and then shuffles of them, as (order, value)."""
    orders = np.tile(np.arange(n_values, dtype=np.int16), (1 + _N_SHUFFLES, 1))
    np.random.default_rng(0).permuted(orders[1:], axis=1, out=orders[1:])
    return orders


def _beats_shuffles(costs: Floats) -> bool:
    """Whether hardly any order costs as little as the first, which is the true one."""
    return bool(np.mean(costs <= costs[0] * (1 + 1e-9)) <= _LEVEL)


def _has_smooth_histogram(counts: Integers, orders: NDArray[np.int16]) -> bool:
    """Whether the counts rise and fall once, but for noise, as they would in few other orders.

    Codes that were given in order of appearance also tend to fall, but by leaps in both directions.
    """
    heights = np.sqrt(counts)  # Each then has a standard error of a half.
    climbs = abs(np.diff(heights[orders])).sum(axis=1)
    detours = climbs[0] - (2 * heights.max() - heights[0] - heights[-1])
    return bool(detours <= len(counts)) and _beats_shuffles(climbs)


def _has_close_neighbors(ranks: Integers, nearest: Integers, orders: NDArray[np.int16]) -> bool:
    """Whether rows that disagree are closer in rank when they are neighbours than when they are not."""
    own = orders[:, ranks]
    among_neighbors = abs(own - own[:, nearest]).sum(axis=1)
    among_strangers = abs(own - np.roll(own, 1, axis=1)).sum(axis=1)
    return _beats_shuffles(among_neighbors / among_strangers)


def holds_quantities(points: NDArray[np.number], labels: NDArray[np.number]) -> bool:
    """Whether numeric labels are quantities rather than classes. Rows whose label is NaN are passed over.

    Up to seven values that recur are classes, as ratings and grades are. Beyond that, fractions are quantities,
    and so are values that seldom recur. Other whole numbers are quantities if their order matters: their
    histogram is smooth, or neighbouring rows have close values. Row order does not change the answer.

    Examples
    --------
    >>> points = np.arange(300.0)[:, None]
    >>> holds_quantities(points, points[:, 0] // 10), holds_quantities(points, points[:, 0] % 5)
    (True, False)
    """
    labels = np.asarray(labels, float)
    if not (is_labelled := np.isfinite(labels)).all():
        points, labels = points[is_labelled], labels[is_labelled]
    values, counts = np.unique(labels, return_counts=True)
    has_fractions, seldom_recur = bool((values % 1).any()), 2 * len(values) > len(labels)
    if len(values) <= _MOST_GRADES:
        return len(values) > 2 and has_fractions and seldom_recur
    if has_fractions or seldom_recur:
        return True
    rows = _sample(points, labels)
    present, ranks = np.unique(labels[rows], return_inverse=True)
    if len(present) <= 2:
        return False
    orders = _orders(len(present))
    if _has_smooth_histogram(counts[np.searchsorted(values, present)], orders):
        return True
    return _has_close_neighbors(ranks, _nearest(points[rows]), orders)
