"""scikit-learn's input checks, with Dask arrays left lazy."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ..pairwise.checks import as_column, as_table, class_numbers, find_classes, is_lazy

_DTYPES = [np.float64, np.float32]


def _stays_lazy(data: Any) -> bool:
    return is_lazy(data) or hasattr(data, "to_dask_array")


def _lazy_features(estimator: Any, X: Any, reset: bool) -> Any:
    table = as_table(X, "X")
    validate_data(estimator, X._meta if hasattr(X, "columns") else table, reset=reset, skip_check_array=True)
    return table


def features(estimator: Any, X: Any, *, fitting: bool = False) -> Any:
    """A copy when fitting, so that later changes to X cannot reach the estimator."""
    if not fitting:
        check_is_fitted(estimator)
    if _stays_lazy(X):
        return _lazy_features(estimator, X, fitting)
    return validate_data(estimator, X, reset=fitting, dtype=_DTYPES, order="C", copy=fitting)


def labelled(estimator: Any, X: Any, y: Any, *, reset: bool = True) -> tuple[Any, np.ndarray, np.ndarray]:
    """The features, the classes, and each row's class number. Labels are held in memory."""
    if _stays_lazy(X):
        X = _lazy_features(estimator, X, reset)
        y = np.asarray(as_column(y, "y", len(X)))
    else:
        X, y = validate_data(estimator, X, y, reset=reset, dtype=_DTYPES, order="C", copy=True)
    check_classification_targets(y)
    classes = find_classes(y)
    return X, classes, class_numbers(y, classes)


def like_queries(result: Any, queries: Any) -> Any:
    """Lazy only if the queries were."""
    return result if is_lazy(queries) else np.asarray(result)


def by_rows(function: Callable[[Any], Any], array: Any, n_columns: int | None, dtype: Any) -> Any:
    """Apply `function` to a matrix, or lazily to each run of its rows. It gives `n_columns`, or None for a vector."""
    if not is_lazy(array):
        return function(array)
    array = array.rechunk({1: -1})
    if n_columns is None:
        return array.map_blocks(function, drop_axis=1, meta=np.empty(0, dtype))
    return array.map_blocks(function, chunks=(array.chunks[0], n_columns), meta=np.empty((0, 0), dtype))


class ArgmaxMixin:
    classes_: np.ndarray
    predict_proba: Any

    def predict(self, X: Any) -> Any:
        """The class with the largest posterior."""
        posteriors, classes = self.predict_proba(X), self.classes_
        return by_rows(lambda block: classes[block.argmax(axis=1)], posteriors, None, classes.dtype)
