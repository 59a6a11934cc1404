"""The traits of a table that the forecast reads."""

import numpy as np
import xarray as xr

from .. import schema
from ..core import table_traits as traits_of
from ..core.jit import Floats, Integers
from .subsets import Errors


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
