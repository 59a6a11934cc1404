"""Exact distances: float64 differences, summed feature by feature in order.

Every search ends in these same sums, so the answer cannot depend on the route that led there.
Searches compare keys, the distances before their root is taken.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import Floats, Integers, inline, kernel, subroutine
from ..runtime.simd import (
    Lanes,
    bits,
    item,
    lane_min,
    lanes_of,
    larger,
    load,
    lowest_bit,
    magnitude,
    select,
    smaller,
    splat,
    square_root,
)
from ..runtime.vector_math import raise_to
from .topk import BATCH, TopK, offer, offer_batch

BLOCK = BATCH  # Points per step. Column arrays need this much padding at their end.
LINE = 8  # Points per cache line. Steps start on one.
_KEY_SLACK = 1 + 1e-7  # Covers the rounding of any bound or approximate key.
_SMALLEST_SAFE_KEY = 1e-280
_LONGEST_PICKY_LIST = 3  # For longer lists, finding the nearest of a block first costs more than it saves.


class Metric(NamedTuple):
    """A Minkowski metric. With a period (empty for none), points must lie in [0, period]."""

    power: float
    period: Floats


class Columns(NamedTuple):
    """Points stored feature by feature, with the row number of each."""

    values: Floats
    rows: Integers


def padded_length(n_points: int) -> int:
    """An odd number of cache lines, so that features do not evict one another."""
    return ((n_points + BLOCK) // 8 + 1 | 1) * 8


@kernel
def all_finite(points: NDArray[Any]) -> bool:
    faults = 0
    for index in range(points.size):
        faults |= not abs(item(points, index)) < np.inf
    return not faults


@inline
def add_gap(keys: Lanes, gaps: Lanes, power: float) -> Lanes:
    if power == 2:
        return keys + gaps * gaps
    if power == 1:
        return keys + gaps
    if power == np.inf:
        return larger(keys, gaps)
    return keys + raise_to(gaps, power)


@inline
def key_of(distance: float, power: float) -> float:
    if power == 2:
        return distance * distance
    if power == 1 or power == np.inf:
        return distance
    return distance**power


@inline
def key_limit(distance: float, power: float) -> float:
    """No point within `distance` has a larger key than this."""
    return max(key_of(distance, power) * _KEY_SLACK, _SMALLEST_SAFE_KEY)


@inline
def block_keys(values: Floats, start: int, query: Floats, metric: Metric) -> Lanes:
    n_features, stride = values.shape
    keys = splat(0.0, BLOCK)
    if metric.power == 2 and not metric.period.size:
        for feature in range(n_features):
            gaps = load(values, feature * stride + start, BLOCK) - item(query, feature)
            keys = keys + gaps * gaps
        return keys
    for feature in range(n_features):
        gaps = magnitude(load(values, feature * stride + start, BLOCK) - item(query, feature))
        if metric.period.size:
            gaps = smaller(gaps, item(metric.period, feature) - gaps)
        keys = add_gap(keys, gaps, metric.power)
    return keys


@inline
def _gap(values: Floats, position: int, query: Floats, metric: Metric, feature: int) -> float:
    gap = abs(values[feature, position] - query[feature])
    return min(gap, metric.period[feature] - gap) if metric.period.size else gap


@subroutine
def _careful_distance(values: Floats, position: int, query: Floats, metric: Metric) -> float:
    """The distance where a vector key is approximate, or has left the range of float64."""
    power, widest = metric.power, 0.0
    for feature in range(values.shape[0]):
        widest = max(widest, _gap(values, position, query, metric, feature))
    if widest == 0 or widest == np.inf:
        return widest
    unit = 1.0
    if not _SMALLEST_SAFE_KEY < key_of(widest, power) < 1 / _SMALLEST_SAFE_KEY:
        # A power of two changes no digit of a sum of squares.
        unit = math.ldexp(0.5, math.frexp(widest)[1]) if power == 2 else widest
    key = 0.0
    for feature in range(values.shape[0]):
        key += key_of(_gap(values, position, query, metric, feature) / unit, power)
    return unit * (math.sqrt(key) if power == 2 else key ** (1 / power))


@inline
def is_final(keys: Lanes, power: float) -> Lanes:
    """Whether a key, or its square root, is the distance; otherwise only the careful one is."""
    is_plain = power == 1 or power == np.inf
    floor = -1.0 if is_plain else _SMALLEST_SAFE_KEY if power == 2 else np.inf
    return (floor < keys) & (keys < np.inf)


@inline
def offer_range(
    points: Columns,
    start: int,
    stop: int,
    query: Floats,
    excluded_row: int,
    metric: Metric,
    top: TopK,
    slot: int,
) -> float:
    """Offer the points in [start, stop) to a list. Returns the largest key that can still enter it."""
    power = metric.power
    limit = key_limit(item(top.bounds, slot), power)
    for block in range(start & -LINE, stop, BLOCK):
        keys = block_keys(points.values, block, query, metric)
        waiting = bits(keys <= limit) & ((1 << min(stop - block, BLOCK)) - (1 << max(start - block, 0)))
        if not waiting:
            continue
        waiting &= ~bits(load(points.rows, block, BLOCK) == excluded_row)
        final = bits(is_final(keys, power))
        if top.k > _LONGEST_PICKY_LIST and waiting & final:
            offer_batch(
                top, slot, square_root(keys) if power == 2 else keys, points.rows, block, waiting & final
            )
            limit = key_limit(item(top.bounds, slot), power)
            waiting &= ~final
        while waiting:
            # Nearest first, which tightens the limit soonest.
            key = lane_min(select(lanes_of(waiting, BLOCK), keys, np.inf))
            lane = lowest_bit(bits(keys == key) & waiting)
            if final >> lane & 1:
                distance = math.sqrt(key) if power == 2 else key
            else:
                distance = _careful_distance(points.values, block + lane, query, metric)
            offer(top, slot, distance, item(points.rows, block + lane))
            if top.k == 1 and power == 2:  # The same limit, without waiting for the root.
                limit = min(limit, max(key * _KEY_SLACK, _SMALLEST_SAFE_KEY))
            else:
                limit = key_limit(item(top.bounds, slot), power)
            waiting &= bits(keys <= limit) & ~(1 << lane)
    return limit
