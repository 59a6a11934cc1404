"""Counting real neighbours' votes, so that neither row order nor class names matter."""

import numpy as np

from .jit import Floats, Integers, kernel

_NUDGE = 5e-13


@kernel
def count_at(distances: Floats, classes: Integers, edges: Floats, n_classes: int) -> Integers:
    """Per query and class, the listed neighbours at exactly that query's edge distance."""
    counts = np.zeros((len(edges), n_classes), np.int64)
    for query in range(len(edges)):
        for rank in range(distances.shape[1]):
            counts[query, classes[query, rank]] += distances[query, rank] == edges[query]
    return counts


@kernel
def tally(distances: Floats, classes: Integers, at_edge: Integers) -> Floats:
    """Posteriors k_i / k, where all points at the k-th distance share the votes that are left.

    Of classes that tie, the one with more points at the first distance where they differ gains a
    nudge from the others, so that it is the argmax.
    """
    (n_queries, k), n_classes = distances.shape, at_edge.shape[1]
    posteriors = np.empty((n_queries, n_classes))
    votes, nearer, leads = (
        np.empty(n_classes, np.int64),
        np.empty(n_classes, np.int64),
        np.empty(n_classes, np.bool_),
    )
    for query in range(n_queries):
        n_inside, n_sharing = 0, at_edge[query].sum()
        votes[:] = 0
        while distances[query, n_inside] < distances[query, k - 1]:
            votes[classes[query, n_inside]] += n_sharing  # Whole numbers, so that ties are exact.
            n_inside += 1
        for label in range(n_classes):
            votes[label] += (k - n_inside) * at_edge[query, label]
            posteriors[query, label] = votes[label] / (k * n_sharing)
        most, n_tied = votes.max(), 0
        for label in range(n_classes):
            leads[label] = votes[label] == most
            n_tied += leads[label]
        n_leading, rank = n_tied, 0
        while n_leading > 1 and rank < n_inside:
            nearer[:], distance, best = 0, distances[query, rank], 0
            while distances[query, rank] == distance:
                label = classes[query, rank]
                nearer[label] += leads[label]
                best, rank = max(best, nearer[label]), rank + 1
            for label in range(n_classes):
                n_leading -= leads[label] and nearer[label] < best
                leads[label] &= nearer[label] == best
        for label in range(n_classes if n_leading < n_tied else 0):
            if votes[label] == most:
                posteriors[query, label] += (
                    _NUDGE / n_leading if leads[label] else -_NUDGE / (n_tied - n_leading)
                )
    return posteriors
