"""Exact Shapley values of training rows for a k-NN vote (Jia and others, 2019, theorem 1)."""

import numpy as np

from ..runtime.jit import Floats, Integers, kernel
from ..runtime.simd import item


@kernel
def add_values(
    ranked: Integers,
    row_mask: int,
    queries: Integers,
    classes: Integers,
    groups: Integers,
    k: int,
    values: Floats,
) -> None:
    """`ranked` has each query's rows in its low bits, nearest first. A query's own group takes no part."""
    n_rows, sizes = len(classes), np.bincount(groups)
    steps = np.array([1 / max(rank, k) for rank in range(n_rows + 1)])
    for index, query in enumerate(queries):
        rank = n_rows - sizes[groups[query]]
        value, farther = 0.0, 0
        for place in range(index * ranked.shape[1] + n_rows - 1, index * ranked.shape[1] - 1, -1):
            row = np.uint64(item(ranked, place) & row_mask)
            if groups[row] != groups[query]:
                agrees = classes[row] == classes[query]
                value += (agrees - farther) * item(steps, rank)
                values[row] += value
                farther, rank = int(agrees), rank - 1
