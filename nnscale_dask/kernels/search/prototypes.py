"""One pass of k-means or of learning vector quantisation: each row pulls or pushes its nearest prototype."""

import numpy as np

from ..runtime.jit import Floats, Integers, kernel
from ..runtime.simd import fma, item, load, select, smaller, splat, store
from .distance import BLOCK


@kernel
def gather_pulls(
    points: Floats, classes: Integers, prototypes: Floats, owners: Integers, start: int, stop: int
) -> Floats:
    """Per prototype: the signed sum of its rows, the sum of the signs, and how many rows it has.

    A row of the prototype's own class has the sign +1, and any other -1.
    """
    n_prototypes, n_features = prototypes.shape
    sums = np.zeros((n_prototypes, n_features + 2))
    tile, nearest = np.zeros((n_features, BLOCK)), np.empty(BLOCK)
    for first in range(start, stop, BLOCK):
        count = min(BLOCK, stop - first)
        for lane in range(count):
            for feature in range(n_features):
                tile[feature, lane] = item(points, (first + lane) * n_features + feature)
        least, numbers = splat(np.inf, BLOCK), splat(0.0, BLOCK)
        for number in range(n_prototypes):
            keys = splat(0.0, BLOCK)
            for feature in range(n_features):
                gaps = load(tile, feature * BLOCK, BLOCK) - item(prototypes, number * n_features + feature)
                keys = fma(gaps, gaps, keys)
            numbers = select(keys < least, np.float64(number), numbers)
            least = smaller(least, keys)
        store(nearest, 0, numbers)
        for lane in range(count):
            number = int(nearest[lane])
            sign, own = 1.0 - 2 * (owners[number] != classes[first + lane]), sums[number]
            for feature in range(n_features):
                own[feature] += sign * item(points, (first + lane) * n_features + feature)
            own[n_features] += sign
            own[n_features + 1] += 1
    return sums
