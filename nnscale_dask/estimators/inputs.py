"""scikit-learn's input checks, with Dask arrays left lazy and sparse matrices unexpanded.

Nothing is copied that already has the right layout. Values are checked where the engine first reads them.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from ..kernels.runtime.jit import Floats, Integers
from ..pairwise.arrays import Array, Matrix, MaybeLazy, TableLike, is_lazy
from ..pairwise.checks import as_column, as_table, class_numbers, find_classes, finite_values, unmasked
from ..pairwise.row_order import in_one_order
from ..pairwise.sparse_rows import SparseRows

if TYPE_CHECKING:
    from typing_extensions import TypeIs

Seed = int | np.random.RandomState | None

_DTYPES = [np.float64, np.float32]
_MOST_COUNTED = 2**16  # Whole labels below this are counted, which is quicker than sorting them.


def is_held(points: object) -> "TypeIs[Array]":
    """Whether the rows are all in one array, which an index can be built on."""
    return isinstance(points, np.ndarray)


def require_fit(estimator: BaseEstimator) -> None:
    if not hasattr(estimator, "n_features_in_"):  # scikit-learn's own check takes longer than a query.
        check_is_fitted(estimator)


def features(estimator: BaseEstimator, X: Any, *, fitting: bool = False) -> Matrix:
    if not fitting:
        require_fit(estimator)
    if is_lazy(X) or hasattr(X, "to_dask_array"):
        table = as_table(X, "X")
        validate_data(
            estimator,
            getattr(X, "_meta", table) if hasattr(X, "columns") else table,
            reset=fitting,
            skip_check_array=True,
        )
        return table
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in _DTYPES:
        return validate_data(estimator, X, reset=fitting, skip_check_array=True)
    X = as_table(X, "X") if np.ma.is_masked(X) else X
    X = validate_data(
        estimator, X, reset=fitting, dtype=_DTYPES, accept_sparse="csr", ensure_all_finite=False
    )
    return as_table(X, "X")


def _in_memory(y: Any) -> Any:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = y.compute() if hasattr(y, "dask") else y.toarray() if hasattr(y, "toarray") else y
    return unmasked(y, "y")


def label_columns(y: Any, n_rows: int, *, allows_several: bool = False) -> Array:
    """In memory, as (row, output)."""
    y = _in_memory(y)
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "iub"):
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        y = y if allows_several and y.ndim == 2 and y.shape[1] > 1 else column_or_1d(y, warn=True)
        check_classification_targets(y)
    columns: Array = y.reshape(len(y), -1)
    as_column(columns[:, 0], "y", n_rows)
    return columns


def value_columns(y: Any, n_rows: int) -> Floats:
    """A numeric target in memory, as a vector or as (row, output)."""
    y = _in_memory(y)
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "iuf"):
        y = check_array(y, ensure_2d=False, dtype=float, ensure_all_finite=False, input_name="y")
    values = np.array(y, float)
    for column in values.reshape(len(values), -1).T:
        finite_values(as_column(column, "y", n_rows))
    return values


def numbered(labels: Array) -> tuple[Array, Integers]:
    """The classes, and each row's number among them."""
    if labels.dtype.kind == "i" and 0 <= labels.min() <= labels.max() < _MOST_COUNTED:
        is_present = np.bincount(labels) > 0
        return np.flatnonzero(is_present).astype(labels.dtype), (np.cumsum(is_present) - 1)[labels]
    classes = find_classes(labels)
    return classes, class_numbers(labels, classes)


def labelled(
    estimator: BaseEstimator, X: TableLike, y: ArrayLike, *, reset: bool = True
) -> tuple[Matrix, Array, Integers]:
    """The features, the classes, and each row's class number."""
    X, y = in_one_order(X=X, y=y)
    points = features(estimator, X, fitting=reset)
    return points, *numbered(label_columns(y, len(points))[:, 0])


def like_queries(result: MaybeLazy, queries: Matrix) -> MaybeLazy:
    """Lazy only if the queries were."""
    return result if is_lazy(queries) else np.asarray(result)


def by_rows(
    function: Callable[[Array], Array], array: MaybeLazy, n_columns: int | None, dtype: DTypeLike
) -> MaybeLazy:
    """Apply `function` to a matrix, or lazily to each run of its rows. It gives `n_columns`, or None for a vector."""
    if not is_lazy(array):
        return function(array)
    whole_rows = array.rechunk({1: -1})
    if n_columns is None:
        return whole_rows.map_blocks(function, drop_axis=1, meta=np.empty(0, dtype))
    return whole_rows.map_blocks(
        function, chunks=(whole_rows.chunks[0], n_columns), meta=np.empty((0, 0), dtype)
    )


def likeliest(posteriors: MaybeLazy, classes: Array) -> MaybeLazy:
    return by_rows(lambda block: classes[block.argmax(axis=1)], posteriors, None, classes.dtype)


def expanded(points: Matrix) -> Array:
    return points[:] if isinstance(points, SparseRows) else np.asarray(points)


class TakesSparse:
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse = True
        return tags


class ScoresInOneOrder:
    def score(self, X: TableLike | None, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """For a classifier, the share of rows that are classified rightly. For a regressor, R squared."""
        X, y, sample_weight = in_one_order(X=X, y=y, sample_weight=sample_weight)
        y = y.compute() if hasattr(y, "dask") else unmasked(y, "y")
        return float(super().score(X, y, sample_weight))  # type: ignore[misc]


class ArgmaxMixin(ScoresInOneOrder):
    classes_: Array
    predict_proba: Callable[[TableLike], MaybeLazy]

    def predict(self, X: TableLike) -> MaybeLazy:
        """The class with the largest posterior."""
        return likeliest(self.predict_proba(X), self.classes_)
