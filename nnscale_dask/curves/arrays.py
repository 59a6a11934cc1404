"""From a user's arrays, taken as they are, to the measurement of their curve."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..kernels.runtime.jit import Integers
from ..pairwise.arrays import Matrix, MaybeLazy, is_lazy
from ..pairwise.checks import as_column, as_table, class_numbers, find_classes, finite_points
from ..pairwise.reduction import as_block
from ..pairwise.row_order import in_one_order
from ..pairwise.sparse_rows import SparseRows
from ..specs.curve import CurveSpec
from .exact.large import LargeTable, is_large, sampled_rows, with_every_class
from .learners.base import Features
from .measurement import Measurement, Reading
from .rows import LabelledPoints, labelled_points
from .scores import score_named
from .target import TASKS, Classes, Labels, Numbers, Target, check_classes


def as_labelled(X: object, y: object, groups: ArrayLike | None) -> tuple[Matrix, MaybeLazy, ArrayLike | None]:
    """A table and its column of labels, which stay lazy if they are."""
    X, y, groups = in_one_order(X=X, y=y, groups=groups)
    table = as_table(X, "X")
    labels = y[:, 0] if isinstance(y, np.ndarray) and y.shape[1:] == (1,) else y
    return table, as_column(labels, "y", len(table)), groups


def _sample(
    points: MaybeLazy, values: MaybeLazy, rows: Integers, target_of: Callable[[Labels], Target], seed: int
) -> LabelledPoints:
    import dask

    drawn, own_values = map(as_block, dask.compute(points[rows], values[rows]))
    if not (is_finite := np.isfinite(drawn).all(axis=1)).all():
        finite_points(drawn[~is_finite][:1], "X", rows[is_finite.argmin()])
    return labelled_points(drawn, target_of(own_values), seed)


def _numbers_among(names: Labels, labels: Labels) -> Integers:
    return class_numbers(as_block(labels), names)


def _large_classes(points: MaybeLazy, labels: MaybeLazy, rows: Integers, seed: int) -> LargeTable:
    names = find_classes(labels)
    check_classes(names, labels.shape[0])
    number = partial(_numbers_among, names)
    numbers = labels.map_blocks(number, meta=np.zeros(0, np.int64)) if is_lazy(labels) else number(labels)
    counts = np.asarray(np.bincount(numbers, minlength=len(names)))
    rows = with_every_class(rows, numbers, counts, seed)
    return LargeTable(
        points, numbers, counts, _sample(points, numbers, rows, partial(Classes, names=names), seed)
    )


def _large_numbers(points: MaybeLazy, values: MaybeLazy, rows: Integers, seed: int) -> LargeTable:
    import dask.array as da

    if values.dtype.kind == "f":
        is_finite = da.ma.filled(da.isfinite(da.asarray(values)), False)
        if not is_finite.all():
            raise ValueError(
                f"The target has no finite number in row {int(is_finite.argmin())}. Drop that row."
            )
    return LargeTable(points, values, np.array(values.shape), _sample(points, values, rows, Numbers.of, seed))


_LARGE_TABLES = {"classes": _large_classes, "numbers": _large_numbers}


def measurement_of_arrays(
    X: ArrayLike, y: ArrayLike, groups: ArrayLike | None, spec: CurveSpec, estimators: Mapping[str, object]
) -> Measurement:
    """The score says whether the labels are classes or numbers."""
    kind = score_named(spec.score or "error")
    points, labels, groups = as_labelled(X, y, groups)
    needs_all_rows = groups is not None or spec.has_own_models
    large = None
    if is_large(*points.shape) and not needs_all_rows and not isinstance(points, SparseRows):
        rows = sampled_rows(len(points), points.shape[1], spec.seed)
        large = _LARGE_TABLES[kind.task](points, labels, rows, spec.seed)
        table = large.sample
    else:
        table = labelled_points(points[:], TASKS[kind.task].of(np.asarray(labels)), spec.seed, groups)
    features = Features(table.points)
    if spec.has_own_models and hasattr(X, "iloc") and hasattr(X, "columns") and not is_lazy(points):
        features = features._replace(frame=X.iloc[table.rows])
    return Measurement(
        Reading(table, features), spec, kind.of(table.target, spec.positive), estimators, large=large
    )
