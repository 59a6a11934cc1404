"""The key of every pair of a table's points, for lists that hold many of them or end among many ties.

Features of two values, such as those of categories, are summed first. So a key may differ from a search's by rounding.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import Floats, Integers, frozen, inline, kernel, plain_int
from ..runtime.simd import Lanes, bit_counts, bits, convert, item, load, splat, store
from .distance import BLOCK, Metric, block_keys, padded_length
from .topk import clear, emit, new_lists, offer_batch

NO_NEIGHBOR = -1
_WORD = 32  # Bits.
_FIRST_ROWS = 64  # They rule out most features that have over two values.
_QUERIES_TOGETHER = 8  # They share one reading of the points.
_STRETCH = 8 * BLOCK  # Points that stay in the first-level cache meanwhile.


class Packed(NamedTuple):
    """Points, feature by feature, in whole blocks. A feature of two values is one bit, in a word of equal steps."""

    values: Floats  # (other feature, point)
    words: NDArray[np.int32]  # (word, point)
    first_words: Integers  # Of each step, then the number of words.
    step_keys: Floats  # What one differing bit adds to a key.
    numbers: Integers  # Of the points.
    n_points: int


def _has_two_values(points: Floats) -> NDArray[np.bool_]:
    return np.asarray(((points == points.min(axis=0)) | (points == points.max(axis=0))).all(axis=0))


def packable(points: Floats, power: float) -> NDArray[np.bool_]:
    """Which features can be bits."""
    if power in (1, 2) and _has_two_values(points[:_FIRST_ROWS]).any():
        return _has_two_values(points)
    return np.zeros(points.shape[1], bool)


def _words(is_high: NDArray[np.bool_]) -> NDArray[np.int32]:
    """(word, point), from (point, feature)."""
    padded = np.pad(is_high, ((0, 0), (0, -is_high.shape[1] % _WORD)))
    return np.ascontiguousarray(np.packbits(padded, axis=1)).view(np.int32).T


def packed(points: Floats, is_bit: NDArray[np.bool_], power: float) -> Packed:
    n_points, length = len(points), padded_length(len(points))
    two_valued = points.compress(is_bit, axis=1)
    highest = two_valued.max(axis=0)
    steps = highest - two_valued.min(axis=0)
    distinct_steps, is_high = np.unique(steps[steps > 0]), two_valued == highest
    by_step = [_words(is_high[:, steps == step]) for step in distinct_steps]
    first_words = np.cumsum([0, *map(len, by_step)])
    words = np.zeros((first_words[-1], length), np.int32)
    for first, own in zip(first_words, by_step, strict=False):
        words[first : first + len(own), :n_points] = own
    values = np.zeros((np.count_nonzero(~is_bit), length))
    values[:, :n_points] = points.compress(~is_bit, axis=1).T
    return Packed(values, words, first_words, distinct_steps**power, np.arange(length), n_points)


def other_values(points: Packed, queries: Integers) -> Floats:
    """(query, feature that is no bit)"""
    return frozen(points.values[:, queries].T)


@inline
def _packed_keys(points: Packed, start: int, query: int, values: Floats, metric: Metric) -> Lanes:
    keys, stride = block_keys(points.values, start, values, metric), points.words.shape[1]
    for step in range(len(points.step_keys)):
        n_differing = splat(np.int32(0), BLOCK)
        for word in range(item(points.first_words, step), item(points.first_words, step + 1)):
            own = item(points.words, word * stride + query)
            n_differing = n_differing + bit_counts(load(points.words, word * stride + start, BLOCK) ^ own)
        keys = keys + convert(n_differing, np.float64) * item(points.step_keys, step)
    return keys


@kernel
def fill_keys(points: Packed, queries: Integers, values: Floats, metric: Metric, keys: Floats) -> None:
    """`values` are the queries' `other_values`. Each row of `keys` is padded to whole blocks."""
    for start in range(0, points.n_points, BLOCK):
        for index, query in enumerate(queries):
            store(
                keys, index * keys.shape[1] + start, _packed_keys(points, start, query, values[index], metric)
            )


@kernel
def fill_lists(
    points: Packed, queries: Integers, values: Floats, metric: Metric, keys: Floats, listed: Integers
) -> None:
    """Each query's smallest keys, ascending, and their points."""
    top = new_lists(plain_int(_QUERIES_TOGETHER), keys.shape[1])
    for first in range(0, len(queries), _QUERIES_TOGETHER):
        together = range(first, min(first + _QUERIES_TOGETHER, len(queries)))
        for index in together:
            clear(top, index - first, np.inf)
        for stretch in range(0, points.n_points, _STRETCH):
            for index in together:
                slot, query, own = index - first, queries[index], values[index]
                for start in range(stretch, min(stretch + _STRETCH, points.n_points), BLOCK):
                    found = _packed_keys(points, start, query, own, metric)
                    is_point = (1 << min(points.n_points - start, BLOCK)) - 1
                    # Points come in order, so one that only ties with a full list's bound is too late.
                    nearer = bits(found < item(top.bounds, slot)) & is_point
                    if nearer:
                        offer_batch(top, slot, found, points.numbers, start, nearer)
        for index in together:
            emit(top, index - first, keys, listed, index)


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
