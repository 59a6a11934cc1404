"""Fit P_M = P_inf + a M^(-2/n) to every curve of a Dataset."""

from functools import partial
from os import PathLike
from typing import Any, Literal, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from .. import schema
from ..kernels.runtime.jit import Floats
from .given_curve import UNKNOWN_DIMENSION, curve_from_columns
from .one_curve import Summary, Theory, p_value, summarise, summarise_one_term
from .slope import Data, errors_from_scatter
from .sweeps import over_sweep, tidied

_EXACT = 1e-6  # The relative error of values whose standard errors are all zero.


class _Request(NamedTuple):
    limit: str | float
    confidence: float
    min_samples: float
    max_samples: float
    one_term: bool


def _local_slope(data: Data) -> tuple[float, float]:
    """Of the log-log line, with its standard error; NaN unless the values are clear of zero."""
    sizes, excess, errors = data
    if len(sizes) < 2 or not (np.all(excess > 2 * errors) or np.all(excess < -2 * errors)):
        return np.nan, np.nan
    weights, log_sizes = (excess / errors) ** 2, np.log(sizes)
    centred = log_sizes - np.average(log_sizes, weights=weights)
    information = np.sum(weights * centred**2)
    return np.sum(weights * centred * np.log(abs(excess))) / information, information**-0.5


def _scalar(row: xr.Dataset, name: str, default: Any) -> Any:
    return row[name].item() if name in row else default


def _theory_of(row: xr.Dataset) -> Theory:
    n_features = _scalar(row, "n_features", UNKNOWN_DIMENSION)
    exponent = _scalar(row, "exponent_theory", -2 / n_features if n_features else np.nan)
    gap = _scalar(row, "correction_exponent", np.nan)
    return Theory(
        exponent,
        gap if gap > 0 else None,
        _scalar(row, "has_tails", True),
        _scalar(row, "coefficient_theory", np.nan),
        _scalar(row, "coefficient_theory_se", 0.0),
        _scalar(row, "theory_note", ""),
    )


def _limit_of(row: xr.Dataset, limit: str | float) -> float | None:
    if not isinstance(limit, str):
        return limit
    known = _scalar(row, "error_limit", np.nan)
    if limit == "known" and np.isnan(known):
        raise ValueError("This curve has no error_limit. Pass limit='free', or a number.")
    return None if limit == "free" or np.isnan(known) else known


def _variables(data: Data, summary: Summary) -> dict[str, Any]:
    values: dict[str, Any] = {"fit_note": summary.note, "follows_law": summary.note == "follows the law"}
    intervals = {
        "exponent": summary.exponent,
        "coefficient": summary.coefficient,
        "fitted_limit": summary.limit,
    }
    for name, interval in intervals.items():
        if interval:
            values |= {name: interval.estimate, f"{name}_low": interval.low, f"{name}_high": interval.high}
    if line := summary.line:
        values |= {
            "slope": line.slope[0],
            "slope_se": line.slope[1],
            "slope_coefficient": line.coefficient[0],
            "slope_limit": line.limit[0],
            "slope_min_samples": data.sizes[-len(line.fitted)],
            "slope_max_samples": data.sizes[-1],
        }
    if summary.fitted is not None:
        values |= {
            "fit_p_value": p_value(data, summary.fitted, summary.n_parameters),
            "fit_n_terms": round(summary.n_parameters),
            "fit_min_samples": data.sizes[-len(summary.fitted)],
        }
    return values


def _by_size(data: Data, summary: Summary, limit: float | None) -> dict[str, Floats]:
    if limit is None:
        limit = summary.limit.estimate if summary.limit else summary.line.limit[0] if summary.line else np.nan
    fitted = np.full(len(data.sizes), np.nan)
    if summary.fitted is not None:
        fitted[-len(summary.fitted) :] = summary.fitted
    windows = (slice(max(index - 1, 0), index + 2) for index in range(len(fitted)))
    slopes, errors = np.transpose(
        [
            _local_slope(Data(data.sizes[near], data.values[near] - limit, data.errors[near]))
            for near in windows
        ]
    )
    return {"error_fit": fitted, "local_slope": slopes, "local_slope_se": errors}


def _fit_row(row: xr.Dataset, request: _Request) -> dict[str, Any]:
    limit, sizes = _limit_of(row, request.limit), row.n_samples.values.astype(float)
    values, errors = row.error.values, row.error_se.values.copy()
    if (
        "excess" in row
        and isinstance(request.limit, str)
        and np.isfinite(_scalar(row, "error_limit", np.nan))
    ):
        errors = row.excess_se.values.copy()  # Without the error of the limit, which all sizes share.
    used = np.isfinite(values) & (request.min_samples <= sizes) & (sizes <= request.max_samples)
    has_errors = np.isfinite(errors[used]).any()
    if has_errors:
        used &= np.isfinite(errors)
    if not used.any():
        return {"fit_note": "no sizes to fit"}
    if not np.ptp(values[used]) and not (errors[used] > 0).any():
        zeros = {f"coefficient{end}": 0 for end in ("", "_low", "_high")}
        return {"fit_note": "a = 0: the error does not change with M"} | zeros
    if not has_errors:
        scatter = errors_from_scatter(sizes[used], values[used], limit, request.confidence)
        if scatter is None:
            return {"fit_note": "too few sizes to fit without standard errors"}
        errors[used] = scatter
    elif errors[used].any():
        used &= errors > 0  # An error of zero among real ones comes from events too rare to be seen.
    else:
        errors = _EXACT * abs(values - (limit or 0)) + 1e-15

    data = Data(sizes[used], values[used], errors[used])
    if request.one_term:
        summary = summarise_one_term(data, limit, request.confidence)
    else:
        summary = summarise(data, limit, _theory_of(row), request.confidence)
    variables = _variables(data, summary)
    for name, of_used in _by_size(data, summary, limit).items():
        variables[name] = np.full(len(sizes), np.nan)
        variables[name][used] = of_used
    return variables if has_errors else variables | {"fit_p_value": np.nan}


def _fit_curves(dataset: xr.Dataset, request: _Request) -> xr.Dataset:
    selected = [dim for dim in schema.CURVE if dim not in dataset.dims]
    dataset = dataset.expand_dims(selected)
    result = schema.with_blanks(dataset, schema.FITTED)
    for index in np.ndindex(*(dataset.sizes[dim] for dim in schema.CURVE)):
        row = dataset.isel(dict(zip(schema.CURVE, index, strict=True)))
        for name, value in _fit_row(row, request).items():
            result[name].values[index] = value
    if dataset.attrs.get("kind") == "curve":
        result.follows_law.values[:] = False
        result.fit_note.values[:] = "cannot tell: a table's sizes share their rows, so use forecast"
    result = result.squeeze(selected).assign_attrs(confidence=request.confidence)
    if "n_features" in selected and _scalar(result, "n_features", None) == UNKNOWN_DIMENSION:
        result = result.drop_vars("n_features")
    return result


def _as_dataset(curve: object, given: dict[str, ArrayLike | None]) -> xr.Dataset:
    columns = {name: values for name, values in given.items() if values is not None}
    if curve is None:
        if not {"n_samples", "error"} <= set(columns):
            raise ValueError("Pass a curve, or both n_samples= and error=.")
        return curve_from_columns(columns)
    if extra := set(columns) - (set() if isinstance(curve, xr.Dataset) else {"n_features"}):
        raise ValueError(f"The curve has its own {min(extra)}. Pass one or the other.")
    if isinstance(curve, str | PathLike) or hasattr(curve, "columns"):
        from ..io.tables.learning_curves import read_curve_columns  # A study's fit has no need of Arrow.

        return curve_from_columns(read_curve_columns(curve) | columns)
    if not isinstance(curve, xr.Dataset) or not {"n_samples", "error"} <= set(curve.variables):
        raise ValueError(
            "curve must be a Dataset, a frame or a file with n_samples and error. "
            "Pass arrays by name: n_samples= and error=."
        )
    return curve if "error_se" in curve else curve.assign(error_se=curve.error * np.nan)


def fit_power_law(
    curve: object = None,
    limit: Literal["auto", "known", "free"] | float = "auto",
    *,
    confidence: float = 0.95,
    min_samples: int = 1,
    max_samples: int | None = None,
    one_term: bool = False,
    n_samples: ArrayLike | None = None,
    error: ArrayLike | None = None,
    error_se: ArrayLike | None = None,
    n_features: int | None = None,
) -> xr.Dataset:
    """Fit error = limit + a M^exponent to every curve of a study, or to any learning curve.

    `slope` is measured on the largest sizes, and has a statistical error. `exponent`, `coefficient` and
    `fitted_limit` are for M without end, and their intervals allow for higher-order terms. Sizes are taken
    as independent, as they are in a study.

    Parameters
    ----------
    curve : xarray.Dataset, data frame or path
        With `n_samples` and `error`, and perhaps `error_se`, `rule` and `n_features`.
    limit : "auto", "known", "free" or float
        P_inf: the Dataset's `error_limit`, fitted, or given. "auto" fits it only where unknown.
    confidence : float
        The level of the intervals.
    min_samples, max_samples : int
        Leave out other sizes.
    one_term : bool
        The paper's plain fit to all those sizes, with statistical intervals.
    n_samples, error, error_se : array-like
        In place of `curve`. `error` may have a column for each repeat. Without `error_se`, the scatter
        about the fit stands in for it.
    n_features : int, optional
        To test a curve that names no dimension against -2/n.

    Returns
    -------
    xarray.Dataset
        The curve with `exponent`, `coefficient`, `fitted_limit`, their `_low` and `_high`, `slope`,
        `follows_law`, `fit_note`, `fit_p_value`, `error_fit` and `local_slope`.

    Examples
    --------
    >>> sizes = np.array([10, 30, 100, 300, 1000, 3000])
    >>> law = fit_power_law(n_samples=sizes, error=0.1 + 0.8 * sizes**-0.35)
    >>> round(law.exponent.item(), 3), round(law.fitted_limit.item(), 3)
    (-0.35, 0.1)
    """
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be between 0 and 1, but got {confidence}.")
    if isinstance(limit, str) and limit not in ("auto", "known", "free"):
        raise ValueError(f"limit must be 'auto', 'known', 'free' or a number, but got {limit!r}.")
    given = {"n_samples": n_samples, "error": error, "error_se": error_se, "n_features": n_features}
    dataset = _as_dataset(curve, given)
    request = _Request(
        limit, confidence, min_samples, np.inf if max_samples is None else max_samples, one_term
    )
    result = over_sweep(partial(_fit_curves, request=request), tidied(dataset.compute()))
    return result.assign_attrs(fit_model="one term") if one_term else result
