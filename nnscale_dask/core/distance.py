"""Exact distances: float64 differences, summed feature by feature in order.

Every search ends in `offer_range`, so the answer cannot depend on the route that led there.
Searches compare keys, the distances before their root is taken.
"""

import math
from typing import NamedTuple

import numpy as np

from .jit import Floats, Integers, inline, subroutine
from .simd import (
    Lanes,
    bits,
    item,
    lane_min,
    lane_numbers,
    larger,
    load,
    lowest_bit,
    magnitude,
    select,
    smaller,
    splat,
)
from .topk import TopK, offer, worst
from .vector_math import raise_to

BLOCK = 32  # Points per step. Column arrays need this much padding at their end.
_KEY_SLACK = 1 + 1e-7  # Covers the rounding of any bound or approximate key.
_SMALLEST_SAFE_KEY = 1e-280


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
def offer_range(
    points: Columns,
    start: int,
    stop: int,
    query: Floats,
    excluded_row: int,
    metric: Metric,
    top: TopK,
    base: int,
    limit: float,
) -> float:
    """Offer the points in [start, stop) whose key is within `limit`; return the new limit."""
    power = metric.power
    for block in range(start, stop, BLOCK):
        keys = block_keys(points.values, block, query, metric)
        waiting = bits(keys <= limit) & ((1 << min(stop - block, BLOCK)) - 1)
        if not waiting:
            continue
        is_excluded = load(points.rows, block, BLOCK) == excluded_row
        waiting &= ~bits(is_excluded)
        keys = select(is_excluded, np.inf, select(lane_numbers(BLOCK) < stop - block, keys, np.inf))
        while waiting:
            # Nearest first, which tightens the limit soonest.
            key = lane_min(keys)
            lane = lowest_bit(bits(keys == key) & waiting)
            if power == 2 and _SMALLEST_SAFE_KEY < key < np.inf:
                distance = math.sqrt(key)
            elif power == 1 or power == np.inf:
                distance = key
            else:
                distance = _careful_distance(points.values, block + lane, query, metric)
            offer(top, base, distance, item(points.rows, block + lane))
            if top.k == 1 and power == 2:  # The same limit, without waiting for the root.
                limit = min(limit, max(key * _KEY_SLACK, _SMALLEST_SAFE_KEY))
            else:
                limit = min(limit, key_limit(worst(top, base), power))
            keys = select(lane_numbers(BLOCK) == lane, np.inf, keys)
            waiting &= bits(keys <= limit) & ~(1 << lane)
    return limit
