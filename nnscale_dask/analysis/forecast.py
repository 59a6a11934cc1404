"""What a table's curve says of more data: the error to expect, the samples needed, and the floor."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special

from .. import schema
from ..core.jit import Floats
from .extrapolation import CALIBRATED_LEVEL, Evidence, extrapolate

_FARTHEST = 1000  # Times the measured size. Nothing is claimed beyond it.
_FLOOR_HORIZON = 64


class Bounds(NamedTuple):
    low: float
    high: float


def check_error_rate(error: float) -> float:
    if not (isinstance(error, int | float | np.number) and 0 <= error < 1):
        raise ValueError(f"error must be a rate from 0 up to 1, such as 0.05, but got {error!r}.")
    return float(error)


def _check_curve(curve: Any, confidence: float) -> xr.Dataset:
    if not isinstance(curve, xr.Dataset) or not (
        {"anchor_error"} <= set(curve) or set(schema.MEASURED) <= set(curve)
    ):
        raise ValueError("curve must be a Dataset from learning_curve or simulate.")
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be between 0 and 1, but got {confidence}.")
    return curve.compute()


def _measured(row: xr.Dataset) -> Floats:
    """Sizes, errors and standard errors, in order of size."""
    parts = (
        [np.array([row.n_samples, row.error, row.error_se], float).reshape(3, -1)] if "error" in row else []
    )
    if "anchor_error" in row:
        parts.append(np.array([row.anchor_samples, row.anchor_error, row.anchor_error_se], float))
    table = np.hstack(parts)
    table = table[:, np.isfinite(table[1])]
    if not table.size:
        raise ValueError("The curve has no measured size yet. Finish its run first.")
    return table[:, np.unique(table[0], return_index=True)[1]]


def evidence_of(row: xr.Dataset) -> Evidence:
    """From one rule and dimension."""
    sizes, errors, standard_errors = _measured(row)
    top = (
        np.isin(sizes, row.anchor_samples)
        if "anchor_samples" in row
        else sizes >= min(sizes[-1] / 8.5, sizes[-2:][0])
    )
    traits = {
        name: row[name].item()
        for name, variable in schema.TABLE_TRAITS.items()
        if name in row and not variable.dims
    }
    return Evidence.read(sizes[top], errors[top], standard_errors[-1], traits)


def _by_law(row: xr.Dataset, sizes: Floats, confidence: float) -> Floats:
    """A study knows its limit, so only the excess is extrapolated, at exponents from today's slope to the final one."""
    measured, errors, standard_errors = _measured(row)
    excess, limit = errors[-1] - row.error_limit.item(), row.error_limit.item()
    exponents = [row[name].item() for name in ("exponent_low", "exponent_high")] + [
        row.local_slope.sel(n_samples=measured[-1]).item()
    ]
    starts = excess + special.ndtri((1 + confidence) / 2) * standard_errors[-1] * np.array([-1, 1])
    growth = sizes / measured[-1]
    corners = [start * growth**exponent for start in starts for exponent in exponents]
    return limit + np.array(
        [excess * growth ** row.exponent.item(), np.nanmin(corners, axis=0), np.nanmax(corners, axis=0)]
    )


def _band(row: xr.Dataset, sizes: Floats, confidence: float) -> Floats:
    """Error, low and high: interpolated among the measured sizes, and extrapolated past them."""
    measured, errors, standard_errors = _measured(row)
    centre, error = (
        np.interp(np.log(sizes), np.log(measured), values, left=np.nan)
        for values in (errors, standard_errors)
    )
    within = np.clip(
        centre + special.ndtri((1 + confidence) / 2) * np.array([0 * centre, -error, error]), 0, 1
    )
    later = np.maximum(sizes, measured[-1])
    knows_law = all(name in row and np.isfinite(row[name]) for name in ("exponent", "error_limit"))
    beyond = (
        _by_law(row, later, confidence) if knows_law else extrapolate(evidence_of(row), later, confidence)
    )
    return np.where(sizes > measured[-1], beyond, within)


def _rows(curve: xr.Dataset) -> Iterator[tuple[tuple[int, ...], xr.Dataset]]:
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
    measured size. For a study, it follows the fitted law.

    Returns
    -------
    xarray.Dataset
        `error`, `error_low` and `error_high` over rule, n_features and n_samples.
    """
    curve, sizes = _check_curve(curve, confidence), np.atleast_1d(np.asarray(n_samples, float))
    if sizes.ndim != 1 or not np.all((sizes >= 1) & (sizes <= 1e18)):
        raise ValueError(f"n_samples must be sizes of at least 1, but got {n_samples!r:.60}.")
    result = schema.with_blanks(_frame(curve, sizes).drop_vars("error_se"), schema.EXTRAPOLATED)
    for index, row in _rows(curve):
        for name, values in zip(schema.EXTRAPOLATED, _band(row, sizes, confidence), strict=True):
            result[name].values[index] = values
    return result.assign_attrs(confidence=confidence)


def samples_needed(curve: xr.Dataset, error: float, confidence: float = CALIBRATED_LEVEL) -> xr.Dataset:
    """The training size at which the forecast, and the ends of its interval, reach `error`.

    Returns
    -------
    xarray.Dataset
        `n_samples`, `n_samples_low` and `n_samples_high`, infinite if not reached by 1,000 times
        the measured size; and `verdict`: "already reached", "likely reachable", "cannot tell" or
        "probably unreachable".
    """
    curve, error = _check_curve(curve, confidence), check_error_rate(error)
    result = schema.with_blanks(_frame(curve, []).drop_dims("n_samples"), schema.NEEDED)
    for index, row in _rows(curve):
        measured, errors, _ = _measured(row)
        sizes = np.union1d(measured, np.ceil(np.geomspace(measured[0], _FARTHEST * measured[-1], 2000)))
        band = _band(row, sizes, confidence)
        band[1] = np.fmin(band[1], band[0])
        best, fewest, most = (
            float(sizes[(values <= error).argmax()]) if (values <= error).any() else np.inf for values in band
        )
        verdict = "likely reachable" if most < np.inf else "cannot tell"
        if errors[-1] <= error:
            verdict = "already reached"
        elif fewest == np.inf or (best == np.inf and error < row.get("bayes_error_low", 0)):
            verdict = "probably unreachable"
        for name, value in zip(schema.NEEDED, (best, fewest, most, verdict), strict=True):
            result[name].values[index] = value
    return result.assign_attrs(confidence=confidence, error=error)


def bayes_error_bounds(curve: xr.Dataset) -> Bounds:
    """Estimates of the least error that any classifier can have on a table's features. They are not guarantees.

    The upper one is the best k-NN error among distinct rows, plus two standard errors. The lower
    one is the Cover-Hart bound at a low guess of the 1-NN limit; with today's error in
    place of the limit it would often be too high. Copies of rows change neither.
    """
    if not isinstance(curve, xr.Dataset) or "best_vote_error" not in curve:
        raise ValueError("curve must come from learning_curve. A study has bayes_error itself.")
    _, row = next(_rows(curve.compute()))
    n_classes, n_distinct = row.n_classes.item(), row.n_distinct_rows.item()
    best, nearest = row.best_vote_error.item(), row.distinct_error.item()
    # Twins that disagree are separate draws of one point, and sample its own error. Copies never disagree.
    is_discrete = row.twin_error > min(nearest / 4, 0.02) and row.twin_share > 0.5
    if is_discrete:
        nearest, n_distinct = row.nearest_error.item(), row.n_rows.item()
        best = min(best, nearest)
    high = min(best + 2 * np.sqrt((best * (1 - best) + 1 / n_distinct) / n_distinct), 1 - 1 / n_classes)
    # The less a larger k gains, the more of the error is for want of data, and falls as the law says.
    gain = np.log(max(best, 1e-12) / max(nearest, 1e-12))
    falls_as = (
        2 / np.nan_to_num(row.intrinsic_dimension.item(), nan=1) * np.exp(10 * gain) * (not is_discrete)
    )
    limit = max(
        0, nearest - 2 * np.sqrt(2 * nearest * (1 - nearest) / n_distinct)
    ) * _FLOOR_HORIZON ** -np.clip(falls_as, 0.03, 0.5)
    most = 1 - 1 / n_classes
    return Bounds(float(min(most * (1 - np.sqrt(max(0, 1 - limit / most))), high)), float(high))


def with_forecast(curve: xr.Dataset, smaller: xr.Dataset | None) -> xr.Dataset:
    """Add the forecast, the Bayes estimates, and the back-test from the traits of a `smaller` random sample."""
    largest = curve.anchor_samples.values[-1]
    sizes = np.round(largest * np.array(schema.FORECAST_FACTORS)).astype(np.int64)
    ahead = np.stack([_band(row, sizes, CALIBRATED_LEVEL) for _, row in _rows(curve)], axis=1)
    back = np.full((3, curve.sizes["rule"]), np.nan)
    if smaller is not None:
        back[:] = np.transpose(
            [extrapolate(evidence_of(smaller.isel(rule=rule)), largest) for rule in range(back.shape[1])]
        )
    values = sizes, *ahead, smaller.n_rows.item() if smaller else 0, *back, *bayes_error_bounds(curve)
    return curve.assign(schema.dataset_of(dict(zip(schema.FORECAST, values, strict=True)), schema.FORECAST))
