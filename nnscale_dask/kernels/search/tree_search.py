"""Exact nearest neighbours in a k-d tree."""

import numpy as np

from ..runtime.jit import Floats, Integers, inline, kernel, plain_int
from ..runtime.simd import item, lane_max, lane_sum, larger, load, prefetch, smaller, splat
from ..runtime.threads import in_parts
from .distance import Metric, add_gap, key_limit, key_of, offer_range
from .topk import LONGEST_SORTED, TopK, bound_of, clear, emit, new_lists
from .tree import AXIS, BOX_WIDTH, CHILD, COPIES, START, STOP, Tree

_LOOK_AHEAD = 6
_PLACE_POINTS = 32
_DESCENDING = 32
_NODE_COST = 16  # Reaching a leaf costs about as much as this many points in it.
_MARGIN_GROWTH, _MARGIN_DECAY = 1.3, 0.99  # They balance where one guess in 27 falls short.
_NARROWEST_MARGIN, _WIDEST_MARGIN = 0.01, 2.0


def leaf_size_for(n_features: int) -> int:
    return 64 if n_features <= 3 else 128


def make_metric(power: float, period: Floats | float | None, n_features: int) -> Metric:
    padded = np.zeros(0 if period is None else n_features + BOX_WIDTH)
    if period is not None:
        padded[:n_features] = period
    return Metric(float(power), padded)


@inline
def box_key(boxes: Floats, node: int, query: Floats, metric: Metric) -> float:
    """A lower bound on the key of every point in a node."""
    width = boxes.shape[2]
    keys = splat(0.0, BOX_WIDTH)
    for feature in range(0, width, BOX_WIDTH):
        position = load(query, feature, BOX_WIDTH)
        below = load(boxes, 2 * node * width + feature, BOX_WIDTH) - position
        above = position - load(boxes, (2 * node + 1) * width + feature, BOX_WIDTH)
        gaps = larger(below, above)
        if metric.period.size:
            gaps = smaller(gaps, load(metric.period, feature, BOX_WIDTH) + smaller(below, above))
        keys = add_gap(keys, larger(gaps, 0.0), metric.power)
    return lane_max(keys) if metric.power == np.inf else lane_sum(keys)


@inline
def _search(
    tree: Tree,
    node: int,
    query: Floats,
    excluded_row: int,
    metric: Metric,
    top: TopK,
    stack: Integers,
    stack_keys: Floats,
) -> int:
    """Fill the first list of `top`, which is clear, and return the work done, counted in points."""
    nodes = tree.nodes
    bound, height, work = item(top.bounds, 0), 0, 0
    limit = key_limit(bound, metric.power) if bound < np.inf else np.inf
    while True:
        child = nodes[np.uint64(node), CHILD]
        while child > 0:
            offset = item(query, nodes[np.uint64(node), AXIS]) - item(tree.splits, node)
            node = child + (offset >= 0)
            stack[np.uint64(height)] = child + (offset < 0)
            # Across a periodic wall the far side may be nearer than the split.
            stack_keys[np.uint64(height)] = 0.0 if metric.period.size else key_of(abs(offset), metric.power)
            height += 1
            child = nodes[np.uint64(node), CHILD]
        work += _NODE_COST
        if limit == np.inf or box_key(tree.boxes, node, query, metric) <= limit:
            start, stop = nodes[node, START], nodes[node, STOP]
            if child == COPIES:
                stop = min(stop, start + top.k + 1)
            limit = offer_range(tree.points, start, stop, query, excluded_row, metric, top, plain_int(0))
            work += stop - start
        while True:
            if not height:
                return work
            height -= 1
            node = item(stack, height)
            if item(stack_keys, height) <= limit and (
                nodes[node, CHILD] <= 0 or box_key(tree.boxes, node, query, metric) <= limit
            ):
                break


@kernel
def search_tree(
    tree: Tree,
    queries: Floats,
    order: Integers,
    excluded: Integers,
    bounds: Floats,
    rows_per_root: int,
    metric: Metric,
    distances: Floats,
    rows: Integers,
) -> int:
    """Answer the queries listed in `order`, and return the work done, counted in points.

    Query i searches root i // rows_per_root and, if `excluded` is not empty, skips row excluded[i].
    A long list is first sought within a margin of the last one's length, which saves most of its pruning.
    """
    n_features, k = queries.shape[1], distances.shape[1]
    top = new_lists(plain_int(1), k)
    query = np.zeros(tree.boxes.shape[2])
    stack, stack_keys = np.empty(tree.depth + 1, np.int64), np.empty(tree.depth + 1)
    work, last, margin = 0, np.inf, _WIDEST_MARGIN / 4
    for turn in range(len(order)):
        upcoming = order[min(turn + _LOOK_AHEAD, len(order) - 1)]
        prefetch(queries, upcoming * n_features)
        prefetch(excluded, upcoming)
        prefetch(distances, upcoming * k)
        prefetch(rows, upcoming * k)
        index = order[turn]
        for feature in range(n_features):
            query[feature] = queries[index, feature]
        excluded_row = excluded[index] if excluded.size else -1
        given = bound_of(bounds, index)
        bound = min(given, (1 + margin) * last) if k > LONGEST_SORTED and last > 0 else given
        while True:
            clear(top, plain_int(0), bound)
            work += _search(tree, index // rows_per_root, query, excluded_row, metric, top, stack, stack_keys)
            emit(top, plain_int(0), distances, rows, index)
            last = distances[index, k - 1]
            if bound == given or last <= bound:
                break
            bound, margin = given, min(margin * _MARGIN_GROWTH, _WIDEST_MARGIN)
        margin = max(margin * _MARGIN_DECAY, _NARROWEST_MARGIN)
    return work


@inline
def home_leaf(tree: Tree, node: int, queries: Floats, index: int) -> int:
    while tree.nodes[np.uint64(node), CHILD] > 0:
        value = item(queries, index * queries.shape[1] + tree.nodes[np.uint64(node), AXIS])
        node = tree.nodes[np.uint64(node), CHILD] + (value >= item(tree.splits, node))
    return node


@kernel
def _locate(tree: Tree, queries: Floats, places: Integers, start: int, stop: int) -> None:
    """Many queries descend in step, so that none waits for its own next node to arrive."""
    for first in range(start, stop, _DESCENDING):
        batch, has_moved = range(first, min(first + _DESCENDING, stop)), True
        for index in batch:
            places[np.uint64(index)] = 0
        while has_moved:
            has_moved = False
            for index in batch:
                node = np.uint64(item(places, index))
                value = item(queries, index * queries.shape[1] + tree.nodes[node, AXIS])
                child = tree.nodes[node, CHILD]
                places[np.uint64(index)] = (
                    child + (value >= tree.splits[node]) if child > 0 else np.int64(node)
                )
                has_moved |= child > 0
        for index in batch:
            places[np.uint64(index)] = tree.nodes[np.uint64(item(places, index)), START] // _PLACE_POINTS


@kernel
def _counting_order(places: Integers, n_places: int) -> Integers:
    ends, order = np.zeros(n_places + 1, np.int64), np.empty_like(places)
    for place in places:
        ends[place + 1] += 1
    for place in range(n_places):
        ends[place + 1] += ends[place]
    for index, place in enumerate(places):
        order[ends[place]] = index
        ends[place] += 1
    return order


def leaf_order(tree: Tree, queries: Floats, n_threads: int) -> Integers:
    """The queries in the order of the leaves they fall in."""
    places = np.arange(len(queries))
    if len(queries) < 64:
        return places
    in_parts(
        lambda *span: _locate(tree, queries, places, *span), len(queries), n_threads, 6e-8 * len(queries)
    )
    return _counting_order(places, len(tree.points.rows) // _PLACE_POINTS + 1)
