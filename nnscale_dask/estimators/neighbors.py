"""The k-nearest-neighbour classifier and density."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, DensityMixin
from sklearn.utils.validation import check_is_fitted

from ..analysis.bandwidth import sample_rows
from ..core.jit import Floats, frozen
from ..core.table_traits import point_hashes
from ..core.threads import thread_count
from ..core.topk import NO_ROWS
from ..core.votes import class_totals, win_shares
from ..pairwise.checks import check_n_neighbors, is_lazy
from ..pairwise.index import NeighborIndex
from ..pairwise.metrics import Space
from ..pairwise.neighbors import Neighbors
from ..pairwise.reduction import Arrays
from ..pairwise.voting import Ballots, NeighborVotes, VotingIndex, distinct_rows
from ..theory.coefficients import log_ball_volume
from .inputs import ArgmaxMixin, features, labelled, like_queries

_TRIAL_QUERIES = 20_000
_MOST_TRIAL_NEIGHBORS = 100


def _posteriors(ballots: Ballots, weights: Any, space: Space) -> Floats:
    if weights in (None, "uniform"):
        return ballots.posteriors()
    distances, n_classes = space.report(ballots.distances), ballots.at_edge.shape[1]
    with np.errstate(divide="ignore", invalid="ignore"):
        # Points that coincide with the query take all the weight.
        sizes = (
            weights(distances)
            if callable(weights)
            else np.where(distances[:, :1] == 0, distances == 0, distances[:, :1] / distances)
        )
    is_inside = distances < distances[:, -1:]
    shared = (
        (sizes * ~is_inside).sum(axis=1, keepdims=True)
        * ballots.at_edge
        / ballots.at_edge.sum(axis=1, keepdims=True)
    )
    votes = class_totals(ballots.classes, sizes * is_inside, n_classes) + shared
    votes /= votes.sum(axis=1, keepdims=True)
    leads = votes >= votes.max(axis=1, keepdims=True) - 1e-14
    for query in np.flatnonzero(leads.sum(axis=1) > 1):
        nearest = np.where(ballots.at_edge[query], distances[query, -1], np.inf)
        np.minimum.at(nearest, ballots.classes[query], distances[query])
        wins = leads[query] & (nearest == nearest[leads[query]].min())
        votes[query] += 4e-13 * (wins / wins.sum() - leads[query] / leads[query].sum())
    return votes


@dataclass(frozen=True, eq=False)
class _WeightedVotes(NeighborVotes):
    weights: Any

    def finalize(self, state: Arrays) -> Arrays:
        return (_posteriors(Ballots(*state), self.weights, self.space),)


def _threads(n_jobs: int | None) -> int:
    """As in scikit-learn, -2 is all cores but one."""
    return thread_count(n_jobs) if n_jobs is None or n_jobs >= -1 else max(1, thread_count() + 1 + n_jobs)


class _NeighborSearch(BaseEstimator):
    """The reference set, as a kept index or as a lazy array."""

    metric: str
    p: float
    n_jobs: int | None
    n_neighbors_: int

    def _keep(self, X: Any) -> None:
        self._space = Space.named(
            self.metric, self.p if self.metric == "minkowski" else None, None, X.shape[1]
        )
        self._points, self.n_samples_fit_ = X, len(X)
        if not is_lazy(X):
            self._index = NeighborIndex(self._space.prepare(X, "X"), self._space)

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Distances and rows of the nearest training points. Without X, each leaves itself out."""
        if X is None:
            check_is_fitted(self)
        return self._nearest(None if X is None else features(self, X), n_neighbors)[
            slice(None) if return_distance else 1
        ]

    def _nearest(self, queries: Any, k: int | None) -> tuple[Any, Any]:
        k = check_n_neighbors(
            self.n_neighbors_ if k is None else k, self.n_samples_fit_, leaves_one_out=queries is None
        )
        if is_lazy(self._points) or is_lazy(queries):
            from dask import compute

            found = Neighbors(k, self._space).apply(self._points, (), queries)
            return found if queries is None or is_lazy(queries) else compute(*found)
        points, own = (
            (self._index.reference, np.arange(self.n_samples_fit_))
            if queries is None
            else (self._space.prepare(queries, "X"), NO_ROWS)
        )
        distances, rows = self._index.search(points, k, own, _threads(self.n_jobs))
        return self._space.report(distances), rows


class KNeighborsClassifier(ArgmaxMixin, ClassifierMixin, _NeighborSearch):
    """A vote of the exact nearest neighbours, which neither row order nor class names can change.

    Points tied at the k-th distance share the votes that are left. A tied vote goes to the nearer
    class, whose posterior gains under 1e-12.

    Parameters
    ----------
    n_neighbors : int, "sqrt" or "loo"
        "loo" takes the k with the least leave-one-out error, up to 100.
    weights : "uniform", "distance" or callable
    metric, p
        As in `kneighbors`.
    algorithm, leaf_size, metric_params
        For code written for scikit-learn. The route is chosen from the data, and `metric_params` must be empty.
    n_jobs : int, optional
        By default, all cores.

    Attributes
    ----------
    n_neighbors_ : int
    loo_errors_ : (largest k tried,), only for "loo"

    Examples
    --------
    >>> KNeighborsClassifier(2).fit([[1], [5]], ["b", "a"]).predict([[0]]).tolist()
    ['b']
    """

    def __init__(
        self,
        n_neighbors: int | str = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.weights, self.algorithm, self.leaf_size = (
            n_neighbors,
            weights,
            algorithm,
            leaf_size,
        )
        self.p, self.metric, self.metric_params, self.n_jobs = p, metric, metric_params, n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        if not callable(self.weights) and self.weights not in (None, "uniform", "distance"):
            raise ValueError(
                f"weights must be 'uniform', 'distance' or a function, but got {self.weights!r}."
            )
        if self.metric_params:
            raise ValueError("metric_params is not supported. Pass p, or scale the features first.")
        X, self.classes_, self._numbers = labelled(self, X, y)
        self._keep(X)
        if not is_lazy(X):
            self._voting = VotingIndex(self._index, self._numbers, len(self.classes_))
        if self.n_neighbors == "loo":
            self.loo_errors_ = self._leave_one_out()
            self.n_neighbors_ = 1 + int(self.loo_errors_.round(12).argmin())
        else:
            wanted = round(math.sqrt(len(X))) if self.n_neighbors == "sqrt" else self.n_neighbors
            self.n_neighbors_ = check_n_neighbors(wanted, np.iinfo(int).max, leaves_one_out=False)
        return self

    def _leave_one_out(self) -> Floats:
        """One search serves every k. A large table has a sample of its rows queried, picked by content."""
        points, numbers = sample_rows(self._points, self._numbers)
        if len(points) < 2:
            raise ValueError("Leaving one out needs more than 1 sample. Give n_neighbors as a number.")
        voting = (
            self._voting
            if not is_lazy(self._points)
            else VotingIndex(
                NeighborIndex(self._space.prepare(points, "X"), self._space), numbers, len(self.classes_)
            )
        )
        rows = np.argsort(point_hashes(points.astype(float)))[:_TRIAL_QUERIES]
        most = min(len(points) - 1, _MOST_TRIAL_NEIGHBORS, 10 + 2 * math.isqrt(len(points)))
        ballots = voting.ballots(
            frozen(voting.index.reference[rows], voting.index.reference.dtype),
            most,
            rows,
            _threads(self.n_jobs),
        )
        errors = np.empty(most)
        for k in range(1, most + 1):
            nearer = Ballots(
                ballots.distances[:, :k],
                ballots.classes[:, :k],
                ballots.counts_at(ballots.distances[:, k - 1]),
            )
            errors[k - 1] = (
                1
                - win_shares(_posteriors(nearer, self.weights, self._space))[
                    np.arange(len(rows)), numbers[rows]
                ].mean()
            )
        return errors

    def predict_proba(self, X: Any) -> Any:
        """The posteriors k_i / k, in the order of `classes_`."""
        queries = features(self, X)
        k = check_n_neighbors(self.n_neighbors_, self.n_samples_fit_, leaves_one_out=False)
        if is_lazy(self._points) or is_lazy(queries):
            votes = _WeightedVotes(k, self._space, np.arange(len(self.classes_)), self.weights)
            return like_queries(votes.apply(self._points, [self._numbers], queries)[0], queries)
        return _posteriors(
            self._voting.ballots(self._space.prepare(queries, "X"), k, n_threads=_threads(self.n_jobs)),
            self.weights,
            self._space,
        )


class KNeighborsDensity(DensityMixin, _NeighborSearch):
    """The density (k - 1) / (M V), where V is the volume of the ball that holds k of the M points.

    Its integral diverges, so it serves for values at points and not as a distribution.

    Parameters
    ----------
    n_neighbors : int or "sqrt"
    unbiased : bool
        False gives the lecture's k / (M V), which is too high by k / (k - 1).
    p : float
        The Minkowski power of the ball.

    Attributes
    ----------
    n_neighbors_ : int
    resolution_ : float
        The radius used where k copies lie on the query: half the usual gap between distinct points.
    """

    metric = "minkowski"

    def __init__(
        self,
        n_neighbors: int | str = "sqrt",
        *,
        unbiased: bool = True,
        p: float = 2,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.unbiased, self.p, self.n_jobs = n_neighbors, unbiased, p, n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        self._keep(X := features(self, X, fitting=True))
        sample = self._space.prepare(sample_rows(X)[0][:: len(X) // _TRIAL_QUERIES + 1], "X")
        distinct = sample[distinct_rows(sample)[0]]
        if len(distinct) < 2:
            raise ValueError(
                "The data are 1 sample, or copies of it, and have no density. Give distinct rows."
            )
        self.resolution_ = float(np.median(Neighbors(1, self._space).apply(distinct, (), None)[0])) / 2
        wanted = max(2, round(math.sqrt(len(X)))) if self.n_neighbors == "sqrt" else self.n_neighbors
        self.n_neighbors_ = check_n_neighbors(wanted, len(X), leaves_one_out=False)
        if self.unbiased and self.n_neighbors_ == 1:
            raise ValueError(
                "With n_neighbors = 1, (k - 1) / (M V) is zero. Raise it, or pass unbiased=False."
            )
        return self

    def score_samples(self, X: Any) -> Any:
        """The log density at each row."""
        radii = self._nearest(features(self, X), None)[0][:, -1]
        log_volumes = log_ball_volume(self.n_features_in_, self._space.power) + self.n_features_in_ * np.log(
            radii + (radii == 0) * self.resolution_
        )
        return math.log((self.n_neighbors_ - self.unbiased) / self.n_samples_fit_) - log_volumes

    def score(self, X: Any, y: Any = None) -> float:
        """The sum of the log densities."""
        return float(self.score_samples(X).sum())
