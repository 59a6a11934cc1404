"""`forecast` and `samples_needed`, for a study, a fitted curve or a table."""

from numbers import Real

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from .. import schema
from ..kernels.runtime.jit import Floats
from ..law.extrapolation import by_law, needed_by_law
from ..law.given_curve import UNKNOWN_DIMENSION
from ..law.measurements import is_rate
from ..law.power_law import is_fit, up_to_date
from ..law.sweeps import each_row, labelled, over_sweep
from .bands import band_of, needed_of
from .network import CALIBRATED_LEVEL
from .stored import score_of


def _checked(curve: object, confidence: float) -> xr.Dataset:
    if not isinstance(curve, xr.Dataset) or not (
        "anchor_error" in curve or set(schema.MEASURED) <= set(curve)
    ):
        raise ValueError("curve must be a Dataset from learning_curve, simulate or fit_power_law.")
    if not (isinstance(confidence, float) and 0 < confidence < 1):
        raise ValueError(f"confidence must be between 0 and 1, but got {confidence}.")
    curve = up_to_date(curve)
    if "anchor_error" not in curve and curve.error.isnull().all():
        raise ValueError("The curve has no measured size yet. Finish its run first.")
    return curve


def _checked_target(curve: xr.Dataset, error: object) -> float:
    if is_rate(curve):
        if not (isinstance(error, Real) and 0 <= float(error) < 1):
            raise ValueError(f"error must be a rate from 0 up to 1, such as 0.05, but got {error!r}.")
    elif not (isinstance(error, Real) and np.isfinite(float(error))):
        raise ValueError(f"error must be a finite number, in the curve's own units, but got {error!r}.")
    return float(error)


def _frame(curve: xr.Dataset, sizes: ArrayLike) -> xr.Dataset:
    named = labelled(curve)
    rules, dimensions = np.atleast_1d(named.rule).tolist(), np.atleast_1d(named.n_features)
    return schema.new_curve(rules, dimensions, np.asarray(sizes)).drop_vars(schema.MEASURED)


def _without_unknown_dimension(result: xr.Dataset) -> xr.Dataset:
    is_unknown = result.n_features.values.tolist() == [UNKNOWN_DIMENSION]
    return result.squeeze("n_features", drop=True) if is_unknown else result


def _forecast(curve: xr.Dataset, sizes: Floats, confidence: float) -> xr.Dataset:
    result = schema.with_blanks(_frame(curve, sizes), schema.EXTRAPOLATED)
    for index, row in each_row(curve):
        band = by_law(row, sizes, confidence) if is_fit(row) else band_of(row, sizes, confidence)
        for name, values in zip(schema.EXTRAPOLATED, band, strict=True):
            result[name].values[index] = values
    return _without_unknown_dimension(result)


def _needed(curve: xr.Dataset, error: float, confidence: float) -> xr.Dataset:
    result = schema.with_blanks(_frame(curve, []).drop_dims("n_samples"), schema.NEEDED)
    for index, row in each_row(curve):
        found = needed_by_law(row, error, confidence) if is_fit(row) else needed_of(row, error, confidence)
        for name, value in zip(schema.NEEDED, found, strict=True):
            result[name].values[index] = value
    return _without_unknown_dimension(result)


def forecast(curve: xr.Dataset, n_samples: ArrayLike, confidence: float = CALIBRATED_LEVEL) -> xr.Dataset:
    """The error to expect at other training sizes.

    For a table, the model and its intervals were calibrated on real tables, up to 32 times the
    measured size; beyond that the intervals widen. A study, or any result of `fit_power_law`,
    follows its fitted law to its limit, and does not see the sizes above the fit's `max_samples`.

    Parameters
    ----------
    curve : xarray.Dataset
        A result of `assess`, `learning_curve`, `simulate` or `fit_power_law`.
    n_samples : int or sequence of int
        The training sizes to forecast.
    confidence : float
        The level of the interval, between 0 and 1.

    Returns
    -------
    xarray.Dataset
        `error`, `error_low` and `error_high` over rule, n_features and n_samples. For a table they are the loss
        of its score, such as one minus the AUC, and `score_value`, `score_low` and `score_high` are the score itself.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> sizes = [10, 30, 100, 300, 1000, 3000]
    >>> law = nn.fit_power_law(n_samples=sizes, error=[0.1 + 0.8 * size**-0.5 for size in sizes])
    >>> round(nn.forecast(law, n_samples=10_000).error.item(), 3)
    0.108
    """
    curve, sizes = _checked(curve, confidence), np.atleast_1d(np.asarray(n_samples, float))
    if sizes.ndim != 1 or not np.all((sizes >= 1) & (sizes <= 1e18)):
        raise ValueError(f"n_samples must be sizes of at least 1, but got {n_samples!r:.60}.")
    result = over_sweep(lambda part: _forecast(part, sizes, confidence), curve)
    if "anchor_error" in curve:
        value, *ends = (score_of(curve).value(result[name].values) for name in schema.EXTRAPOLATED)
        scores = dict(zip(schema.FORECAST_SCORE, (value, np.minimum(*ends), np.maximum(*ends)), strict=True))
        result = result.assign(schema.dataset_of(scores, schema.FORECAST_SCORE))
    return result.assign_attrs(confidence=confidence)


def samples_needed(
    curve: xr.Dataset,
    error: float | None = None,
    confidence: float = CALIBRATED_LEVEL,
    *,
    score: float | None = None,
) -> xr.Dataset:
    """The training size at which the forecast, and the ends of its interval, reach `error`.

    For a table whose score is better when higher, such as the AUC, give the target as `score`.

    Parameters
    ----------
    curve : xarray.Dataset
        A result of `assess`, `learning_curve`, `simulate` or `fit_power_law`.
    error : float, optional
        The target: a rate such as 0.05, or an error in the curve's own units.
    confidence : float
        The level of the interval, between 0 and 1.
    score : float, optional
        The target as a value of the table's score, in place of `error`.

    Returns
    -------
    xarray.Dataset
        `n_samples`, `n_samples_low` and `n_samples_high`, infinite if not reached by 1,000 times
        the measured size; and `verdict`: "already reached", "likely reachable", "may be reachable",
        "probably unreachable", "cannot tell" or "no better than guessing". A table's target is likely if the
        whole interval gets there within 32 times its data, and may be if part of it does.
        Sizes count groups if the curve has any, and
        are NaN where the measured error is no basis for them.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> sizes = [10, 30, 100, 300, 1000, 3000]
    >>> law = nn.fit_power_law(n_samples=sizes, error=[0.1 + 0.8 * size**-0.5 for size in sizes])
    >>> round(nn.samples_needed(law, error=0.108).n_samples.item(), -3)
    10000.0
    """
    curve = _checked(curve, confidence)
    if (error is None) == (score is None):
        raise ValueError("Give the target as error or as score, and not both.")
    target = _checked_target(curve, error if score is None else score)
    if score is not None:
        target = score_of(curve).value(target)
    result = over_sweep(lambda part: _needed(part, target, confidence), curve)
    return result.assign_attrs(confidence=confidence, error=target)
