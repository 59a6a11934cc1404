"""Smaller reference sets: editing, condensing and vector quantisation."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing, check_random_state

from ..cores import thread_count
from ..kernels.runtime.jit import Floats, Integers, frozen
from ..kernels.runtime.threads import in_parts
from ..kernels.search.condensing import condense
from ..kernels.search.distance import BLOCK
from ..kernels.search.prototypes import gather_pulls
from ..kernels.search.tree_search import make_metric
from ..pairwise.arrays import Points, TableLike
from ..pairwise.checks import check_n_neighbors, finite_points
from ..pairwise.metrics import Space
from ..pairwise.row_order import in_one_order
from ..pairwise.ties import distinct_rows
from ..pairwise.voting import NeighborVotes
from .inputs import Seed, TakesSparse, expanded, labelled

_Resampled = tuple[Any, Any]  # Of the kinds that X and y were given as.

_PART_ROWS = 4096
_SEED_ROWS = 50  # Per prototype, to seed k-means from.
_MOST_LLOYD_STEPS, _SETTLED = 25, 1e-4  # The defaults of FAISS and of scikit-learn.


class _Sampler(TakesSparse, BaseEstimator, ABC):
    def fit(self, X: TableLike, y: ArrayLike) -> Self:
        self.fit_resample(X, y)
        return self

    def fit_resample(self, X: TableLike, y: ArrayLike) -> _Resampled:
        """Smaller X and y, in memory, and as frames if they were given so."""
        X, y = (data.compute() if hasattr(data, "dask") else data for data in in_one_order(X=X, y=y))
        points, self.classes_, numbers = labelled(self, X, y)
        return self._resample(X, y, finite_points(expanded(points), "X"), numbers)

    @abstractmethod
    def _resample(self, X: TableLike, y: ArrayLike, points: Points, numbers: Integers) -> _Resampled: ...

    def _subset(self, X: TableLike, y: ArrayLike, rows: Integers) -> _Resampled:
        self.sample_indices_ = rows
        X = X.tocsr() if hasattr(X, "tocsr") else X if hasattr(X, "iloc") else np.asarray(X)
        return _safe_indexing(X, rows), _safe_indexing(y if hasattr(y, "iloc") else np.asarray(y), rows)


class EditedNearestNeighbors(_Sampler):
    """Wilson's editing: drop each row, of any class, that a vote of the other rows misclassifies.

    A class that would lose every row keeps them all, since it could never be predicted again.

    Parameters
    ----------
    n_neighbors : int
        The k of the vote.
    metric, p
        As in `kneighbors`.
    n_jobs : int, optional
        The number of threads. By default, all cores.

    Attributes
    ----------
    sample_indices_ : array of int
        The rows that were kept.
    spared_classes_ : array
        The classes that were kept whole because they would have lost every row.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> X, y = [[0], [1], [2], [3], [4], [10], [11], [12]], list("aabaabbb")
    >>> nn.EditedNearestNeighbors().fit(X, y).sample_indices_.tolist()
    [0, 1, 3, 4, 5, 6, 7]
    """

    def __init__(
        self,
        n_neighbors: int = 3,
        *,
        metric: str = "euclidean",
        p: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.metric, self.p = n_neighbors, metric, p
        self.n_jobs = n_jobs

    def _resample(self, X: TableLike, y: ArrayLike, points: Points, numbers: Integers) -> _Resampled:
        k = check_n_neighbors(self.n_neighbors, len(points), leaves_one_out=True)
        space = Space.named(self.metric, self.p, None, points.shape[1])
        votes = NeighborVotes(k, space, np.arange(len(self.classes_)))
        (posteriors,) = votes.apply(points, [numbers], None, self.n_jobs)
        is_kept = posteriors[np.arange(len(points)), numbers] == posteriors.max(axis=1)
        is_spared = np.bincount(numbers, is_kept) == 0
        self.spared_classes_ = self.classes_[is_spared]
        return self._subset(X, y, np.flatnonzero(is_kept | is_spared[numbers]))


class CondensedNearestNeighbors(_Sampler):
    """Hart's condensing: rows with which 1-NN classifies every training row rightly, conflicting twins aside.

    Rows are visited in a random order. Time grows as the rows times the rows kept.

    Parameters
    ----------
    random_state : int, RandomState or None
        Seeds the order of the rows.
    metric, p
        As in `kneighbors`, with a Minkowski power of 1, 2 or infinity.

    Attributes
    ----------
    sample_indices_ : array of int
        The rows that were kept.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> X, y = [[0], [1], [2], [10], [11], [12]], list("aaabbb")
    >>> kept_X, kept_y = nn.CondensedNearestNeighbors().fit_resample(X, y)
    >>> kept_y.tolist()
    ['a', 'b']
    """

    def __init__(self, random_state: Seed = 0, *, metric: str = "euclidean", p: float | None = None) -> None:
        self.random_state, self.metric, self.p = random_state, metric, p

    def _resample(self, X: TableLike, y: ArrayLike, points: Points, numbers: Integers) -> _Resampled:
        space = Space.named(self.metric, self.p, None, points.shape[1])
        if space.power not in (1, 2, np.inf):  # Higher powers of the gaps would overflow or vanish.
            raise ValueError(f"Condensing takes a Minkowski power of 1, 2 or infinity, but got {self.p}.")
        order = check_random_state(self.random_state).permutation(len(points))
        prepared = space.prepare(points, "X")[order]
        # This leaves the widest range for squares.
        scaled = np.ldexp(prepared, 480 - np.frexp(abs(prepared).max())[1], dtype=float)
        values = np.ascontiguousarray(np.pad(scaled, ((0, BLOCK), (0, 0))).T)
        is_kept = condense(
            values,
            np.pad(numbers[order], (0, BLOCK)),
            len(points),
            make_metric(space.power, None, len(values)),
        )
        return self._subset(X, y, np.sort(order[is_kept]))


class VectorQuantizer(_Sampler):
    """k-means prototypes for each class, refined by batches of learning vector quantisation (LVQ1).

    Its distance is Euclidean, since a prototype is a mean.

    Parameters
    ----------
    n_prototypes : int
        Per class; a class with fewer distinct rows keeps those.
    n_epochs : int
        The epoch with the least training error is kept, so refining never does harm there.
    learning_rate : float
        The share of its rows' mean pull by which a prototype moves in the first epoch.
    random_state : int, RandomState or None
        Seeds k-means.
    n_jobs : int, optional
        The number of threads. By default, all cores.

    Attributes
    ----------
    prototypes_ : (n_kept, n_features) array
        The prototypes of all the classes.
    labels_ : (n_kept,) array
        The class of each prototype.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> X, y = [[0], [1], [2], [10], [11], [12]], list("aaabbb")
    >>> nn.VectorQuantizer(n_prototypes=1).fit(X, y).prototypes_.round(6).tolist()
    [[1.0], [11.0]]
    """

    def __init__(
        self,
        n_prototypes: int = 20,
        *,
        n_epochs: int = 30,
        learning_rate: float = 0.5,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_prototypes, self.n_epochs = n_prototypes, n_epochs
        self.learning_rate, self.random_state = learning_rate, random_state
        self.n_jobs = n_jobs

    def _step(
        self, prototypes: Floats, owners: Integers, points: Floats, numbers: Integers
    ) -> tuple[Floats, int]:
        """The mean pull on each prototype, and how many rows the prototypes get right."""
        pull = partial(gather_pulls, points, numbers, frozen(prototypes), owners)
        starts = range(0, len(points), _PART_ROWS)  # Fixed, so that threads change no digit.

        def gather(first: int, last: int) -> list[Floats]:
            return [pull(start, min(start + _PART_ROWS, len(points))) for start in starts[first:last]]

        seconds = 5e-11 * points.size * len(prototypes)
        parts = in_parts(gather, len(starts), thread_count(self.n_jobs), seconds)
        sums = np.sum([one for part in parts for one in part], axis=0)
        towards, net, total = sums[:, :-2], sums[:, -2:-1], sums[:, -1:]
        return (towards - net * prototypes) / total.clip(1), int(net.sum() + total.sum()) // 2

    def _centres(self, points: Floats, rng: np.random.RandomState) -> Floats:
        """Lloyd's k-means."""
        from sklearn.cluster import kmeans_plusplus

        seeds = points[rng.permutation(len(points))[: _SEED_ROWS * self.n_prototypes]]
        firsts = distinct_rows(seeds)[0]
        if len(firsts) <= self.n_prototypes:
            seeds = points[distinct_rows(points)[0]]
            if len(seeds) <= self.n_prototypes:
                return seeds
        centres = kmeans_plusplus(seeds, self.n_prototypes, random_state=rng)[0]
        owners, numbers = np.zeros(len(centres), np.int64), np.zeros(len(points), np.int64)
        tolerance = _SETTLED * seeds.var(axis=0).mean()
        for _ in range(_MOST_LLOYD_STEPS):
            moves, _ = self._step(centres, owners, points, numbers)
            centres = centres + moves
            if np.sum(moves**2) <= tolerance:
                break
        return centres

    def _refined(self, prototypes: Floats, owners: Integers, points: Floats, numbers: Integers) -> Floats:
        most_right, best = -1, prototypes
        for epoch in range(self.n_epochs + 1):
            moves, n_right = self._step(prototypes, owners, points, numbers)
            if n_right > most_right:
                most_right, best = n_right, prototypes
            prototypes = prototypes + self.learning_rate * (1 - epoch / (self.n_epochs + 1)) * moves
        return best

    def _resample(self, X: Any, y: Any, points: Points, numbers: Integers) -> _Resampled:
        if not (
            isinstance(self.n_prototypes, int | np.integer) and self.n_prototypes >= 1 and self.n_epochs >= 0
        ):
            raise ValueError("n_prototypes must be a whole number of at least 1, and n_epochs at least 0.")
        rows, rng = frozen(points), check_random_state(self.random_state)
        by_class = [
            self._centres(frozen(rows[numbers == number]), rng) for number in range(len(self.classes_))
        ]
        owners = np.repeat(np.arange(len(by_class)), list(map(len, by_class)))
        self.prototypes_ = self._refined(np.concatenate(by_class), owners, rows, numbers)
        self.labels_ = self.classes_[owners]
        kept_X = type(X)(self.prototypes_, columns=X.columns) if hasattr(X, "iloc") else self.prototypes_
        is_series = hasattr(y, "iloc") and y.ndim == 1
        return kept_X, type(y)(self.labels_, name=y.name) if is_series else self.labels_
