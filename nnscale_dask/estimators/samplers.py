"""Smaller reference sets: editing, condensing and vector quantisation, under Euclidean distance."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing, check_random_state

from ..core.condensing import condense
from ..core.distance import BLOCK
from ..core.jit import Floats, Integers
from ..core.tree_search import make_metric
from ..pairwise.checks import check_n_neighbors, finite_points
from ..pairwise.metrics import Space
from ..pairwise.neighbors import kneighbors
from ..pairwise.voting import NeighborVotes, distinct_rows
from .inputs import labelled


class _Sampler(BaseEstimator):
    def fit(self, X: Any, y: Any) -> Self:
        self.fit_resample(X, y)
        return self

    def _read(self, X: Any, y: Any) -> tuple[Floats, Integers]:
        points, self.classes_, numbers = labelled(self, X, y)
        return finite_points(np.asarray(points), "X"), numbers

    def _subset(self, X: Any, y: Any, rows: Integers) -> tuple[Any, Any]:
        self.sample_indices_ = rows
        kept_X, kept_y = (
            _safe_indexing(data if hasattr(data, "iloc") else np.asarray(data), rows) for data in (X, y)
        )
        return kept_X, kept_y


class EditedNearestNeighbors(_Sampler):
    """Wilson's editing: drop each row, of any class, that a vote of the other rows misclassifies.

    A class that would lose every row keeps them all, since it could never be predicted again.

    Attributes
    ----------
    sample_indices_ : the rows kept
    spared_classes_ : the classes kept whole for that reason
    """

    def __init__(self, n_neighbors: int = 3, *, n_jobs: int | None = None) -> None:
        self.n_neighbors = n_neighbors
        self.n_jobs = n_jobs

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        points, numbers = self._read(X, y)
        k = check_n_neighbors(self.n_neighbors, len(points), leaves_one_out=True)
        votes = NeighborVotes(k, Space(), np.arange(len(self.classes_)))
        (posteriors,) = votes.apply(points, [numbers], None, self.n_jobs)
        is_kept = posteriors[np.arange(len(points)), numbers] == posteriors.max(axis=1)
        is_spared = np.bincount(numbers, is_kept) == 0
        self.spared_classes_ = self.classes_[is_spared]
        return self._subset(X, y, np.flatnonzero(is_kept | is_spared[numbers]))


class CondensedNearestNeighbors(_Sampler):
    """Hart's condensing: rows with which 1-NN classifies every training row rightly, conflicting twins aside.

    Rows are visited in a random order. Time grows as the rows times the rows kept.

    Attributes
    ----------
    sample_indices_ : the rows kept
    """

    def __init__(self, random_state: Any = 0) -> None:
        self.random_state = random_state

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        points, numbers = self._read(X, y)
        order = check_random_state(self.random_state).permutation(len(points))
        scaled = np.ldexp(
            points[order], 480 - np.frexp(abs(points).max())[1], dtype=float
        )  # The widest range for squares.
        values = np.ascontiguousarray(np.pad(scaled, ((0, BLOCK), (0, 0))).T)
        is_kept = condense(
            values, np.pad(numbers[order], (0, BLOCK)), len(points), make_metric(2, None, len(values))
        )
        return self._subset(X, y, np.sort(order[is_kept]))


class VectorQuantizer(_Sampler):
    """k-means prototypes for each class, refined by batches of learning vector quantisation (LVQ1).

    Parameters
    ----------
    n_prototypes : int
        Per class; a class with fewer distinct rows keeps those.
    n_epochs : int
        The epoch with the least training error is kept, so refining never does harm there.
    learning_rate : float
        The share of its rows' mean pull by which a prototype moves in the first epoch.

    Attributes
    ----------
    prototypes_, labels_
    """

    def __init__(
        self,
        n_prototypes: int = 20,
        *,
        n_epochs: int = 30,
        learning_rate: float = 0.5,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_prototypes, self.n_epochs = n_prototypes, n_epochs
        self.learning_rate, self.random_state = learning_rate, random_state
        self.n_jobs = n_jobs

    def _centres(self, points: Floats, rng: Any) -> Floats:
        from sklearn.cluster import KMeans

        firsts, numbers = distinct_rows(points)
        if len(firsts) <= self.n_prototypes:
            return points[firsts]
        return (
            KMeans(self.n_prototypes, random_state=rng)
            .fit(points[firsts], sample_weight=np.bincount(numbers))
            .cluster_centers_
        )

    def _refined(self, prototypes: Floats, owners: Integers, points: Floats, numbers: Integers) -> Floats:
        from scipy import sparse

        fewest_errors, best, starts = np.inf, prototypes, np.arange(len(points) + 1)
        for epoch in range(self.n_epochs + 1):
            nearest = kneighbors(prototypes, points, n_jobs=self.n_jobs)[1][:, 0]
            is_wrong = owners[nearest] != numbers
            if is_wrong.sum() < fewest_errors:
                fewest_errors, best = is_wrong.sum(), prototypes
            pulls = 1.0 - 2 * is_wrong
            net, total = (np.bincount(nearest, values, len(owners))[:, None] for values in (pulls, None))
            towards = sparse.csc_array((pulls, nearest, starts), (len(owners), len(points))) @ points
            rate = self.learning_rate * (1 - epoch / (self.n_epochs + 1))
            prototypes = prototypes + rate * ((towards - net * prototypes) / total.clip(1))
        return best

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        if not (
            isinstance(self.n_prototypes, int | np.integer) and self.n_prototypes >= 1 and self.n_epochs >= 0
        ):
            raise ValueError("n_prototypes must be a whole number of at least 1, and n_epochs at least 0.")
        points, numbers = self._read(X, y)
        rng = check_random_state(self.random_state)
        by_class = [
            self._centres(points[numbers == number].astype(float), rng)
            for number in range(len(self.classes_))
        ]
        owners = np.repeat(np.arange(len(by_class)), list(map(len, by_class)))
        self.prototypes_ = self._refined(np.concatenate(by_class), owners, points, numbers)
        self.labels_ = self.classes_[owners]
        kept_X = type(X)(self.prototypes_, columns=X.columns) if hasattr(X, "iloc") else self.prototypes_
        is_series = hasattr(y, "iloc") and y.ndim == 1
        return kept_X, type(y)(self.labels_, name=y.name) if is_series else self.labels_
