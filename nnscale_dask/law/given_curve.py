"""A learning curve from elsewhere, as a Dataset like a study's."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from .. import schema

UNKNOWN_DIMENSION = 0
UNNAMED = "curve"


def _checked(columns: Mapping[str, ArrayLike]) -> pd.DataFrame:
    arrays = {name: np.asarray(values, str if name == "rule" else float) for name, values in columns.items()}
    count = arrays["n_samples"].size
    if arrays["error"].ndim == 2 and len(arrays["error"]) == count and "error_se" not in arrays:
        n_repeats = arrays["error"].shape[1]  # As scikit-learn's learning_curve gives them.
        arrays |= {"n_samples": arrays["n_samples"].repeat(n_repeats), "error": arrays["error"].ravel()}
    for name, values in arrays.items():
        if values.shape != arrays["n_samples"].shape and (values.ndim or name == "error"):
            raise ValueError(
                f"{name} has the shape {values.shape}. Give one value for each of the {count} sizes."
            )
    frame = pd.DataFrame(
        {
            name: np.atleast_1d(values) if name in ("n_samples", "error") else values[()]
            for name, values in arrays.items()
        }
    )
    frame = frame[frame.error.notna()]
    for name in {"n_samples", "n_features"} & set(frame):
        if not ((frame[name] >= 1) & (frame[name] % 1 == 0)).all():
            raise ValueError(f"{name} must hold whole numbers of at least 1. Give counts, and not shares.")
    if frame.empty or not np.isfinite(frame.error).all():
        raise ValueError("error must hold finite numbers.")
    if "error_se" in frame and not frame.error_se.between(0, np.inf, "left").all():
        raise ValueError("error_se must be zero or more beside every error. Fill it in, or leave it out.")
    return frame


def curve_from_columns(columns: Mapping[str, ArrayLike]) -> xr.Dataset:
    """Repeats of a size are averaged. An error_se that is not given is NaN."""
    frame = _checked(columns)
    defaults = {"rule": UNNAMED, "n_features": UNKNOWN_DIMENSION, "error_se": np.nan}
    frame = frame.assign(**{name: value for name, value in defaults.items() if name not in frame})
    frame = frame.astype({"rule": object, "n_features": np.int64, "n_samples": np.int64})
    repeats = frame.assign(variance=frame.error_se**2).groupby(list(schema.CELL))
    means = {"error": repeats.error.mean(), "error_se": np.sqrt(repeats.variance.mean() / repeats.size())}
    curve = pd.DataFrame(means).to_xarray().reindex(rule=frame.rule.unique())
    curve = curve.assign_coords(rule=curve.rule.values.astype(object))
    return curve.squeeze([dim for dim in schema.CURVE if dim not in columns or not np.ndim(columns[dim])])
