"""The window reduction: the log of a weighted sum of windows, over the rows of a tree.

Nodes that lie outside a window, or together hold under 1e-10 of a Gaussian sum, are skipped.
A query's sum does not depend on the other queries.
"""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.jit import SPARE, Floats, Integers, aligned, inline, kernel, subroutine
from ..runtime.simd import (
    Lanes,
    bits,
    fma,
    item,
    lane_max,
    lane_numbers,
    lane_sum,
    larger,
    load,
    lowest_bit,
    magnitude,
    select,
    smaller,
    splat,
    store,
)
from ..runtime.vector_math import exp2
from .distance import BLOCK, LINE, Metric, add_gap
from .tree import CHILD, START, STOP, Tree
from .tree_search import box_key, home_leaf

GAUSSIAN, EPANECHNIKOV, HYPERCUBE = range(3)
_TILE = 48  # Queries that share each leaf while it is in cache.
_CACHED_VALUES = 2560
_NEGLIGIBLE_BITS = 34
_HEADROOM_BITS = 10
_NOTHING_YET = -1e308


class Window(NamedTuple):
    """Gaps are divided by `widths` (empty for none). The tree's boxes must be divided likewise."""

    kind: int
    sizes: Floats  # Per bandwidth. Gaussian: bits per unit of key. Otherwise the key at the edge.
    widths: Floats
    inverse_widths: Floats
    metric: Metric
    weights: Floats  # In the tree's order; base-2 logarithms for the Gaussian; empty if all are one.
    log2_total_weight: float
    # Each point's key from the origin, in the tree's order, if keys may come from products; otherwise empty.
    norms: Floats
    largest_norm: float  # Of a query whose keys are exact enough that way.


class _Sums(NamedTuple):
    """Of a tile of queries. A sum is 2 ** shift times the total of its lanes."""

    queries: Floats
    box_queries: Floats
    excluded: Integers
    lanes: Floats  # (query, bandwidth, lane)
    shifts: Floats
    limits: Floats  # (query, bandwidth): a node farther than this key adds nothing that counts.
    node_keys: Floats
    keys: Floats  # Of four queries against one block.
    factors: Floats  # Their products with a point, and both norms, add up to its key.
    norms: Floats


@inline
def _keys(values: Floats, start: int, queries: Floats, first: int, window: Window) -> Lanes:
    n_features, stride = values.shape
    keys, period = splat(0.0, BLOCK), window.metric.period
    if window.kind == GAUSSIAN and not period.size and not window.widths.size:
        for feature in range(n_features):
            gaps = load(values, feature * stride + start, BLOCK) - item(queries, first + feature)
            keys = fma(gaps, gaps, keys)
    elif window.kind == GAUSSIAN and not period.size:
        for feature in range(n_features):
            gaps = load(values, feature * stride + start, BLOCK) - item(queries, first + feature)
            gaps = gaps * item(window.inverse_widths, feature)
            keys = fma(gaps, gaps, keys)
    else:
        for feature in range(n_features):
            gaps = magnitude(load(values, feature * stride + start, BLOCK) - item(queries, first + feature))
            if period.size:
                gaps = smaller(gaps, item(period, feature) - gaps)
            if window.widths.size:  # Division keeps a point on the window's edge exactly there.
                gaps = gaps / item(window.widths, feature)
            keys = larger(keys, gaps) if window.kind == HYPERCUBE else add_gap(keys, gaps, 2.0)
    return keys


@inline
def _shift(sums: _Sums, window: Window, slot: int, size: int, shift: float) -> None:
    at = (slot * len(window.sizes) + size) * BLOCK
    store(sums.lanes, at, load(sums.lanes, at, BLOCK) * 2.0 ** (sums.shifts[slot, size] - shift))
    sums.shifts[slot, size] = shift
    sums.limits[slot, size] = (
        (window.log2_total_weight + _NEGLIGIBLE_BITS - shift) / window.sizes[size] * (1 + 1e-9)
    )


@inline
def _keys_of_four(values: Floats, start: int, window: Window, sums: _Sums, slots: int) -> None:
    """For the first four slots, or fewer, by products: they take half the operations of differences."""
    n_features, stride = values.shape
    second = slots & slots - 1 or slots
    third = second & second - 1 or second
    slot0, slot1, slot2, slot3 = (
        lowest_bit(slots),
        lowest_bit(second),
        lowest_bit(third),
        lowest_bit(third & third - 1 or third),
    )
    norms = load(window.norms, start, BLOCK)
    keys0, keys1 = norms + item(sums.norms, slot0), norms + item(sums.norms, slot1)
    keys2, keys3 = norms + item(sums.norms, slot2), norms + item(sums.norms, slot3)
    for feature in range(n_features):
        points = load(values, feature * stride + start, BLOCK)
        keys0 = fma(points, item(sums.factors, slot0 * n_features + feature), keys0)
        keys1 = fma(points, item(sums.factors, slot1 * n_features + feature), keys1)
        keys2 = fma(points, item(sums.factors, slot2 * n_features + feature), keys2)
        keys3 = fma(points, item(sums.factors, slot3 * n_features + feature), keys3)
    store(sums.keys, 0, keys0)
    store(sums.keys, BLOCK, keys1)
    store(sums.keys, 2 * BLOCK, keys2)
    store(sums.keys, 3 * BLOCK, keys3)


@inline
def _add_range(tree: Tree, start: int, stop: int, window: Window, sums: _Sums, slot: int, ready: int) -> None:
    """If `ready` is not negative, the range is one block, and that row of `sums.keys` holds its keys."""
    n_sizes, excluded_row, node_key = len(window.sizes), item(sums.excluded, slot), item(sums.node_keys, slot)
    for block in range(start & -LINE, stop, BLOCK):
        if ready < 0:
            keys = _keys(tree.points.values, block, sums.queries, slot * sums.queries.shape[1], window)
        else:
            keys = load(sums.keys, ready * BLOCK, BLOCK)
        if block < start or stop - block < BLOCK:
            positions = lane_numbers(BLOCK) + block
            keys = select((positions < stop) & (start <= positions), keys, np.inf)
        if excluded_row >= 0:
            keys = select(load(tree.points.rows, block, BLOCK) == excluded_row, np.inf, keys)
        for size in range(n_sizes):
            index, edge = slot * n_sizes + size, item(window.sizes, size)
            if node_key > item(sums.limits, index):
                continue
            if window.kind == GAUSSIAN:
                exponents = fma(keys, -edge, -item(sums.shifts, index))
                if window.weights.size:
                    exponents = exponents + load(window.weights, block, BLOCK)
                if bits(exponents > _HEADROOM_BITS):
                    exponents = keys * -edge
                    if window.weights.size:
                        exponents = exponents + load(window.weights, block, BLOCK)
                    _shift(sums, window, slot, size, lane_max(exponents))
                    exponents = exponents - item(sums.shifts, index)
                terms = exp2(exponents)
            else:
                terms = select(
                    keys <= edge, edge - keys if window.kind == EPANECHNIKOV else splat(1.0, BLOCK), 0.0
                )
                if window.weights.size:
                    terms = terms * load(window.weights, block, BLOCK)
            store(sums.lanes, index * BLOCK, load(sums.lanes, index * BLOCK, BLOCK) + terms)


@subroutine
def _add_leaf(tree: Tree, leaf: int, window: Window, sums: _Sums, slots: int) -> None:
    start, stop = tree.nodes[leaf, START], tree.nodes[leaf, STOP]
    by_products = 0
    for slot in range(_TILE if window.norms.size else 0):
        by_products |= (item(sums.norms, slot) <= window.largest_norm) << slot
    step = BLOCK if by_products else max(1, _CACHED_VALUES // BLOCK // len(tree.points.values)) * BLOCK
    for first in range(start & -LINE, stop, step):
        for in_fours in (True, False):
            waiting, ready = slots & (by_products if in_fours else ~by_products), -1
            while waiting:
                if in_fours:
                    ready = (ready + 1) % 4
                    if ready == 0:
                        _keys_of_four(tree.points.values, first, window, sums, waiting)
                _add_range(
                    tree, max(first, start), min(first + step, stop), window, sums, lowest_bit(waiting), ready
                )
                waiting &= waiting - 1


@subroutine
def _add_tree(
    tree: Tree, root: int, window: Window, sums: _Sums, n_slots: int, homes: Integers, stack: Integers
) -> None:
    # A query's own leaf goes first: it holds the large terms, against which others are judged.
    for slot in range(n_slots):
        homes[slot], sums.node_keys[slot] = home_leaf(tree, root, sums.queries, slot), 0.0
    waiting = (1 << n_slots) - 1
    while waiting:
        leaf, slots = homes[lowest_bit(waiting)], 0
        for slot in range(n_slots):
            slots |= (homes[slot] == leaf) << slot
        _add_leaf(tree, leaf, window, sums, slots)
        waiting &= ~slots
    stack[0, 0], stack[0, 1], height = root, (1 << n_slots) - 1, 1
    while height:
        height -= 1
        node, waiting, slots = stack[height, 0], stack[height, 1], 0
        while waiting:
            slot = lowest_bit(waiting)
            waiting &= waiting - 1
            key = sums.node_keys[slot] = box_key(tree.boxes, node, sums.box_queries[slot], window.metric)
            for size in range(len(window.sizes)):
                slots |= (key <= sums.limits[slot, size] and homes[slot] != node) << slot
        child = tree.nodes[node, CHILD]
        if slots and child > 0:
            stack[height, 0], stack[height + 1, 0] = child + 1, child
            stack[height, 1] = stack[height + 1, 1] = slots
            height += 2
        elif slots:
            _add_leaf(tree, node, window, sums, slots)


@kernel
def sum_windows(
    tree: Tree,
    window: Window,
    queries: Floats,
    order: Integers,
    excluded: Integers,
    tasks: Integers,
    logs: Floats,
) -> None:
    """Each task (root, start, stop, column) fills logs[query, bandwidth, column] for order[start:stop]."""
    n_features, n_sizes = queries.shape[1], len(window.sizes)
    sums = _Sums(
        np.empty((_TILE, n_features)),
        np.zeros((_TILE, tree.boxes.shape[2])),
        np.full(_TILE, -1),
        aligned(np.empty(_TILE * n_sizes * BLOCK + SPARE)),
        np.empty((_TILE, n_sizes)),
        np.empty((_TILE, n_sizes)),
        np.empty(_TILE),
        aligned(np.empty(4 * BLOCK + SPARE)),
        np.empty((_TILE, n_features)),
        np.zeros(_TILE),
    )
    homes, stack = np.empty(_TILE, np.int64), np.empty((tree.depth + 2, 2), np.int64)
    is_gaussian = window.kind == GAUSSIAN
    for task in range(len(tasks)):
        for first in range(tasks[task, 1], tasks[task, 2], _TILE):
            n_slots = min(_TILE, tasks[task, 2] - first)
            for slot in range(n_slots):
                index = order[first + slot]
                sums.norms[slot] = 0
                for feature in range(n_features):
                    width = window.widths[feature] if window.widths.size else 1.0
                    sums.queries[slot, feature] = queries[index, feature]
                    value = sums.box_queries[slot, feature] = queries[index, feature] / width
                    sums.factors[slot, feature] = -2 * value / width
                    sums.norms[slot] += value * value
                sums.excluded[slot] = excluded[index] if excluded.size else -1
                for size in range(n_sizes):
                    store(sums.lanes, (slot * n_sizes + size) * BLOCK, splat(0.0, BLOCK))
                    sums.shifts[slot, size] = _NOTHING_YET if is_gaussian else 0.0
                    sums.limits[slot, size] = np.inf if is_gaussian else window.sizes[size] * (1 + 1e-9)
            _add_tree(tree, tasks[task, 0], window, sums, n_slots, homes, stack)
            for slot in range(n_slots):
                for size in range(n_sizes):
                    total, shift = (
                        lane_sum(load(sums.lanes, (slot * n_sizes + size) * BLOCK, BLOCK)),
                        sums.shifts[slot, size],
                    )
                    log_sum = (
                        math.log(total) + shift * math.log(2) if total and shift > _NOTHING_YET else -np.inf
                    )
                    logs[order[first + slot], size, tasks[task, 3]] = log_sum
