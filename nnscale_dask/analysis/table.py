"""A labelled table in canonical form, and the traits of it that the forecast reads."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from .. import schema
from ..core import table_traits as traits_of
from ..core.jit import Floats, Integers, frozen
from ..pairwise.checks import as_column, as_table, class_numbers, find_classes, finite_points
from .subsets import Errors, canonical_order

_FEW_CLASSES = 20


class LabelledPoints(NamedTuple):
    points: Floats
    classes: Integers


def number_classes(labels: np.ndarray) -> tuple[np.ndarray, Integers]:
    """The classes, and each row's number among them. What cannot be classes is refused."""
    classes = find_classes(labels)
    if len(classes) < 2:
        raise ValueError(
            f"Every row has the label {classes[0]}, so there is nothing to classify. Check the target."
        )
    has_fractions = labels.dtype.kind == "f" and bool((classes % 1).any())
    are_many, are_mostly_single = len(classes) > _FEW_CLASSES, len(classes) > len(labels) / 2
    if has_fractions + are_many + are_mostly_single >= 2:
        raise ValueError(
            f"The target looks continuous, or like an id: it has {len(classes):,} values in {len(labels):,} rows. "
            "Choose a column of classes, or bin it."
        )
    return classes, class_numbers(labels, classes)


def labelled_points(X: Any, y: Any, seed: int) -> LabelledPoints:
    table = as_table(X, "X")
    labels = y[:, 0] if isinstance(y, np.ndarray) and y.shape[1:] == (1,) else y
    _, classes = number_classes(np.asarray(as_column(labels, "y", len(table))))
    points = frozen(finite_points(np.asarray(table), "X"))
    order, classes = canonical_order(points, classes, seed)
    return LabelledPoints(frozen(points[order] + 0.0), classes)


def _halvings(n_rows: int, count: int) -> Integers:
    return np.maximum(1, np.round((n_rows - 1) * 2 ** (-np.arange(count) / 2))).astype(np.int64)[::-1]


def default_sizes(n_rows: int) -> list[int]:
    return np.unique(_halvings(n_rows, 2 * n_rows.bit_length())).tolist()


def anchor_sizes(n_rows: int) -> Integers:
    """The top factor of eight."""
    return _halvings(n_rows, 7)


def describe_traits(anchors: Integers, errors: Errors, traits: Floats, classes: Integers) -> xr.Dataset:
    n_rows, n_points, twinned = len(classes), traits[traits_of.N_POINTS], traits[traits_of.TWINNED_ROWS]
    log_ratio, vote_errors = (
        traits[traits_of.LOG_RATIOS] / n_points,
        traits[traits_of.VOTE_ERRORS :] / n_points,
    )
    values = {
        "anchor_samples": anchors,
        "anchor_error": errors.values,
        "anchor_error_se": errors.standard_errors,
        "n_rows": n_rows,
        "n_distinct_rows": round(n_points),
        "n_classes": len(np.unique(classes)),
        "majority_error": 1 - np.bincount(classes).max() / n_rows,
        "intrinsic_dimension": 1 / log_ratio if log_ratio > 0 else np.nan,
        "twin_share": twinned / n_rows,
        "twin_error": traits[traits_of.TWIN_ERRORS] / twinned if twinned else np.nan,
        "close_share": traits[traits_of.CLOSE_PAIRS] / n_points,
        "nearest_error": (traits[traits_of.TWIN_ERRORS] + traits[traits_of.SINGLE_ERRORS]) / n_rows,
        "distinct_error": vote_errors[0],
        "best_vote_error": vote_errors.min(),
    }
    return schema.dataset_of(values, schema.TABLE_TRAITS)
