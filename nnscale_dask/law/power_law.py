"""Fit P_M = P_inf + a M^(-2/n) to every curve of a Dataset."""

from functools import partial
from os import PathLike
from typing import Literal

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from .. import schema
from ..kernels.runtime.jit import Floats
from ..paths import as_path, reaching
from .given_curve import UNKNOWN_DIMENSION, curve_from_columns
from .measurements import CONSTANT, FitSettings, limit_of, measurements, scalar
from .one_curve import Summary, p_value, summarise, summarise_one_term
from .slope import Data
from .sweeps import each_row, over_sweep, tidied
from .verdicts import FOLLOWS, Theory

Value = float | str | Floats


def _local_slope(data: Data) -> tuple[float, float]:
    """Of the log-log line, with its standard error; NaN unless the values are clear of zero."""
    sizes, excess, errors = data.sizes, data.values, data.errors
    if len(sizes) < 2 or not (np.all(excess > 2 * errors) or np.all(excess < -2 * errors)):
        return np.nan, np.nan
    weights, log_sizes = (excess / errors) ** 2, np.log(sizes)
    centred = log_sizes - np.average(log_sizes, weights=weights)
    information = np.sum(weights * centred**2)
    return np.sum(weights * centred * np.log(abs(excess))) / information, information**-0.5


def _theory_of(row: xr.Dataset) -> Theory:
    n_features = scalar(row, "n_features", UNKNOWN_DIMENSION)
    exponent = scalar(row, "exponent_theory", -2 / n_features if n_features else np.nan)
    gap = scalar(row, "correction_exponent", np.nan)
    return Theory(
        exponent,
        gap if gap > 0 else None,
        scalar(row, "has_tails", True),
        scalar(row, "coefficient_theory", np.nan),
        scalar(row, "coefficient_theory_se", 0.0),
        scalar(row, "theory_note", ""),
    )


def _variables(data: Data, summary: Summary) -> dict[str, Value]:
    values: dict[str, Value] = {"fit_note": summary.note, "follows_law": summary.note == FOLLOWS}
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


def _fit_row(row: xr.Dataset, request: FitSettings) -> dict[str, Value]:
    limit, data = limit_of(row, request), measurements(row, request)
    if isinstance(data, str):
        zeros: dict[str, Value] = {f"coefficient{end}": 0 for end in ("", "_low", "_high")}
        return {"fit_note": data, **(zeros if data == CONSTANT else {})}
    if request.one_term:
        summary = summarise_one_term(data, limit, request.confidence)
    else:
        summary = summarise(data, limit, _theory_of(row), request.confidence)
    variables, used = _variables(data, summary), np.isin(row.n_samples, data.sizes)
    for name, of_used in _by_size(data, summary, limit).items():
        variables[name] = of_all = np.full(len(used), np.nan)
        of_all[used] = of_used[np.searchsorted(data.sizes, row.n_samples.values[used])]
    if np.isnan(row.error_se.values[used]).all():  # The scatter cannot also test the fit.
        variables["fit_p_value"] = np.nan
    return variables


def _fit_curves(dataset: xr.Dataset, request: FitSettings) -> xr.Dataset:
    selected = [dim for dim in schema.CURVE if dim not in dataset.dims]
    dataset = dataset.expand_dims(selected)
    result = schema.with_blanks(dataset, schema.FITTED)
    for index, row in each_row(dataset):
        for name, value in _fit_row(row, request).items():
            result[name].values[index] = value
    if dataset.attrs.get("kind") == "curve":
        result.follows_law.values[:] = False
        result.fit_note.values[:] = (
            "cannot tell: a table's sizes share their rows, so use forecast on the curve as it was measured"
        )
    result = result.squeeze(selected)
    if "n_features" in selected and scalar(result, "n_features", np.nan) == UNKNOWN_DIMENSION:
        result = result.drop_vars("n_features")
    return result


def _fitted(dataset: xr.Dataset, request: FitSettings) -> xr.Dataset:
    return request.noted_on(over_sweep(partial(_fit_curves, request=request), tidied(dataset)))


def is_fit(curve: xr.Dataset) -> bool:
    return "fit_note" in curve


def _is_stale(fit: xr.Dataset) -> bool:
    """Whether it was never fitted, or its sizes have since been joined to others or cut."""
    if "n_samples" in fit.fit_note.dims or not set(schema.FITTED) <= set(fit):
        return True
    if (fit.fit_note.isnull() | (fit.fit_note == schema.FITTED["fit_note"].blank)).any():
        return True
    sizes = fit.n_samples.where(fit.error.notnull() & (fit.n_samples <= FitSettings.of(fit).largest))
    is_past_the_fit = (fit.slope_max_samples > 0) & (sizes > fit.slope_max_samples)
    ends = np.union1d(fit.fit_min_samples, fit.slope_max_samples)
    return bool(is_past_the_fit.any()) or not np.isin(ends[ends > 0], fit.n_samples).all()


def up_to_date(curve: xr.Dataset) -> xr.Dataset:
    """The curve in memory and in order. A fit that xarray has joined or cut is made again, with its settings."""
    curve = curve.compute()
    if is_fit(curve) and "n_samples" not in curve.dims:
        curve = curve.expand_dims("n_samples")
    return _fitted(curve, FitSettings.of(curve)) if is_fit(curve) and _is_stale(curve) else tidied(curve)


def _is_store(place: str | PathLike[str]) -> bool:
    path = as_path(place)
    with reaching(path, "read"):
        return not path.is_file() and path.suffix.lower() != ".csv"


def _as_dataset(curve: object, given: dict[str, ArrayLike | None], encoding: str | None) -> xr.Dataset:
    columns = {name: values for name, values in given.items() if values is not None}
    if curve is None:
        if not {"n_samples", "error"} <= set(columns):
            raise ValueError("Pass a curve, or both n_samples= and error=.")
        return curve_from_columns(columns)
    if isinstance(curve, str | PathLike) and _is_store(curve):
        from ..io.store.zarr_store import Store  # Arrays and tables have no need of Zarr.

        curve = Store(curve).load()
    if extra := set(columns) - (set() if isinstance(curve, xr.Dataset) else {"n_features"}):
        raise ValueError(f"The curve has its own {min(extra)}. Pass one or the other.")
    if isinstance(curve, str | PathLike) or hasattr(curve, "columns"):
        from ..io.tables.learning_curves import read_curve_columns  # A study's fit has no need of Arrow.

        return curve_from_columns(read_curve_columns(curve, encoding) | columns)
    if not isinstance(curve, xr.Dataset) or not {"n_samples", "error"} <= set(curve.variables):
        raise ValueError(
            "curve must be a Dataset, a frame or a file with n_samples and error. "
            "Pass arrays by name: n_samples= and error=."
        )
    curve = curve.drop_vars(schema.FITTED, errors="ignore")
    return curve if "error_se" in curve else curve.assign(error_se=curve.error * np.nan)


def fit_power_law(
    curve: object = None,
    limit: Literal["auto", "known", "free"] | float = "auto",
    *,
    confidence: float = 0.95,
    min_samples: int | None = 1,
    max_samples: int | None = None,
    one_term: bool = False,
    n_samples: ArrayLike | None = None,
    error: ArrayLike | None = None,
    error_se: ArrayLike | None = None,
    n_features: int | None = None,
    encoding: str | None = None,
) -> xr.Dataset:
    """Fit error = limit + a M^exponent to every curve of a study, or to any learning curve.

    `slope` is measured on the largest sizes, and has a statistical error. `exponent`, `coefficient` and
    `fitted_limit` are for M without end, and their intervals allow for higher-order terms. Those that
    the curve cannot support are NaN, and `fit_note` says why. Sizes are taken as independent, as they are
    in a study. `forecast`, `samples_needed` and `plot_curve` take the result.

    Parameters
    ----------
    curve : xarray.Dataset, data frame or path
        A study or its store; or a table with `n_samples` and `error`, and perhaps `error_se`, `rule` and `n_features`.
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
    encoding : str, optional
        Of a text file that is not UTF-8.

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
    if not (isinstance(confidence, float) and 0 < confidence < 1):
        raise ValueError(f"confidence must be between 0 and 1, but got {confidence}.")
    if isinstance(limit, str) and limit not in ("auto", "known", "free"):
        raise ValueError(f"limit must be 'auto', 'known', 'free' or a number, but got {limit!r}.")
    if not isinstance(limit, str) and not np.isfinite(limit):
        raise ValueError(f"limit must be a finite number, but got {limit}.")
    given = {"n_samples": n_samples, "error": error, "error_se": error_se, "n_features": n_features}
    request = FitSettings(limit, confidence, min_samples or 1, max_samples, one_term)
    return _fitted(_as_dataset(curve, given, encoding).compute(), request)
