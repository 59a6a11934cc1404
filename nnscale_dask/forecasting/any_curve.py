"""`forecast` and `samples_needed`, for a study, a fitted curve or a table."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from .. import schema
from ..law.sweeps import over_sweep, sweep_dims, tidied
from ..specs.curve import check_error_rate
from .bands import band_of, needed_of
from .network import CALIBRATED_LEVEL


def _check_curve(curve: Any, confidence: float) -> xr.Dataset:
    if not isinstance(curve, xr.Dataset) or not (
        {"anchor_error"} <= set(curve) or set(schema.MEASURED) <= set(curve)
    ):
        raise ValueError("curve must be a Dataset from learning_curve or simulate.")
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be between 0 and 1, but got {confidence}.")
    return tidied(curve.compute())


def each_row(curve: xr.Dataset) -> Iterator[tuple[tuple[int, ...], xr.Dataset]]:
    for index in np.ndindex(*(curve[dim].size for dim in schema.CURVE)):
        yield (
            index,
            curve.isel({dim: at for dim, at in zip(schema.CURVE, index, strict=True) if dim in curve.dims}),
        )


def _frame(curve: xr.Dataset, sizes: Any) -> xr.Dataset:
    return schema.new_curve(np.atleast_1d(curve.rule).tolist(), np.atleast_1d(curve.n_features), sizes)


def forecast(curve: xr.Dataset, n_samples: ArrayLike, confidence: float = CALIBRATED_LEVEL) -> xr.Dataset:
    """The error to expect at other training sizes.

    For a table, the model and its intervals were calibrated on real tables, up to 32 times the
    measured size; beyond that the intervals widen. For a study, it follows the fitted law.

    Returns
    -------
    xarray.Dataset
        `error`, `error_low` and `error_high` over rule, n_features and n_samples.
    """
    curve, sizes = _check_curve(curve, confidence), np.atleast_1d(np.asarray(n_samples, float))
    if sizes.ndim != 1 or not np.all((sizes >= 1) & (sizes <= 1e18)):
        raise ValueError(f"n_samples must be sizes of at least 1, but got {n_samples!r:.60}.")
    if sweep_dims(curve):
        return over_sweep(lambda part: forecast(part, sizes, confidence), curve)
    result = schema.with_blanks(_frame(curve, sizes).drop_vars("error_se"), schema.EXTRAPOLATED)
    for index, row in each_row(curve):
        for name, values in zip(schema.EXTRAPOLATED, band_of(row, sizes, confidence), strict=True):
            result[name].values[index] = values
    return result.assign_attrs(confidence=confidence)


def samples_needed(curve: xr.Dataset, error: float, confidence: float = CALIBRATED_LEVEL) -> xr.Dataset:
    """The training size at which the forecast, and the ends of its interval, reach `error`.

    Returns
    -------
    xarray.Dataset
        `n_samples`, `n_samples_low` and `n_samples_high`, infinite if not reached by 1,000 times
        the measured size; and `verdict`: "already reached", "likely reachable", "cannot tell",
        "probably unreachable" or "no better than guessing". A table's target that needs over
        32 times its data gets no verdict but "cannot tell". Sizes count groups if the curve has any, and
        are NaN where the measured error is no basis for them.
    """
    curve, error = _check_curve(curve, confidence), check_error_rate(error)
    if sweep_dims(curve):
        return over_sweep(lambda part: samples_needed(part, error, confidence), curve)
    result = schema.with_blanks(_frame(curve, []).drop_dims("n_samples"), schema.NEEDED)
    for index, row in each_row(curve):
        for name, value in zip(schema.NEEDED, needed_of(row, error, confidence), strict=True):
            result[name].values[index] = value
    return result.assign_attrs(confidence=confidence, error=error)
