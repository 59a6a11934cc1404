"""The key of every pair of a query and a point, for when a list of the nearest would hold most points anyway."""

import numpy as np

from ..runtime.jit import Floats, Integers, kernel
from ..runtime.simd import item, store
from .distance import BLOCK, Metric, block_keys

NO_NEIGHBOR = -1


@kernel
def fill_keys(columns: Floats, n_points: int, queries: Floats, metric: Metric, keys: Floats) -> None:
    """`columns` is (features, points). It and each row of `keys` are padded to whole blocks."""
    for start in range(0, n_points, BLOCK):
        for index in range(len(queries)):
            store(keys, index * keys.shape[1] + start, block_keys(columns, start, queries[index], metric))


@kernel
def nearest_outside(
    keys: Floats, places: Floats, lows: Floats, highs: Floats, offsets: Integers, found: Integers
) -> None:
    """Each query's nearest points among those whose place lies outside its [low, high].

    Ties go to the first point from the query's offset on, so that random offsets break them at random.
    """
    n_points, k = len(places), found.shape[1]
    best = np.empty(k)
    for index in range(len(keys)):
        own = keys[index]
        best[:] = np.inf
        found[index] = NO_NEIGHBOR
        limit = np.inf
        for start, stop in ((offsets[index], n_points), (0, offsets[index])):
            for point in range(start, stop):
                key = item(own, point)
                if key < limit and not lows[index] <= item(places, point) <= highs[index]:
                    rank = k - 1
                    while rank and best[rank - 1] > key:
                        best[rank] = best[rank - 1]
                        found[index, rank] = found[index, rank - 1]
                        rank -= 1
                    best[rank] = key
                    found[index, rank] = point
                    limit = best[k - 1]
