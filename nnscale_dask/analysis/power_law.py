"""Fit P_M = P_inf + a M^(-2/n), and judge whether a curve follows it."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import xarray as xr
from scipy import special

from .. import schema
from .series import Curve, Fit, Floats, best_fit, fit_coefficient, fit_exponent

# On exact Gaussian curves (mu 0.25 to 2, n 3 to 8, M up to 1e3 to 1e6) the series misses the exponent
# and a by a share of up to this much over ln M.
_TAIL_ALLOWANCE = 1.6
_VERDICT_Z = 3.0
_LARGEST_EXPANSION_PARAMETER = 0.15
_LARGEST_SLOPE_GAP = 0.15
_VAGUEST_EXPONENT = 0.25


class _Theory(NamedTuple):
    coefficient: float
    allowance: float  # The share by which the series itself may be wrong.
    objection: str


def _slope(sizes: Floats, excess: Floats, errors: Floats) -> tuple[float, float]:
    """Of the log-log line, with its standard error; NaN unless the excess is clear of zero."""
    if len(sizes) < 2 or not (np.all(excess > 2 * errors) or np.all(excess < -2 * errors)):
        return np.nan, np.nan
    weights, log_sizes = (excess / errors) ** 2, np.log(sizes)
    centred = log_sizes - np.average(log_sizes, weights=weights)
    information = np.sum(weights * centred**2)
    return np.sum(weights * centred * np.log(abs(excess))) / information, information**-0.5


def _last_decade(curve: Curve, excess: Floats, back: int = 0) -> tuple[float, float]:
    stop = np.searchsorted(curve.sizes, curve.sizes[-1] / 10**back * 1.01)
    chosen = slice(
        max(0, min(stop - 2, np.searchsorted(curve.sizes, curve.sizes[-1] / 10.1 ** (back + 1)))), stop
    )
    return _slope(curve.sizes[chosen], excess[chosen], curve.errors[chosen])


def _doubt(curve: Curve, theory: _Theory, exponent: Fit, coefficient: Fit, slope: tuple[float, float]) -> str:
    """Evidence that the sizes are too small for the law; empty if there is none."""
    allowance = theory.allowance
    if curve.sizes[-1] ** -curve.decay > _LARGEST_EXPANSION_PARAMETER:
        needed = _LARGEST_EXPANSION_PARAMETER ** (-1 / curve.decay)
        return f"higher-order terms are not small until M is about {needed:.1g}"
    if abs(slope[0] + curve.decay) > _LARGEST_SLOPE_GAP * curve.decay + _VERDICT_Z * slope[1]:
        return f"the slope over the last decade is {slope[0]:.3g}"
    if abs(exponent.estimate + curve.decay) > _VERDICT_Z * exponent.error + allowance * abs(
        exponent.estimate
    ):
        return "the fitted exponent differs from theory"
    miss = abs(coefficient.estimate - theory.coefficient)
    if miss > _VERDICT_Z * coefficient.error + allowance * abs(coefficient.estimate):
        return f"theory gives a = {theory.coefficient:.3g}"
    return ""


def _interval(name: str, estimate: float, half_width: float) -> dict[str, float]:
    return {name: estimate, f"{name}_low": estimate - half_width, f"{name}_high": estimate + half_width}


def _fit_curve(curve: Curve, theory: _Theory, z: float) -> tuple[dict[str, Any], Fit | None, Floats]:
    """The summary of one curve, the fit to draw, and the excess over the limit."""
    exponent, exponent_fits = best_fit(curve, fit_exponent)
    coefficient, coefficient_fits = best_fit(curve, fit_coefficient)
    if coefficient is None:
        return {"fit_note": "too few sizes to fit"}, None, curve.values * np.nan
    has_law = not theory.objection
    leading = coefficient if has_law or not exponent else exponent
    excess = curve.values - (leading.limit if curve.has_free_limit else 0)
    slope = _last_decade(curve, excess)
    is_zero = abs(coefficient.estimate) < _VERDICT_Z * coefficient.error
    if np.sum(abs(excess) > _VERDICT_Z * curve.errors) < 2:
        exponent = None

    doubt = ""
    if not has_law:
        note = f"no law: {theory.objection}"
    elif exponent is None:
        note = "a is consistent with 0" if is_zero else "no single power fits these sizes"
    elif coefficient_fits and is_zero and exponent.estimate + _VERDICT_Z * exponent.error < -curve.decay:
        note = "a is consistent with 0: a higher-order term leads"
    elif doubt := _doubt(curve, theory, exponent, coefficient, slope):
        note = f"not yet asymptotic: {doubt}"
    elif not (exponent_fits and coefficient_fits):
        note = doubt = "cannot tell: the series does not fit these sizes, or they are too few to test it"
    elif z * exponent.error > _VAGUEST_EXPONENT * curve.decay or is_zero:
        note = "cannot tell: add larger sizes or precision"
    else:
        note = "follows the law"

    def half_width(fit: Fit, drift: float) -> float:
        misfit = max(1, fit.chi_squared / max(fit.freedom, 1)) if doubt or not has_law else 1
        systematic = theory.allowance * abs(fit.estimate)
        return (
            z * fit.error * misfit**0.5 + systematic + (np.nan_to_num(drift) if doubt or not has_law else 0)
        )

    drawn = exponent or coefficient
    summary = {
        "follows_law": note == "follows the law",
        "fit_note": note,
        "fit_p_value": drawn.p_value,
        "fit_n_terms": drawn.n_terms,
        "fit_min_samples": drawn.sizes[0],
    }
    # A curve that is still moving may move as far again.
    if exponent:
        drift = np.nansum(
            [abs(exponent.estimate - slope[0]), abs(slope[0] - _last_decade(curve, excess, 1)[0])]
        )
        summary |= _interval("exponent", exponent.estimate, half_width(exponent, drift))
    if has_law:
        so_far = excess[-1] / curve.term(0)[-1]
        drift = np.nansum(
            [abs(coefficient.estimate - so_far), abs(so_far * (slope[0] + curve.decay)) / curve.gap]
        )
        summary |= _interval("coefficient", coefficient.estimate, half_width(coefficient, drift))
    if curve.has_free_limit:
        spread = z * leading.limit_error + (abs(excess[-1]) if doubt or not has_law else 0)
        summary |= _interval("fitted_limit", leading.limit, spread)
    return summary, drawn, excess


def _scalar(row: xr.Dataset, name: str, default: Any) -> Any:
    return row[name].item() if name in row else default


def _fit_row(row: xr.Dataset, limit: str | float, min_samples: int, z: float) -> dict[str, Any]:
    known = _scalar(row, "error_limit", np.nan) if isinstance(limit, str) else limit
    if limit == "known" and np.isnan(known):
        raise ValueError("This curve has no error_limit. Pass limit='free', or a number.")
    is_free = limit == "free" or bool(np.isnan(known))
    offset = 0.0 if is_free else known
    values, errors = row.error.values - offset, row.error_se.values
    if "excess" in row and isinstance(limit, str) and np.isfinite(known):
        errors = row.excess_se.values  # Without the error of the limit, which all sizes share.
    used = np.isfinite(values) & np.isfinite(errors) & (row.n_samples.values >= min_samples)
    if not used.any():
        return {"fit_note": "no sizes to fit"}
    if not np.ptp(values[used]) and not errors[used].any():
        return {"fit_note": "a = 0: the error does not change with M"} | _interval("coefficient", 0, 0)
    if errors[used].any():
        used &= errors > 0  # An error of zero among real ones comes from events too rare to be seen.
    else:
        errors = 1e-6 * abs(values) + 1e-15

    decay = -_scalar(row, "exponent_theory", -2 / row.n_features.item())
    gap = _scalar(row, "correction_exponent", decay)
    curve = Curve(row.n_samples.values[used].astype(float), values[used], errors[used], decay, gap, is_free)
    theory = _Theory(
        _scalar(row, "coefficient_theory", np.nan),
        _scalar(row, "has_tails", False) * _TAIL_ALLOWANCE / np.log(curve.sizes[-1] + 1),
        _scalar(row, "theory_note", ""),
    )
    if not decay > 0:
        curve = replace(curve, decay=0.25, gap=0.5, uses_gamma=False)  # Only a place to start from.
    summary, drawn, excess = _fit_curve(curve, theory, z)

    by_size = np.full((3, len(values)), np.nan)
    positions = np.flatnonzero(used)
    if drawn:
        by_size[0, positions[-len(drawn.sizes) :]] = drawn.fitted + offset
    for index, position in enumerate(positions):
        near = slice(max(index - 1, 0), index + 2)
        by_size[1:, position] = _slope(curve.sizes[near], excess[near], curve.errors[near])
    return summary | dict(zip(("error_fit", "local_slope", "local_slope_se"), by_size, strict=True))


def fit_power_law(
    curve: xr.Dataset,
    limit: Literal["auto", "known", "free"] | float = "auto",
    *,
    confidence: float = 0.95,
    min_samples: int = 1,
) -> xr.Dataset:
    """Fit the law to every rule and dimension of a curve Dataset.

    The fit is weighted, on the linear scale, and has as many higher-order terms as the data
    support. Intervals are for the values as M grows without end, so they widen when the curve is
    not yet asymptotic. Sizes are taken as independent, as they are in a study.

    Parameters
    ----------
    curve : xarray.Dataset
        With `error` and `error_se` over rule, n_features and n_samples.
    limit : "auto", "known", "free" or float
        P_inf: the Dataset's `error_limit`, fitted, or given. "auto" fits it only where unknown.
    confidence : float
        The level of the intervals.
    min_samples : int
        Leave out smaller sizes.

    Returns
    -------
    xarray.Dataset
        `curve` with `exponent`, `coefficient`, their `_low` and `_high`, `follows_law`,
        `fit_note`, `fit_p_value`, `error_fit` and `local_slope`.
    """
    if not isinstance(curve, xr.Dataset) or not {*schema.CELL, *schema.MEASURED} <= set(curve.variables):
        raise ValueError(
            "curve must be a Dataset with error and error_se over rule, n_features and n_samples."
        )
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be between 0 and 1, but got {confidence}.")
    if isinstance(limit, str) and limit not in ("auto", "known", "free"):
        raise ValueError(f"limit must be 'auto', 'known', 'free' or a number, but got {limit!r}.")
    selected = [dim for dim in schema.CURVE if dim not in curve.dims]
    curve = curve.compute().sortby("n_samples").expand_dims(selected)
    result = schema.with_blanks(curve, schema.FITTED)
    z = special.ndtri((1 + confidence) / 2)
    for index in np.ndindex(*(curve.sizes[dim] for dim in schema.CURVE)):
        row = curve.isel(dict(zip(schema.CURVE, index, strict=True)))
        for name, value in _fit_row(row, limit, min_samples, z).items():
            result[name].values[index] = value
    if curve.attrs.get("kind") == "curve":
        result.follows_law.values[:] = False
        result.fit_note.values[:] = "cannot tell: a table's sizes share their rows, so use forecast"
    return result.squeeze(selected).assign_attrs(confidence=confidence)
