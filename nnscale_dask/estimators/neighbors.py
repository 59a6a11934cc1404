"""The k-nearest-neighbour classifier, regressor and density."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import neighbors
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from ..cores import thread_count
from ..kernels.losses.expected_votes import win_shares
from ..kernels.losses.hashes import point_hashes
from ..kernels.runtime.jit import Floats, Integers, frozen
from ..pairwise.arrays import Array, Matrix, MaybeLazy, Points, TableLike
from ..pairwise.averaging import AveragingIndex, NeighborMeans, Readings
from ..pairwise.checks import check_n_neighbors, positive_per_feature
from ..pairwise.dispatch import reduce
from ..pairwise.index import NeighborIndex
from ..pairwise.metrics import Space
from ..pairwise.neighbors import Neighbors
from ..pairwise.row_order import in_one_order
from ..pairwise.ties import distinct_rows
from ..pairwise.voting import (
    Ballots,
    NeighborVotes,
    VotingIndex,
    Weighting,
    Weights,
    listed_ballots,
)
from .bandwidth import sample_rows
from .inputs import (
    ScoresInOneOrder,
    features,
    is_held,
    label_columns,
    like_queries,
    likeliest,
    numbered,
    value_columns,
)
from .search import DropInSearch, NeighborSearch

_TRIAL_QUERIES = 20_000
_MOST_TRIAL_NEIGHBORS = 100
_ANY_COUNT = np.iinfo(int).max
_NOT_GIVEN = "not given"
_ROUNDING = 1e-12  # Errors that are closer than this share are equal, and the smaller k wins.


class _Trial(NamedTuple):
    """Rows to leave out in turn. One search of them serves every k up to `most`."""

    among: NeighborIndex
    targets: Array  # Of every row in the index.
    rows: Integers
    queries: Points
    most: int


class _NeighborPredictor(ScoresInOneOrder, DropInSearch):
    """What the classifier and the regressor share: the choice of k, and the weights."""

    n_neighbors: int | str
    weights: Weights
    n_features_in_: int
    loo_errors_: Floats

    def _learn(self, X: TableLike) -> None:
        super()._learn(X)
        self._weighting()
        if hasattr(self, "loo_errors_"):
            del self.loo_errors_
        if self._is_precomputed and self.n_neighbors == "loo":
            raise ValueError(
                "n_neighbors='loo' needs the features, and not precomputed distances. Give a number."
            )

    def _weighting(self) -> Weighting:
        return Weighting.named(self.weights, self._space, self.n_features_in_)

    @property
    def _n_neighbors(self) -> int | str:
        if self.n_neighbors == "loo":
            if not hasattr(self, "loo_errors_"):
                raise NotFittedError("With n_neighbors='loo', k is chosen by fit(X, y). Call that first.")
            return 1 + int(np.argmax(self.loo_errors_ <= self.loo_errors_.min() * (1 + _ROUNDING)))
        return round(math.sqrt(self.n_samples_fit_)) if self.n_neighbors == "sqrt" else self.n_neighbors

    @property
    def n_neighbors_(self) -> int:
        check_is_fitted(self)
        return int(self._n_neighbors)

    def _trial(self, targets: Array) -> _Trial:
        """A large table has a sample of its rows queried, picked by content."""
        points, targets = sample_rows(self._points, targets)
        if len(points) < 2:
            raise ValueError("Leaving one out needs more than 1 sample. Give n_neighbors as a number.")
        index = (
            self._index
            if is_held(self._points)
            else NeighborIndex(self._space.prepare(points, "X"), self._space)
        )
        rows = np.argsort(point_hashes(points.astype(float, copy=False)))[:_TRIAL_QUERIES]
        most = min(len(points) - 1, _MOST_TRIAL_NEIGHBORS, 10 + 2 * math.isqrt(len(points)))
        return _Trial(index, targets, rows, frozen(index.reference[rows], index.reference.dtype), most)


class KNeighborsClassifier(_NeighborPredictor, neighbors.KNeighborsClassifier):
    """A vote of the exact nearest neighbours, which neither row order nor class names can change.

    Points tied at the k-th distance share the votes that are left. A tied vote goes to the nearer
    class, whose posterior gains under 1e-12. With X=None, each training row is classified by the others.

    Parameters
    ----------
    n_neighbors : int, "sqrt" or "loo"
        "loo" takes the k with the least leave-one-out error, up to 100.
    weights : "uniform", "distance", "samworth" or callable
        "samworth" weighs by rank, optimally for the number of features. Infinite weights take the whole vote.
    metric, p
        As in `kneighbors`, or "precomputed".
    algorithm, leaf_size, metric_params
        For code written for scikit-learn. The route is chosen from the data.
    n_jobs : int, optional
        By default, all cores.

    Attributes
    ----------
    n_neighbors_ : int
        The k in use.
    loo_errors_ : (largest k tried,) array
        The leave-one-out error of each k, only for "loo".

    Examples
    --------
    >>> KNeighborsClassifier(2).fit([[1], [5]], ["b", "a"]).predict([[0]]).tolist()
    ['b']
    """

    def fit(self, X: TableLike, y: ArrayLike = _NOT_GIVEN) -> Self:
        """Without y it only searches, as samplers such as SMOTE ask of it."""
        is_labelled = not (isinstance(y, str) and y == _NOT_GIVEN)
        X, y = in_one_order(X=X, y=y if is_labelled else None)
        self._learn(X)
        self._outputs: list[tuple[Array, Integers]] = []
        if is_labelled:
            self._learn_labels(label_columns(y, self.n_samples_fit_, allows_several=True))
        check_n_neighbors(self._n_neighbors, _ANY_COUNT, leaves_one_out=False)
        return self

    def _learn_labels(self, columns: Array) -> None:
        self._outputs = [numbered(column) for column in columns.T]
        self.outputs_2d_ = len(self._outputs) > 1
        self.classes_ = self._per_output([classes for classes, _ in self._outputs])
        if self._has_index_for(None):
            self._voters = [
                VotingIndex(self._index, numbers, len(classes)) for classes, numbers in self._outputs
            ]
        if self.n_neighbors == "loo":
            self.loo_errors_ = np.mean([self._leave_one_out(*output) for output in self._outputs], axis=0)

    def _per_output(self, values: Sequence[MaybeLazy]) -> Any:
        return values if self.outputs_2d_ else values[0]

    def _leave_one_out(self, classes: Array, numbers: Integers) -> Floats:
        index, numbers, rows, queries, most = self._trial(numbers)
        ballots = VotingIndex(index, numbers, len(classes)).ballots(
            queries, most, rows, thread_count(self.n_jobs)
        )
        errors = np.empty(most)
        for k in range(1, most + 1):
            at_edge = ballots.counts_at(ballots.distances[:, k - 1])
            posteriors = Ballots(ballots.distances[:, :k], ballots.classes[:, :k], at_edge).posteriors(
                self._weighting()
            )
            errors[k - 1] = 1 - win_shares(posteriors)[np.arange(len(rows)), numbers[rows]].mean()
        return errors

    def _posteriors(self, X: TableLike | None) -> list[MaybeLazy]:
        queries = self._queries(X)
        if not self._outputs:
            raise NotFittedError("This classifier was fitted without labels. Call fit(X, y).")
        k, weighting = self._checked_k(self._n_neighbors, queries), self._weighting()
        if self._is_precomputed:
            lists = self._given_lists(queries, k)
            ballots = (listed_ballots(lists, k, numbers, len(classes)) for classes, numbers in self._outputs)
            return [one.posteriors(weighting) for one in ballots]
        if self._has_index_for(queries):
            (points, own), n_threads = self._prepared(queries), thread_count(self.n_jobs)
            found = self._index.search(points, k + 1, own, n_threads)
            return [
                voter.ballots(points, k, own, n_threads, found).posteriors(weighting)
                for voter in self._voters
            ]
        posteriors = []
        for classes, numbers in self._outputs:
            votes = NeighborVotes(k, self._space, np.arange(len(classes)), weighting)
            (shares,) = reduce(votes, self._points, [numbers], queries, self.n_jobs)
            posteriors.append(shares if queries is None else like_queries(shares, queries))
        return posteriors

    def predict_proba(self, X: TableLike | None) -> Any:
        """Each class's share of the vote, in the order of `classes_`. With several outputs, a list of those."""
        return self._per_output(self._posteriors(X))

    def predict(self, X: TableLike | None) -> MaybeLazy:
        """The class with the largest posterior, for each output."""
        posteriors = self._posteriors(X)
        labels = [
            likeliest(shares, classes) for shares, (classes, _) in zip(posteriors, self._outputs, strict=True)
        ]
        return np.stack(labels, axis=1) if self.outputs_2d_ else labels[0]


class KNeighborsRegressor(_NeighborPredictor, neighbors.KNeighborsRegressor):
    """The mean of the exact nearest neighbours' values, for one output or several.

    Points tied at the k-th distance share the places that are left, so row order changes nothing.
    With X=None, each training row is predicted from the others.

    Parameters
    ----------
    n_neighbors : int, "sqrt" or "loo"
        "loo" takes the k with the least leave-one-out squared error, up to 100.
    weights, metric, p, algorithm, leaf_size, metric_params, n_jobs
        As in `KNeighborsClassifier`.

    Attributes
    ----------
    n_neighbors_ : int
        The k in use.
    loo_errors_ : (largest k tried,) array
        The mean squared error of each k over the rows and the outputs, only for "loo".

    Examples
    --------
    >>> KNeighborsRegressor(2).fit([[0], [2], [-2]], [10, 20, 40]).predict([[0]])
    array([20.])
    """

    def fit(self, X: TableLike, y: ArrayLike) -> Self:
        X, y = in_one_order(X=X, y=y)
        self._learn(X)
        values = value_columns(y, self.n_samples_fit_)
        self._is_vector, self._values = values.ndim == 1, values.reshape(len(values), -1)
        if self._has_index_for(None):
            self._averager = AveragingIndex(self._index, self._values)
        if self.n_neighbors == "loo":
            self.loo_errors_ = self._leave_one_out()
        check_n_neighbors(self._n_neighbors, _ANY_COUNT, leaves_one_out=False)
        return self

    def _leave_one_out(self) -> Floats:
        index, values, rows, queries, most = self._trial(self._values)
        readings = AveragingIndex(index, values).readings(queries, most, rows, thread_count(self.n_jobs))
        predictions = readings.means_for(range(1, most + 1), self._weighting())
        return np.array([np.mean((means - values[rows]) ** 2) for means in predictions])

    def _means(self, queries: Matrix | None) -> MaybeLazy:
        k, weighting = self._checked_k(self._n_neighbors, queries), self._weighting()
        if self._is_precomputed:
            return Readings.listed(self._given_lists(queries, k), k, self._values).means(weighting)
        if self._has_index_for(queries):
            points, own = self._prepared(queries)
            return self._averager.readings(points, k, own, thread_count(self.n_jobs)).means(weighting)
        reduction = NeighborMeans(k, self._space, self._values.shape[1], weighting)
        (means,) = reduce(reduction, self._points, list(self._values.T), queries, self.n_jobs)
        return means if queries is None else like_queries(means, queries)

    def predict(self, X: TableLike | None) -> MaybeLazy:
        """A value for each row, or a row of values if y was a matrix."""
        means = self._means(self._queries(X))
        return means[:, 0] if self._is_vector else means


class KNeighborsDensity(DensityMixin, NeighborSearch, BaseEstimator):
    """The density (k - 1) / (M V), where V is the volume of the ball that holds k of the M points.

    Its integral diverges, so it serves for values at points and not as a distribution.

    Parameters
    ----------
    n_neighbors : int or "sqrt"
        "sqrt" is the lecture's k1 sqrt(M), and at most M.
    k1 : float
        The constant of that schedule.
    unbiased : bool
        False gives the lecture's k / (M V), which is too high by k / (k - 1). A single point gets that too.
    p : float
        The Minkowski power of the ball.
    n_jobs : int, optional
        The number of threads. By default, all cores.

    Attributes
    ----------
    n_neighbors_ : int
    resolution_ : float
        The radius used where k copies lie on the query: half the usual gap between distinct points.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> import numpy as np
    >>> density = nn.KNeighborsDensity(n_neighbors=2).fit([[0], [1], [2], [3]])
    >>> np.exp(density.score_samples([[1.5]])).round(6)
    array([0.25])
    """

    def __init__(
        self,
        n_neighbors: int | str = "sqrt",
        *,
        k1: float = 1.0,
        unbiased: bool = True,
        p: float = 2,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.k1 = k1
        self.unbiased = unbiased
        self.p = p
        self.n_jobs = n_jobs

    @property
    def _drops_one(self) -> bool:
        return self.unbiased and self.n_samples_fit_ > 1

    @property
    def _n_neighbors(self) -> int:
        n_rows, wanted = self.n_samples_fit_, self.n_neighbors
        if wanted == "sqrt":
            wanted = round(float(positive_per_feature(self.k1, "k1", 1)) * math.sqrt(n_rows))
            wanted = min(max(wanted, 1 + self._drops_one), n_rows)
        k = check_n_neighbors(wanted, n_rows, leaves_one_out=False)
        if self._drops_one and k == 1:
            raise ValueError(
                "With n_neighbors = 1, (k - 1) / (M V) is zero. Raise it, or pass unbiased=False."
            )
        return k

    @property
    def n_neighbors_(self) -> int:
        return self._n_neighbors

    def fit(self, X: TableLike, y: object = None) -> Self:
        points = features(self, X, fitting=True)
        self._keep(points, Space.named("minkowski", self.p, None, points.shape[1]))
        self._checked_k(self._n_neighbors, points)
        (sample,) = sample_rows(points)
        sample = self._space.prepare(sample[:: len(sample) // _TRIAL_QUERIES + 1], "X")
        distinct, self.resolution_ = sample[distinct_rows(sample)[0]], 0.0
        if len(distinct) > 1:
            gaps = reduce(Neighbors(1, self._space), distinct, (), None, self.n_jobs)[0]
            self.resolution_ = float(np.median(gaps)) / 2
        elif len(points) > 1:
            raise ValueError("The rows are all copies of one, and have no density. Give distinct rows.")
        return self

    def score_samples(self, X: TableLike) -> MaybeLazy:
        """The log density at each row."""
        from ..theory.coefficients import log_ball_volume

        radii, n_features = self._nearest(features(self, X), None)[0][:, -1], self.n_features_in_
        with np.errstate(divide="ignore"):  # On a single training point, it is infinite.
            log_radii = np.log(radii + (radii == 0) * self.resolution_)
        log_volumes = log_ball_volume(n_features, self._space.power) + n_features * log_radii
        return math.log((self._n_neighbors - self._drops_one) / self.n_samples_fit_) - log_volumes

    def score(self, X: TableLike, y: object = None) -> float:
        """The sum of the log densities."""
        return float(self.score_samples(X).sum())
