"""Hart's condensing, with each row's nearest kept friend and enemy kept up to date."""

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import Floats, Integers, kernel
from ..runtime.simd import load, select, smaller, square_root, store
from .distance import BLOCK, Metric, block_keys

_VALUES_PER_CALL = 2**29  # About a fifth of a second. Python sees Ctrl-C only between calls.


@kernel
def _visit(
    values: Floats, classes: Integers, start: int, metric: Metric, nearest: Floats, is_kept: NDArray[np.bool_]
) -> int:
    """Visit rows from `start` on, and return the first that is still to be visited."""
    friends, enemies, n_values = nearest[0], nearest[1], 0
    for row in range(start, len(is_kept)):
        if n_values > _VALUES_PER_CALL:
            return row
        # A copy of a kept row adds nothing, even where another class has a copy too.
        if friends[row] >= enemies[row] and friends[row] > 0:
            is_kept[row] = True
            n_values += values.size
            point = values[:, row].copy()
            for block in range(0, len(is_kept), BLOCK):
                distances = square_root(block_keys(values, block, point, metric))
                is_friend = load(classes, block, BLOCK) == classes[row]
                to_friend = select(is_friend, distances, np.inf)
                to_enemy = select(is_friend, np.inf, distances)
                store(friends, block, smaller(load(friends, block, BLOCK), to_friend))
                store(enemies, block, smaller(load(enemies, block, BLOCK), to_enemy))
    return len(is_kept)


def condense(values: Floats, classes: Integers, n_rows: int, metric: Metric) -> NDArray[np.bool_]:
    """Which rows to keep, visiting them in order. `values` is (feature, row); it and `classes` are padded by a block.

    A row is kept unless a kept row of its class is strictly nearer than any other, so no tie rule can misclassify it.
    """
    is_kept, nearest = np.zeros(n_rows, np.bool_), np.full((2, len(classes)), np.inf)
    n_kept = -1
    while is_kept.sum() > n_kept:
        n_kept, row = int(is_kept.sum()), 0
        while row < n_rows:
            row = _visit(values, classes, row, metric, nearest, is_kept)
    return is_kept
