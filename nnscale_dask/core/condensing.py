"""Hart's condensing, with each row's nearest kept friend and enemy kept up to date."""

import numpy as np
from numpy.typing import NDArray

from .distance import BLOCK, Metric, block_keys
from .jit import Floats, Integers, kernel
from .simd import load, select, smaller, square_root, store


@kernel
def condense(values: Floats, classes: Integers, n_rows: int, metric: Metric) -> NDArray[np.bool_]:
    """Which rows to keep, visiting them in order. `values` is (feature, row); it and `classes` are padded by a block.

    A row is kept unless a kept row of its class is strictly nearer than any other, so no tie rule can misclassify it.
    """
    is_kept, grew = np.zeros(n_rows, np.bool_), True
    friends, enemies = np.full(len(classes), np.inf), np.full(len(classes), np.inf)
    while grew:
        grew = False
        for row in range(n_rows):
            # A copy of a kept row adds nothing, even where another class has a copy too.
            if friends[row] >= enemies[row] and friends[row] > 0:
                is_kept[row] = grew = True
                point = values[:, row].copy()
                for block in range(0, n_rows, BLOCK):
                    distances = square_root(block_keys(values, block, point, metric))
                    is_friend = load(classes, block, BLOCK) == classes[row]
                    store(
                        friends,
                        block,
                        smaller(load(friends, block, BLOCK), select(is_friend, distances, np.inf)),
                    )
                    store(
                        enemies,
                        block,
                        smaller(load(enemies, block, BLOCK), select(is_friend, np.inf, distances)),
                    )
    return is_kept
