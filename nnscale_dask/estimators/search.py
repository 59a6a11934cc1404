"""What the estimators of neighbours share: the reference set, its search, and its graph."""

import warnings
from typing import Any, Literal, Self

import numpy as np
import sklearn
from scipy import sparse
from sklearn import neighbors
from sklearn.metrics import DistanceMetric

from ..cores import thread_count
from ..kernels.runtime.jit import Floats, Integers
from ..kernels.search.topk import NO_ROWS
from ..metric_names import name_of_power
from ..pairwise.arrays import Matrix, MaybeLazy, Points, Sparse, TableLike, is_lazy
from ..pairwise.checks import check_n_neighbors
from ..pairwise.dispatch import reduce
from ..pairwise.index import NeighborIndex
from ..pairwise.metrics import Space
from ..pairwise.neighbors import Neighbors
from .given_distances import checked_distances, sorted_lists
from .inputs import TakesSparse, features, is_held, require_fit

_TREES = ("kd_tree", "ball_tree")
_METRIC_OBJECTS = {f"{name.title()}Distance": name for name in ("euclidean", "manhattan", "chebyshev")}


class NeighborSearch(TakesSparse):
    """The reference set, as a kept index, a sparse matrix or a lazy array."""

    n_jobs: int | None

    @property
    def _n_neighbors(self) -> int | str:
        """As it is set now, which may be after the fit."""
        raise NotImplementedError

    def _keep(self, points: Matrix, space: Space) -> None:
        self._space, self._points, self.n_samples_fit_ = space, points, len(points)
        if is_held(points):
            self._index = NeighborIndex(space.prepare(points, "X"), space)
            self._points = self._index.reference if not space.is_cosine else points

    def _queries(self, X: TableLike | None) -> Matrix | None:
        """None stands for the training rows, each of which leaves itself out."""
        if X is None:
            require_fit(self)
            return None
        return features(self, X)

    def _checked_k(self, k: object, queries: Matrix | None) -> int:
        return check_n_neighbors(k, self.n_samples_fit_, leaves_one_out=queries is None)

    def _has_index_for(self, queries: Matrix | None) -> bool:
        return is_held(self._points) and (queries is None or is_held(queries))

    def _prepared(self, queries: Any) -> tuple[Points, Integers]:
        """For the kept index, with the row that each query leaves out."""
        if queries is None:
            return self._index.reference, np.arange(self.n_samples_fit_)
        return self._index.reference if queries is self._points else self._space.prepare(
            queries, "X"
        ), NO_ROWS

    def _nearest(self, queries: Matrix | None, k: int | None) -> tuple[MaybeLazy, MaybeLazy]:
        k = self._checked_k(self._n_neighbors if k is None else k, queries)
        if self._has_index_for(queries):
            points, own = self._prepared(queries)
            distances, rows = self._index.search(points, k, own, thread_count(self.n_jobs))
            return self._space.report(distances), rows
        distances, rows = reduce(Neighbors(k, self._space), self._points, (), queries, self.n_jobs)
        return (distances, rows) if queries is None or is_lazy(queries) else _computed(distances, rows)

    def kneighbors(
        self, X: TableLike | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Distances and rows of the nearest training points. Without X, each leaves itself out."""
        distances, rows = self._nearest(self._queries(X), n_neighbors)
        return (distances, rows) if return_distance else rows

    def _graph(self, queries: Matrix | None, k: int | None, mode: str) -> Sparse:
        if mode not in ("connectivity", "distance"):
            raise ValueError(f"mode must be 'connectivity' or 'distance', but got {mode!r}.")
        distances, rows = _computed(*self._nearest(queries, k))
        values = distances.ravel() if mode == "distance" else np.ones(rows.size)
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        return _as_graph(values, rows.ravel(), starts, self.n_samples_fit_)

    def kneighbors_graph(
        self, X: TableLike | None = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Sparse:
        """A sparse matrix of (query, training row): ones or distances, nearest first in each row."""
        return self._graph(self._queries(X), n_neighbors, mode)


def _computed(*arrays: Any) -> Any:
    if not is_lazy(arrays[0]):
        return arrays
    import dask

    return dask.compute(*arrays)


def _as_graph(values: Floats, columns: Integers, starts: Integers, n_columns: int) -> Sparse:
    is_array = sklearn.get_config()["sparse_interface"] == "sparray"
    index = sparse.get_index_dtype(maxval=max(len(values), n_columns))
    parts = values, columns.astype(index), starts.astype(index)
    return (sparse.csr_array if is_array else sparse.csr_matrix)(parts, shape=(len(starts) - 1, n_columns))


def _metric_name(metric: str | DistanceMetric) -> str:
    """A metric object of scikit-learn's is named after its class, such as EuclideanDistance64."""
    return _METRIC_OBJECTS.get(type(metric).__name__.rstrip("0123456789"), metric)


class DropInSearch(NeighborSearch):
    """With the parameters of scikit-learn's neighbours."""

    algorithm: str
    metric: str
    metric_params: dict[str, float] | None
    p: float | None

    def _power(self) -> float | None:
        extra = self.metric_params or {}
        if set(extra) - {"p"}:
            raise ValueError("metric_params may hold only p. To weight the features, scale them first.")
        if extra and self.p is not None:
            warnings.warn(
                "The p in metric_params is used, and not the parameter p.", SyntaxWarning, stacklevel=4
            )
        return extra.get("p", self.p) if self.metric == "minkowski" else None

    def _learn(self, X: Any) -> None:
        if self.algorithm not in ("auto", "brute", *_TREES):
            raise ValueError(
                f"algorithm must be auto, brute, kd_tree or ball_tree, but got {self.algorithm!r}."
            )
        if isinstance(X, neighbors.KDTree | neighbors.BallTree):
            X = np.asarray(X.data)
        elif hasattr(X, "kneighbors"):  # A fitted search, whose rows scikit-learn lets another take over.
            X = X._points if isinstance(X, NeighborSearch) else X._fit_X
        self._asks_for_tree = self.algorithm in _TREES and not sparse.issparse(X)
        self._is_precomputed = self.metric == "precomputed"
        if self._is_precomputed:
            self._points, self._space = checked_distances(self, X, fitting=True), Space()
            self.n_samples_fit_, self._asks_for_tree = self._points.shape[0], False
            self.effective_metric_, self.effective_metric_params_ = self.metric, dict[str, float]()
            return
        points = features(self, X, fitting=True)
        self._keep(points, Space.named(_metric_name(self.metric), self._power(), None, points.shape[1]))
        power, is_minkowski = self._space.power, self.metric == "minkowski"
        self.effective_metric_ = name_of_power(power) if is_minkowski else self.metric
        self.effective_metric_params_ = {"p": power} if self.effective_metric_ == "minkowski" else {}

    def _queries(self, X: TableLike | None) -> Matrix | None:
        require_fit(self)
        if X is not None and self._is_precomputed:
            return checked_distances(self, X, fitting=False)
        if self._asks_for_tree and sparse.issparse(X):
            raise ValueError(f"A {self.algorithm} takes no sparse queries. Pass algorithm='auto'.")
        return super()._queries(X)

    def _has_index_for(self, queries: Matrix | None) -> bool:
        return not self._is_precomputed and super()._has_index_for(queries)

    def _given_lists(self, queries: Matrix | None, k: int) -> tuple[Floats, Integers]:
        return sorted_lists(self._points if queries is None else queries, k, leaves_one_out=queries is None)

    def _nearest(self, queries: Matrix | None, k: int | None) -> tuple[MaybeLazy, MaybeLazy]:
        if not self._is_precomputed:
            return super()._nearest(queries, k)
        k = self._checked_k(self._n_neighbors if k is None else k, queries)
        distances, rows = self._given_lists(queries, k)
        return distances[:, :k], rows[:, :k]


class KNeighborsTransformer(DropInSearch, neighbors.KNeighborsTransformer):
    """The graph of the exact nearest neighbours, for an estimator that takes `metric="precomputed"`.

    Parameters
    ----------
    mode : "distance" or "connectivity"
        With distances, each row lists one more neighbour, since a training row is its own nearest.
    n_neighbors : int
    symmetric : bool
        Whether `fit_transform` also lists each edge from its other end, as UMAP requires.
    metric, p
        As in `kneighbors`.
    algorithm, leaf_size, metric_params
        For code written for scikit-learn. The route is chosen from the data.
    n_jobs : int, optional
        By default, all cores.

    Examples
    --------
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [3], [7]]).toarray()
    array([[0., 3., 0.],
           [3., 0., 0.],
           [0., 4., 0.]])
    """

    def __init__(
        self,
        *,
        mode: Literal["distance", "connectivity"] = "distance",
        n_neighbors: int = 5,
        symmetric: bool = False,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, float] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        search = {
            "algorithm": algorithm,
            "leaf_size": leaf_size,
            "metric": metric,
            "metric_params": metric_params,
        }
        super().__init__(mode=mode, n_neighbors=n_neighbors, p=p, n_jobs=n_jobs, **search)
        self.symmetric = symmetric

    @property
    def _n_neighbors(self) -> int:
        return check_n_neighbors(self.n_neighbors, np.iinfo(int).max, leaves_one_out=False)

    def fit(self, X: TableLike, y: object = None) -> Self:
        self._learn(X)
        self._n_features_out = self.n_samples_fit_
        return self

    def transform(self, X: TableLike) -> Sparse:
        return self._graph(self._queries(X), self._n_neighbors + (self.mode == "distance"), self.mode)

    def fit_transform(self, X: TableLike, y: object = None) -> Sparse:
        graph = self.fit(X)._graph(self._points, self._n_neighbors + (self.mode == "distance"), self.mode)
        return _symmetric(graph) if self.symmetric else graph


def _symmetric(graph: Sparse) -> Sparse:
    """Sparse arithmetic would drop the edges of length zero."""
    edges, n_rows = graph.tocoo(), graph.shape[0]
    rows, columns = np.concatenate([edges.coords, edges.coords[::-1]], axis=1, dtype=np.int64)
    values = np.tile(edges.data, 2)
    kept = np.unique(rows * n_rows + columns, return_index=True)[1]
    kept = kept[np.lexsort((values[kept], rows[kept]))]
    return _as_graph(values[kept], columns[kept], np.searchsorted(rows[kept], np.arange(n_rows + 1)), n_rows)
