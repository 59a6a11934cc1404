"""Parzen windows: the density, the classifier, the regressor, and the probabilistic neural network."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, DensityMixin, MultiOutputMixin, RegressorMixin
from sklearn.preprocessing import normalize
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from ..cores import thread_count
from ..kernels.runtime.jit import Floats, Integers
from ..pairwise.arrays import Array, Matrix, MaybeLazy, TableLike, is_lazy
from ..pairwise.checks import as_column, checked_weights, class_numbers, finite_points
from ..pairwise.dispatch import reduce
from ..pairwise.metrics import unit_rows
from ..pairwise.own_window import WindowFunction, check_integral
from ..pairwise.parzen import Density
from ..pairwise.row_order import in_one_order
from ..pairwise.sparse_rows import SparseRows
from ..pairwise.voting import window_posteriors
from ..pairwise.window_index import WindowShape, index_windows
from ..pairwise.window_means import Levels, ValueSums, WindowMeans
from .bandwidth import choose_bandwidth
from .inputs import (
    ArgmaxMixin,
    ScoresInOneOrder,
    Seed,
    TakesSparse,
    by_rows,
    features,
    is_held,
    labelled,
    like_queries,
    value_columns,
)


class _Windows(TakesSparse, BaseEstimator):
    """The reference set, as a kept index or as a lazy array."""

    window: str | WindowFunction
    n_jobs: int | None

    def _keep(
        self,
        X: Matrix,
        bandwidth: Floats,
        numbers: Integers | None = None,
        n_classes: int = 1,
        weights: Floats | None = None,
    ) -> None:
        self.bandwidth_ = bandwidth if bandwidth.ndim else float(bandwidth)
        self._shape = WindowShape.named(self.window, bandwidth, None, X.shape[1])
        self._points, self._numbers, self._n_classes, self._weights = X, numbers, n_classes, weights
        if is_held(X):
            points, n_threads = finite_points(X, "X"), thread_count(self.n_jobs)
            self._index = index_windows(points, self._shape, numbers, n_classes, weights, None, n_threads)

    def _log_joint(self, queries: Matrix) -> MaybeLazy:
        """log(class frequency * class density), as (query, class)."""
        if not (is_held(self._points) and is_held(queries)):
            columns = [column for column in (self._numbers, self._weights) if column is not None]
            classes = None if self._numbers is None else np.arange(self._n_classes)
            (logs,) = reduce(
                Density(self._shape, False, classes, self._weights is not None),
                self._points,
                columns,
                queries,
                self.n_jobs,
            )
            return like_queries(logs if logs.ndim == 2 else logs[:, None], queries)
        total = len(self._points) if self._weights is None else self._weights.sum()
        logs = self._index.log_sums(finite_points(queries, "X"), n_threads=thread_count(self.n_jobs))
        return logs[:, 0] - np.log(total) - self._shape.log_volumes()


class ParzenDensity(DensityMixin, _Windows):
    """The exact Parzen-window density.

    Parameters
    ----------
    bandwidth : "cv", "scott", "silverman", "volume", "width", float or (n_features,)
        "cv" is a leave-one-out likelihood that outliers cannot sway. "volume" and "width" are the lecture's
        schedules, h1 M^(-1/(2n)) and h1 / sqrt(M). Each method scales the features' spreads.
    window : "gaussian", "hypercube", "epanechnikov" or callable
        A function takes offsets over the bandwidth as (pairs, n_features), and integrates to one.
    h1 : float
        The schedules' constant, in standard deviations.
    n_jobs : int, optional
        The number of threads. By default, all cores.

    Attributes
    ----------
    bandwidth_ : float or (n_features,)

    Examples
    --------
    >>> ParzenDensity("scott").fit([[0], [1], [2], [3], [4]]).bandwidth_.round(5)
    array([1.14598])
    """

    def __init__(
        self,
        bandwidth: ArrayLike = "cv",
        *,
        window: str | WindowFunction = "gaussian",
        h1: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self.bandwidth, self.window, self.h1, self.n_jobs = bandwidth, window, h1, n_jobs

    def fit(self, X: TableLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        X, sample_weight = in_one_order(X=X, sample_weight=sample_weight)
        points, weights = features(self, X, fitting=True), None
        if callable(self.window):
            check_integral(self.window, points.shape[1])
        if sample_weight is not None:
            weights = checked_weights(np.array(as_column(sample_weight, "sample_weight", len(points))))
            if not weights.any():
                raise ValueError("Every sample_weight is zero. Give some rows a weight.")
        n_threads = thread_count(self.n_jobs)
        widths = choose_bandwidth(
            points, self.bandwidth, self.window, h1=self.h1, weights=weights, n_threads=n_threads
        )
        self._keep(points, widths, weights=weights)
        return self

    def score_samples(self, X: TableLike) -> MaybeLazy:
        """The log density at each row."""
        queries = features(self, X)
        return self._log_joint(queries)[:, 0]

    def score(self, X: TableLike, y: object = None) -> float:
        """The log likelihood."""
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> Floats:
        """Draws from the estimate."""
        check_is_fitted(self)
        rng = check_random_state(random_state)
        rows = rng.choice(
            len(self._points),
            n_samples,
            p=None if self._weights is None else self._weights / self._weights.sum(),
        )
        return np.asarray(self._points[rows]) + self._shape.draw(rng, n_samples)


class _WindowClassifier(ArgmaxMixin, ClassifierMixin, _Windows):
    priors: ArrayLike | None

    def _set_classes(self, classes: Array, numbers: Integers) -> None:
        frequencies = np.bincount(numbers, minlength=len(classes)) / len(numbers)
        priors = frequencies if self.priors is None else np.asarray(self.priors, float)
        if priors.shape != frequencies.shape or not (priors.min() >= 0 and np.isclose(priors.sum(), 1)):
            raise ValueError(
                f"priors must be {len(frequencies)} probabilities that sum to 1, in the order of classes_."
            )
        self.classes_, self.class_prior_ = classes, priors
        with np.errstate(divide="ignore"):
            self._log_boosts = np.log(priors / np.where(frequencies > 0, frequencies, 1))

    def predict_proba(self, X: TableLike) -> MaybeLazy:
        """The posteriors, in the order of `classes_`. A query outside every window gets the priors."""
        queries = features(self, X)
        logs, priors = self._log_joint(queries) + self._log_boosts, self.class_prior_
        return by_rows(lambda block: window_posteriors(block, priors), logs, len(priors), float)


class ParzenClassifier(_WindowClassifier):
    """The class with the largest prior times Parzen density.

    Parameters
    ----------
    bandwidth, window, h1
        As in `ParzenDensity`. Here "cv" minimises the leave-one-out error, over round windows and
        windows scaled to each feature.
    priors : (n_classes,), optional
        By default, the class frequencies.
    n_jobs : int, optional
        The number of threads. By default, all cores.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> classifier = nn.ParzenClassifier(bandwidth=1).fit([[0], [1], [4], [5]], ["a", "a", "b", "b"])
    >>> classifier.predict([[2], [3]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        bandwidth: ArrayLike = "cv",
        *,
        window: str | WindowFunction = "gaussian",
        priors: ArrayLike | None = None,
        h1: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self.bandwidth, self.window, self.priors, self.h1, self.n_jobs = bandwidth, window, priors, h1, n_jobs

    def fit(self, X: TableLike, y: ArrayLike) -> Self:
        points, classes, numbers = labelled(self, X, y)
        self._set_classes(classes, numbers)
        widths = choose_bandwidth(
            points,
            self.bandwidth,
            self.window,
            h1=self.h1,
            classes=numbers,
            log_boosts=self._log_boosts,
            n_threads=thread_count(self.n_jobs),
        )
        self._keep(points, widths, numbers, len(self.classes_))
        return self


class ParzenRegressor(ScoresInOneOrder, MultiOutputMixin, RegressorMixin, TakesSparse, BaseEstimator):
    """The Nadaraya-Watson estimate: the mean of the training values, each weighted by its window at the query.

    A query outside every window gets the mean of all the values.

    Parameters
    ----------
    bandwidth, window, h1
        As in `ParzenDensity`. Here "cv" minimises the leave-one-out squared error, over round windows and
        windows scaled to each feature. Several outputs share one bandwidth, and count alike whatever their units.
    n_jobs : int, optional
        The number of threads. By default, all cores.

    Attributes
    ----------
    bandwidth_ : float or (n_features,)

    Examples
    --------
    >>> ParzenRegressor(3, window="hypercube").fit([[0], [1], [5]], [10, 20, 90]).predict([[0], [4]]).round(6)
    array([15., 90.])
    """

    def __init__(
        self,
        bandwidth: ArrayLike = "cv",
        *,
        window: str | WindowFunction = "gaussian",
        h1: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self.bandwidth, self.window, self.h1, self.n_jobs = bandwidth, window, h1, n_jobs

    def fit(self, X: TableLike, y: ArrayLike) -> Self:
        X, y = in_one_order(X=X, y=y)
        self._points = points = features(self, X, fitting=True)
        values, n_threads = value_columns(y, len(points)), thread_count(self.n_jobs)
        self._is_vector, self._values = values.ndim == 1, values.reshape(len(values), -1)
        widths = choose_bandwidth(
            points, self.bandwidth, self.window, h1=self.h1, values=self._values, n_threads=n_threads
        )
        self.bandwidth_ = widths if widths.ndim else float(widths)
        self._shape = WindowShape.named(self.window, widths, None, points.shape[1])
        self._levels = Levels.of(self._values)
        if is_held(points):
            deviations = self._values - self._levels.centre
            self._sums = ValueSums(finite_points(points, "X"), self._shape, deviations, n_threads=n_threads)
        return self

    def _means(self, queries: Matrix) -> MaybeLazy:
        if is_held(self._points) and is_held(queries):
            logs = self._sums.log_sums(finite_points(queries, "X"), n_threads=thread_count(self.n_jobs))
            return self._levels.window_means(logs[:, 0])
        reduction = WindowMeans(self._shape, levels=self._levels)
        (means,) = reduce(reduction, self._points, list(self._values.T), queries, self.n_jobs)
        return like_queries(means, queries)

    def predict(self, X: TableLike) -> MaybeLazy:
        """A value for each row, or a row of values if y was a matrix."""
        means = self._means(features(self, X))
        return means[:, 0] if self._is_vector else means


def _stacked(first: Matrix, second: Matrix) -> Matrix:
    parts = [part.matrix if isinstance(part, SparseRows) else part for part in (first, second)]
    if any(map(sparse.issparse, parts)):
        return SparseRows(sparse.vstack(list(map(sparse.csr_array, parts))))
    return np.concatenate(parts)


class PNNClassifier(_WindowClassifier):
    """The probabilistic neural network: a Gaussian Parzen classifier on rows scaled to length one.

    A row of zeros stays zero. As a query it has no direction, and gets the priors.

    Parameters
    ----------
    bandwidth : float or a method of `ParzenClassifier`
        The sigma of exp((w.x - 1) / sigma^2). `partial_fit` chooses it anew each time the patterns double.
    priors : (n_classes,), optional
        By default, the class frequencies.
    n_jobs : int, optional
        The number of threads. By default, all cores.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> classifier = nn.PNNClassifier(bandwidth=0.5).fit([[1, 0], [0, 1]], ["east", "north"])
    >>> classifier.partial_fit([[-1, 0]], ["west"]).predict([[9, 1], [-5, 1]]).tolist()
    ['east', 'west']
    """

    window = "gaussian"
    _n_at_choice: int

    def __init__(
        self, bandwidth: ArrayLike = "cv", *, priors: ArrayLike | None = None, n_jobs: int | None = None
    ) -> None:
        self.bandwidth, self.priors, self.n_jobs = bandwidth, priors, n_jobs

    def _patterns(self, X: Matrix) -> Matrix:
        if isinstance(X, SparseRows):
            return SparseRows(normalize(X.matrix))
        return by_rows(unit_rows, X if is_lazy(X) else finite_points(X, "X"), X.shape[1], float)

    def _log_joint(self, queries: Matrix) -> MaybeLazy:
        n_filled = ((queries.matrix if isinstance(queries, SparseRows) else queries) != 0).sum(axis=1)
        return np.where(n_filled[:, None] > 0, super()._log_joint(self._patterns(queries)), -np.inf)

    def _learn(self, patterns: Matrix, classes: Array, numbers: Integers) -> Self:
        self._set_classes(classes, numbers)
        if len(patterns) >= 2 * self._n_at_choice:
            self.bandwidth_ = choose_bandwidth(
                patterns,
                self.bandwidth,
                classes=numbers,
                log_boosts=self._log_boosts,
                isotropic=True,
                n_threads=thread_count(self.n_jobs),
            )
            self._n_at_choice = len(patterns)
        self._keep(patterns, np.asarray(self.bandwidth_), numbers, len(self.classes_))
        return self

    def fit(self, X: TableLike, y: ArrayLike) -> Self:
        points, classes, numbers = labelled(self, X, y)
        self._n_at_choice = 0
        return self._learn(self._patterns(points), classes, numbers)

    def partial_fit(self, X: TableLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Add patterns. New classes may appear at any time; `classes` names some in advance."""
        is_first = not hasattr(self, "classes_")
        points, found, numbers = labelled(self, X, y, reset=is_first)
        patterns, labels = self._patterns(points), found[numbers]
        if is_first:
            self._n_at_choice = 0
        else:
            patterns, labels = (
                _stacked(self._points, patterns),
                np.append(self.classes_[self._numbers], labels),
            )
            found = np.union1d(self.classes_, found)
        found = found if classes is None else np.union1d(found, classes)
        return self._learn(patterns, found, class_numbers(labels, found))
