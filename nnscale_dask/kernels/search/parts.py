"""Filing points under the parts of a partition of space, and finding the balls that reach a box."""

from typing import NamedTuple

import numpy as np

from ..runtime.jit import Floats, Integers, kernel, plain_int
from .distance import Metric, key_limit
from .tree_search import box_key


class Walls(NamedTuple):
    """Parts `first` to `stop` are split by the wall numbered (first + stop) // 2."""

    axes: Integers
    values: Floats
    tie_shares: Floats  # Of points on the wall, those this far through their table or more go above it.


@kernel
def file_points(points: Floats, first_row: int, n_rows: int, walls: Walls, boxes: Floats) -> Integers:
    """Each point's part. That part's box, as (part, lowest or highest, feature), grows to hold it."""
    parts = np.empty(len(points), np.int64)
    for index in range(len(points)):
        share = (first_row + index) / n_rows
        first, stop = np.uint64(0), np.uint64(len(walls.axes))
        while stop - first > 1:
            wall = (first + stop) >> np.uint64(1)
            value = points[index, np.uint64(walls.axes[wall])]
            is_tied_above = (value == walls.values[wall]) & (share >= walls.tie_shares[wall])
            is_above = (value > walls.values[wall]) | is_tied_above
            first = wall if is_above else first
            stop = stop if is_above else wall
        parts[index] = first
        for feature in range(points.shape[1]):
            boxes[first, 0, feature] = min(boxes[first, 0, feature], points[index, feature])
            boxes[first, 1, feature] = max(boxes[first, 1, feature], points[index, feature])
    return parts


@kernel
def reaching(points: Floats, radii: Floats, candidates: Integers, box: Floats, metric: Metric) -> Integers:
    """The candidates whose ball may touch the box, which is padded as a tree's boxes are."""
    kept, count = np.empty(len(candidates) + 1, np.int64), 0
    point = np.zeros(box.shape[2])
    for index in candidates:
        for feature in range(points.shape[1]):
            point[feature] = points[index, feature]
        kept[count] = index
        count += box_key(box, plain_int(0), point, metric) <= key_limit(radii[index], metric.power)
    return kept[:count].copy()
