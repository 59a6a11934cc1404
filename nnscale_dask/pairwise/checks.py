"""Checks at the public edge. Each error names its cause and remedy."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..kernels.runtime.jit import frozen
from ..kernels.search.distance import all_finite
from .arrays import Array, MaybeLazy, Points, is_lazy
from .row_order import in_one_order
from .sparse_rows import expandable

Given = TypeVar("Given")


def _frame_as_array(frame: Any) -> MaybeLazy:
    """Nullable columns would otherwise become objects."""
    (frame,) = in_one_order(frame=frame)
    dtypes = frame.dtypes if hasattr(frame, "columns") else [frame.dtype]
    is_nullable = not all(isinstance(dtype, np.dtype) for dtype in dtypes)
    is_numeric = all(dtype.kind in "biuf" for dtype in dtypes)
    needs_floats = is_numeric and (is_nullable or len(set(dtypes)) > 1)
    return (frame.astype(float) if needs_floats else frame).to_dask_array(lengths=True)


def unmasked(values: Given, name: str) -> Given:
    if isinstance(values, np.ma.MaskedArray) and (mask := np.ma.getmaskarray(values)).any():
        raise ValueError(
            f"{name} is masked in row {np.argwhere(mask)[0, 0]} (counted from 0). Remove the row."
        )
    return values


def as_table(points: Any, name: str) -> Any:
    """A 2-D NumPy or Dask array of real numbers, or `SparseRows`. A 1-D array is one feature."""
    if hasattr(points, "tocsr"):
        points = expandable(points if points.ndim == 2 else points.reshape(-1, 1))
        if not isinstance(points, np.ndarray):
            return points
    if is_lazy(points) and not hasattr(points, "dims"):
        (points,) = in_one_order(points=points)
    if hasattr(points, "to_dask_array"):
        points = _frame_as_array(points)
    elif hasattr(points, "dims"):
        points = points.data
    elif hasattr(points, "store_path"):  # A Zarr array.
        import dask.array

        points = dask.array.from_zarr(points)
    elif hasattr(points, "isna") and points.isna().any(axis=None):
        points = points.to_numpy(object, copy=True, na_value=np.nan)
    if not is_lazy(points):
        points = np.ma.filled(points.astype(float), np.nan) if np.ma.is_masked(points) else np.asarray(points)
        if points.dtype == object:
            try:
                is_vectors = (
                    points.ndim == 1 and points.size and np.ndim(points[0]) == 1
                )  # As in a data frame.
                points = np.stack(list(points)).astype(float) if is_vectors else points.astype(float)
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"{name} must hold real numbers only ({error}). Encode text, as read_table does."
                ) from None
    elif np.isnan(points.shape).any():
        points = points.copy().compute_chunk_sizes()
    if points.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, but its dtype is {points.dtype}.")
    if points.ndim not in (1, 2):
        raise ValueError(f"{name} must have the shape (rows, features), but has {points.shape}.")
    if not points.size:
        raise ValueError(
            f"{name} has no {'features' if len(points) else 'rows'}: its shape is {points.shape}."
        )
    return points[:, None] if points.ndim == 1 else points


def as_pair(reference: Any, queries: Any) -> tuple[Any, Any]:
    """Data frames are matched by column name."""
    names, query_names = (list(getattr(frame, "columns", ())) for frame in (reference, queries))
    if names and query_names and names != query_names:
        if set(names) != set(query_names) or len(set(names)) < len(names):
            raise ValueError(
                f"queries has the columns {query_names} and reference has {names}. Give both the same."
            )
        queries = queries[names]
    reference = as_table(reference, "reference")
    if queries is not None:
        queries = as_table(queries, "queries")
        if queries.shape[1] != reference.shape[1]:
            raise ValueError(
                f"queries has {queries.shape[1]} columns and reference has {reference.shape[1]}. "
                "Give both as (rows, features) with the same features; one query is queries[None]."
            )
    return reference, queries


def finite_points(points: Array, name: str, first_row: int = 0) -> Points:
    """As float32 where that loses nothing, else float64."""
    is_narrow = points.dtype.itemsize <= (4 if points.dtype.kind == "f" else 2)
    with np.errstate(over="ignore"):
        points = frozen(points, np.float32 if is_narrow else np.float64)
    if not all_finite(points):
        row, column = np.argwhere(~np.isfinite(points))[0]
        value = "NaN" if np.isnan(points[row, column]) else points[row, column]
        raise ValueError(
            f"{name} has {value} in row {first_row + row}, column {column} (counted from 0). "
            "Remove the row or fill in the value."
        )
    return points


def check_n_neighbors(n_neighbors: object, n_rows: int, *, leaves_one_out: bool) -> int:
    if isinstance(n_neighbors, bool) or not isinstance(n_neighbors, int | np.integer) or n_neighbors < 1:
        raise ValueError(f"n_neighbors must be a whole number of at least 1, but got {n_neighbors!r}.")
    if n_neighbors > n_rows - leaves_one_out:
        raise ValueError(
            f"n_neighbors is {n_neighbors}, but the reference has only {n_rows} rows"
            f"{', and one is left out' * leaves_one_out}. Lower n_neighbors."
        )
    return int(n_neighbors)


def positive_per_feature(
    values: ArrayLike, name: str, n_features: int, *, allows_infinity: bool = False
) -> Array:
    """A scalar or one value per feature, as an array of the same shape."""
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if array.shape not in ((), (n_features,)):
        raise ValueError(
            f"{name} must be one number or one per feature ({n_features}), but has shape {array.shape}."
        )
    if not np.all((array > 0) & (allows_infinity | np.isfinite(array))):
        raise ValueError(f"{name} must be positive and finite, but got {values!r:.80}.")
    return array


def as_column(values: Any, name: str, n_rows: int) -> Any:
    """A NumPy or Dask array with one value per reference row."""
    if hasattr(values, "to_dask_array"):
        is_plain = isinstance(values.dtype, np.dtype)
        values = values.to_dask_array(lengths=True) if is_plain else values.compute()
    values = values.data if hasattr(values, "dims") else values
    if hasattr(values, "store_path"):  # A Zarr array.
        import dask.array

        values = dask.array.from_zarr(values)
    if not is_lazy(values):
        values = np.asarray(unmasked(values, name))
    elif np.isnan(values.shape).any():
        values = values.copy().compute_chunk_sizes()
    if values.shape != (n_rows,):
        raise ValueError(
            f"{name} must have one value per reference row ({n_rows}), but has shape {values.shape}."
        )
    return values


def checked_weights(weights: Array, first_row: int = 0) -> NDArray[np.float64]:
    weights = np.asarray(weights, float)
    if not (is_valid := np.isfinite(weights) & (weights >= 0)).all():
        row = is_valid.argmin()
        raise ValueError(
            f"weights must be finite and not negative, but row {first_row + row} has {weights[row]}."
        )
    return weights


def finite_values(values: Array, first_row: int = 0) -> NDArray[np.float64]:
    """One column of a numeric target, as floats."""
    numbers = np.asarray(values, float)
    if not (is_finite := np.isfinite(numbers)).all():
        row = is_finite.argmin()
        raise ValueError(
            f"The target is {numbers[row]} in row {first_row + row} (counted from 0). "
            "Remove the row or fill in the value."
        )
    return numbers


def _distinct(labels: Array) -> Array:
    try:
        found = np.unique(labels) if labels.dtype != object else np.array(sorted(set(labels)), object)
        if not any(label is None or label != label for label in found):
            return found
    except TypeError:
        pass
    raise ValueError("labels has missing values, or mixes text with numbers. Drop or relabel those rows.")


def find_classes(labels: MaybeLazy) -> Array:
    if not is_lazy(labels):
        return _distinct(labels)
    import dask

    return _distinct(np.concatenate(dask.compute(*map(dask.delayed(_distinct), labels.to_delayed()))))


def class_numbers(labels: Array, classes: Array, first_row: int = 0) -> NDArray[np.int64]:
    """Each label's position in `classes`."""
    if labels.dtype == object or classes.dtype == object:
        positions = {label: position for position, label in enumerate(classes.tolist())}
        numbers = np.fromiter((positions.get(label, 0) for label in labels.tolist()), np.int64, len(labels))
    else:
        order = np.argsort(classes)
        numbers = order[np.searchsorted(classes, labels, sorter=order).clip(max=len(classes) - 1)]
    if not (is_known := classes[numbers] == labels).all():
        row = is_known.argmin()
        raise ValueError(
            f"Row {first_row + row} has the label {labels[row]}, which is not in classes. Add it."
        )
    return numbers
