"""Counting real neighbours' votes, so that neither row order nor class names matter."""

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import Floats, Integers, inline, kernel

_NUDGE = 5e-13
_TIE = 1e-14  # Shares of the vote that are closer than this differ only by rounding.


@kernel
def count_at(distances: Floats, classes: Integers, edges: Floats, n_classes: int) -> Integers:
    """Per query and class, the listed neighbours at exactly that query's edge distance."""
    counts = np.zeros((len(edges), n_classes), np.int64)
    for query in range(len(edges)):
        for rank in range(distances.shape[1]):
            counts[query, classes[query, rank]] += distances[query, rank] == edges[query]
    return counts


@inline
def _count_equal_votes(
    distances: Floats, classes: Integers, at_edge: Integers, query: int, n_inside: int, shares: Floats
) -> None:
    k, n_sharing = distances.shape[1], 0
    for label in range(at_edge.shape[1]):
        n_sharing += at_edge[query, label]
        shares[query, label] = (k - n_inside) * at_edge[query, label]
    for rank in range(n_inside):
        shares[query, classes[query, rank]] += n_sharing  # Whole numbers, so that ties are exact.
    for label in range(at_edge.shape[1]):
        shares[query, label] /= k * n_sharing


@inline
def _count_weighted_votes(
    distances: Floats, classes: Integers, at_edge: Integers, weights: Floats, query: int, shares: Floats
) -> None:
    """Points at one distance share the weights of their ranks."""
    k, start, total, n_sharing = distances.shape[1], 0, 0.0, 0
    for label in range(at_edge.shape[1]):
        n_sharing += at_edge[query, label]
        shares[query, label] = 0
    while start < k:
        stop, weight = start, 0.0
        while stop < k and distances[query, stop] == distances[query, start]:
            weight += weights[query, stop]
            stop += 1
        total += weight
        if stop < k:
            for rank in range(start, stop):
                shares[query, classes[query, rank]] += weight / (stop - start)
        else:
            for label in range(at_edge.shape[1]):
                shares[query, label] += weight * at_edge[query, label] / n_sharing
        start = stop
    for label in range(at_edge.shape[1]):
        shares[query, label] /= total


@inline
def _keep_nearer(
    distances: Floats,
    classes: Integers,
    query: int,
    n_inside: int,
    leads: NDArray[np.bool_],
    nearer: Integers,
) -> int:
    """Of the classes that lead, keep those with more points at the first distance where they differ."""
    n_leading, rank = 0, 0
    for label in range(len(leads)):
        n_leading += leads[label]
    while n_leading > 1 and rank < n_inside:
        for label in range(len(leads)):
            nearer[label] = 0
        distance, best = distances[query, rank], 0
        while distances[query, rank] == distance:
            label = classes[query, rank]
            nearer[label] += leads[label]
            best, rank = max(best, nearer[label]), rank + 1
        for label in range(len(leads)):
            n_leading -= leads[label] and nearer[label] < best
            leads[label] &= nearer[label] == best
    return n_leading


@kernel
def tally(distances: Floats, classes: Integers, at_edge: Integers, weights: Floats) -> Floats:
    """Each class's share of the votes, where all points at the k-th distance share those that are left.

    `weights` is (query, rank), or empty for equal votes. Of classes that tie, the nearer gains a nudge from the
    others, so that it is the argmax.
    """
    (n_queries, k), n_classes = distances.shape, at_edge.shape[1]
    shares = np.empty((n_queries, n_classes))
    nearer, leads = np.empty(n_classes, np.int64), np.empty(n_classes, np.bool_)
    for query in range(n_queries):
        n_inside = k - 1
        while n_inside and distances[query, n_inside - 1] == distances[query, k - 1]:
            n_inside -= 1
        if weights.size:
            _count_weighted_votes(distances, classes, at_edge, weights, query, shares)
        else:
            _count_equal_votes(distances, classes, at_edge, query, n_inside, shares)
        most, n_tied = 0.0, 0
        for label in range(n_classes):
            most = max(most, shares[query, label])
        for label in range(n_classes):
            leads[label] = shares[query, label] >= most - _TIE
            n_tied += leads[label]
        if n_tied == 1:
            continue
        n_leading = _keep_nearer(distances, classes, query, n_inside, leads, nearer)
        for label in range(n_classes):
            if shares[query, label] >= most - _TIE:
                nudge = _NUDGE / n_leading if leads[label] else -_NUDGE / (n_tied - n_leading)
                shares[query, label] = most + nudge * (n_leading < n_tied)
    return shares
