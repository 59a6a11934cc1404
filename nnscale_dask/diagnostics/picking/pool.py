"""One pass over a pool of any size, which keeps as many rows as a model can judge in memory."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...cores import thread_count
from ...curves.rows import LabelledPoints, sample_size
from ...kernels.runtime.jit import Floats, Integers, frozen
from ...pairwise.index import NeighborIndex
from ...pairwise.metrics import Space

PIECE_VALUES = 2**22
_CANDIDATES_A_PICK = 20
_SIEVE_VOTERS = 6
_SIEVE_VALUES = 2**19  # Of the labelled rows that each row of the pool is compared with.
_LEAST_WEIGHT = 0.1  # Of the mismatch of two random rows. Neighbours may agree where the model doubts.


class Shortlist(NamedTuple):
    places: Integers  # In the pool.
    points: Floats
    keys: Floats

    @classmethod
    def best_of(cls, parts: Iterable["Shortlist"], size: int) -> "Shortlist":
        places, points, keys = map(np.concatenate, zip(*parts, strict=True))
        best = np.argsort(keys)[:size]
        return cls(places[best], points[best], keys[best])


class _Sieve:
    """It weighs a row by how far the labels of its neighbours differ."""

    def __init__(self, table: LabelledPoints, n_pool: int, rng: np.random.Generator) -> None:
        rows = rng.permutation(len(table.points))[: max(_SIEVE_VALUES // table.points.shape[1], 100)]
        self._target, self._k = table.target.take(rows), min(_SIEVE_VOTERS, len(rows))
        self._index = NeighborIndex(frozen(table.points[rows]), Space(), n_pool)
        places = np.arange(len(rows))
        self._least = _LEAST_WEIGHT * (self._target.mismatch(places, np.roll(places, 1)).mean() or 1)

    def weights(self, points: Floats) -> Floats:
        voters = self._index.search(frozen(points), self._k, n_threads=thread_count())[1]
        return self._least + self._target.mismatch(voters[:, :, None], voters[:, None]).mean(axis=(1, 2))


def shortlist(
    pieces: Iterable[Floats], n_pool: int, table: LabelledPoints, count: int, seed: int
) -> Shortlist:
    """A pool that is small enough is kept whole, and of a larger one a weighted sample is drawn. Both are shuffled.

    The least of exponential keys, each divided by its weight, are such a sample (Efraimidis and Spirakis, 2006).
    """
    size = max(2 * sample_size(table.points.shape[1]), _CANDIDATES_A_PICK * count)
    rng = np.random.default_rng(seed)
    sieve = _Sieve(table, n_pool, rng) if n_pool > size else None
    parts: list[Shortlist] = []
    start, bar = 0, np.inf
    for points in pieces:
        keys = rng.exponential(size=len(points)) / (sieve.weights(points) if sieve else 1)
        kept = np.flatnonzero(keys < bar)
        parts.append(Shortlist(start + kept, points[kept], keys[kept]))
        start += len(points)
        if sum(len(part.keys) for part in parts) > 2 * size:
            parts = [Shortlist.best_of(parts, size)]
            bar = parts[0].keys[-1]
    return Shortlist.best_of(parts, size)
