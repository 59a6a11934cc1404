"""Building k-d trees. One `Tree` may hold several, over consecutive ranges of the rows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import SPARE, Floats, Integers, aligned, inline, kernel, subroutine
from ..runtime.simd import item, lane_max, lane_min, lane_numbers, larger, load, select, smaller, splat
from ..runtime.threads import in_parts
from .distance import BLOCK, Columns, padded_length

START, STOP, CHILD, AXIS, DEPTH = range(5)  # Columns of `Tree.nodes`.
LEAF, COPIES = 0, -1  # CHILD of a leaf, and of a large leaf of equal points in row order.
BOX_WIDTH = 4  # Boxes are padded with zeros to a multiple of this.
_SAMPLE = 32
_SWAP_BATCH = 256
_DEEPEST_MEAN_SPLIT = 48


class Tree(NamedTuple):
    """Node i is the root of range i. A node's children are CHILD and CHILD + 1."""

    points: Columns
    nodes: Integers
    splits: Floats  # Values below the split go to the first child.
    boxes: Floats  # (node, lowest or highest, feature)
    depth: int


@inline
def _extent(values: Floats, feature: int, start: int, stop: int) -> tuple[float, float]:
    lowest, highest = splat(np.inf, 8), splat(-np.inf, 8)
    for block in range(start, stop, 8):
        inside = lane_numbers(8) < stop - block
        chunk = load(values, feature * values.shape[1] + block, 8)
        lowest = select(inside, smaller(lowest, chunk), lowest)
        highest = select(inside, larger(highest, chunk), highest)
    return lane_min(lowest), lane_max(highest)


@subroutine
def _choose_split(values: Floats, start: int, stop: int, depth: int) -> tuple[int, float]:
    """An axis and a value that leave neither side empty; axis -1 if all points are equal."""
    count = min(_SAMPLE, stop - start)
    step = (stop - start) // count
    axis, widest, split = -1, 0.0, 0.0
    for feature in range(values.shape[0]):
        first = feature * values.shape[1] + start
        origin, total, squares = item(values, first), 0.0, 0.0
        for index in range(count):
            offset = item(values, first + index * step) - origin
            total += offset
            squares += offset * offset
        spread = squares - total * total / count
        if spread > widest:
            axis, widest, split = feature, spread, origin + total / count
    if axis >= 0:
        if depth > _DEEPEST_MEAN_SPLIT:  # Skewed data: a mean would peel off few points at a time.
            split = values[axis, start + depth * 2654435761 % (stop - start)]
        below = 0
        for index in range(count):
            below += values[axis, start + index * step] < split
        if 0 < below < count:
            return axis, split
    axis, widest = -1, 0.0
    for feature in range(values.shape[0]):
        lowest, highest = _extent(values, feature, start, stop)
        if highest - lowest > widest:
            axis, widest, middle = feature, highest - lowest, values[feature, (start + stop) // 2]
            split = middle if middle > lowest else np.nextafter(lowest, np.inf)
    return axis, split


@inline
def _swap(array: NDArray[Any], lefts: Integers, rights: Integers, count: int) -> None:
    for index in range(count):
        left, right = np.uint64(item(lefts, index)), np.uint64(item(rights, index))
        array[left], array[right] = array[right], array[left]


@subroutine
def _partition(points: Columns, start: int, stop: int, axis: int, split: float, pending: Integers) -> int:
    """Move values below the split first. Misplaced points are listed without branches."""
    column = points.values[axis]
    middle = start
    for position in range(start, stop):
        middle += item(column, position) < split
    lefts, rights = pending[0], pending[1]
    left, right = start, middle
    while left < middle:
        count = 0
        batch_end = min(left + _SWAP_BATCH, middle)
        for position in range(left, batch_end):
            lefts[np.uint64(count)] = position
            count += item(column, position) >= split
        left, found = batch_end, 0
        while found < count:
            rights[np.uint64(found)] = right
            found += item(column, right) < split
            right += 1
        for feature in range(points.values.shape[0]):
            _swap(points.values[feature], lefts, rights, count)
        _swap(points.rows, lefts, rights, count)
    return middle


@kernel
def _split_nodes(
    points: Columns,
    nodes: Integers,
    splits: Floats,
    n_nodes: int,
    node: int,
    leaf_size: int,
    pending: Integers,
) -> tuple[int, int]:
    """Split nodes from `node` on, until all are leaves or `nodes` is full."""
    while node < n_nodes and n_nodes + 2 <= len(nodes):
        start, stop, depth = nodes[node, START], nodes[node, STOP], nodes[node, DEPTH]
        if stop - start > leaf_size:
            axis, split = _choose_split(points.values, start, stop, depth)
            if axis < 0:
                nodes[node, CHILD] = COPIES
            else:
                middle = _partition(points, start, stop, axis, split, pending)
                nodes[node, CHILD], nodes[node, AXIS], splits[node] = n_nodes, axis, split
                nodes[n_nodes, START], nodes[n_nodes, STOP] = start, middle
                nodes[n_nodes + 1, START], nodes[n_nodes + 1, STOP] = middle, stop
                nodes[n_nodes, DEPTH] = nodes[n_nodes + 1, DEPTH] = depth + 1
                n_nodes += 2
        node += 1
    return n_nodes, node


@kernel
def _fill_boxes(values: Floats, nodes: Integers, boxes: Floats) -> None:
    for node in range(len(nodes) - 1, -1, -1):
        child = nodes[node, CHILD]
        for feature in range(values.shape[0]):
            if child > 0:
                lowest = min(boxes[child, 0, feature], boxes[child + 1, 0, feature])
                highest = max(boxes[child, 1, feature], boxes[child + 1, 1, feature])
            else:
                lowest, highest = _extent(values, feature, nodes[node, START], nodes[node, STOP])
            boxes[node, 0, feature], boxes[node, 1, feature] = lowest, highest


@kernel
def _transpose(reference: NDArray[Any], points: Columns, first: int, last: int) -> None:
    for start in range(first, last, BLOCK):
        block = range(start, min(start + BLOCK, last))
        for row in block:
            points.rows[np.uint64(row)] = row
        for feature in range(reference.shape[1]):
            for row in block:
                points.values[feature, np.uint64(row)] = item(reference, row * reference.shape[1] + feature)


def _grow(points: Columns, roots: Integers, leaf_size: int) -> tuple[Integers, Floats]:
    nodes, splits, n_nodes, node = roots, np.zeros(len(roots)), len(roots), 0
    room = 4 * int(np.sum(roots[:, STOP] - roots[:, START])) // leaf_size + 2
    pending = np.empty((2, _SWAP_BATCH + 1), np.int64)
    while node < n_nodes:
        nodes = np.concatenate([nodes, np.zeros((room, 5), np.int64)])
        splits = np.concatenate([splits, np.zeros(room)])
        n_nodes, node = _split_nodes(points, nodes, splits, n_nodes, node, leaf_size, pending)
    return nodes[:n_nodes], splits[:n_nodes]


def _grow_on_threads(
    points: Columns, roots: Integers, leaf_size: int, n_threads: int
) -> tuple[Integers, Floats]:
    """Grow the top, then graft on subtrees grown apart. The splits are those of one thread."""
    nodes, splits = _grow(points, roots, max(leaf_size, int(roots[-1, STOP] * 0.75) // n_threads))
    buds = np.flatnonzero(nodes[:, CHILD] == LEAF)
    subtrees = in_parts(lambda at, _: _grow(points, nodes[buds[[at]]], leaf_size), len(buds), n_threads, 1, 1)
    n_nodes = len(nodes)
    for bud, (subtree, subtree_splits) in zip(buds, subtrees, strict=True):
        subtree[subtree[:, CHILD] > 0, CHILD] += n_nodes - 1
        nodes[bud], splits[bud] = subtree[0], subtree_splits[0]
        n_nodes += len(subtree) - 1
    return (
        np.concatenate([nodes, *(subtree[1:] for subtree, _ in subtrees)]),
        np.concatenate([splits, *(values[1:] for _, values in subtrees)]),
    )


def build_tree(
    reference: NDArray[Any], leaf_size: int, bounds: Integers | None = None, n_threads: int = 1
) -> Tree:
    """One tree for each range [bounds[i], bounds[i + 1]) of the rows; by default one for all."""
    n_rows, n_features = reference.shape
    length = padded_length(n_rows)
    values = aligned(np.empty(n_features * length + SPARE)).reshape(n_features, length)
    points = Columns(values, np.empty(length, np.int64))
    points.values[:, n_rows:] = points.rows[n_rows:] = 0
    in_parts(lambda *span: _transpose(reference, points, *span), n_rows, n_threads, 1e-9 * reference.size)

    roots = np.zeros((1 if bounds is None else len(bounds) - 1, 5), np.int64)
    roots[:, START], roots[:, STOP] = (0, n_rows) if bounds is None else (bounds[:-1], bounds[1:])
    if n_threads > 1 and bounds is None and reference.size > 100_000:
        nodes, splits = _grow_on_threads(points, roots, leaf_size, n_threads)
    else:
        nodes, splits = _grow(points, roots, leaf_size)
    for start, stop in nodes[nodes[:, CHILD] == COPIES, :CHILD]:
        points.rows[start:stop].sort()
    boxes = np.zeros((len(nodes), 2, -(-n_features // BOX_WIDTH) * BOX_WIDTH))
    _fill_boxes(points.values, nodes, boxes)
    return Tree(points, nodes, splits, boxes, int(nodes[:, DEPTH].max()))
