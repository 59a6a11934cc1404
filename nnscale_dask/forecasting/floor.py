"""Estimates of the least error that any classifier can have on a table's features."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from .model_forecast import least_foreseen
from .stored import as_current, interval_of, score_of

_HORIZON = 64  # Times the rows, by which a model is taken to be near its limit.
_SLOWEST_FALL, _USUAL_FALL, _FASTEST_FALL = 0.03, 0.25, 0.5  # Powers of the size, as seen on real tables.


class Bounds(NamedTuple):
    low: float
    high: float


def _cover_hart(error: float, n_classes: int) -> float:
    """The least Bayes error under which 1-NN's limit could be this."""
    most = 1 - 1 / n_classes
    return most * (1 - np.sqrt(max(0, 1 - max(error, 0) / most)))


def _from_neighbors(row: xr.Dataset, n_classes: int) -> Bounds:
    n_points = row.n_distinct_rows.item()
    best, nearest = row.best_vote_error.item(), row.distinct_error.item()
    # Twins that disagree are separate draws of one point, and sample its own error. Copies never disagree.
    is_discrete = row.twin_error > min(nearest / 4, 0.02) and row.twin_share > 0.5
    if is_discrete:
        nearest, n_points = row.nearest_error.item(), row.get("n_groups", row.n_rows).item()
        best = min(best, nearest)
    high = best + 2 * np.sqrt((best * (1 - best) + 1 / n_points) / n_points)
    # The less a larger k gains, the more of the error is for want of data, and falls as the law says.
    gain = np.log(max(best, 1e-12) / max(nearest, 1e-12))
    dimension = np.nan_to_num(row.intrinsic_dimension.item(), nan=1)
    fall = 0 if is_discrete else 2 / dimension * np.exp(10 * gain)
    least_nearest = nearest - 2 * np.sqrt(2 * nearest * (1 - nearest) / n_points)
    limit = least_nearest * _HORIZON ** -np.clip(fall, _SLOWEST_FALL, _FASTEST_FALL)
    return Bounds(_cover_hart(limit, n_classes), high)


def _of_families(row: xr.Dataset) -> list[Bounds]:
    """Within two standard errors. A store of format 2 has only the trees and the best k."""
    if "model_loss" in row:
        figures = zip(
            row.model_loss.values[:, -1], row.model_loss_se.values[:, -1], row.model_skew.values, strict=True
        )
    else:
        names = [name for name in ("boosting_error", "best_k_error") if np.isfinite(row.get(name, np.nan))]
        figures = zip(
            *([row[name + end].item() for name in names] for end in ("", "_se")),
            [0] * len(names),
            strict=True,
        )
    return [Bounds(*score_of(row).interval(*own, row.score_grain.item(), z=2)) for own in figures]


def _of_an_error_rate(row: xr.Dataset, own: Bounds, families: list[Bounds]) -> Bounds:
    n_classes, is_plain = row.n_classes.item(), not score_of(row).exact_loss
    lows, highs = [], [1 - 1 / n_classes]
    if np.isfinite(row.best_vote_error) and is_plain:
        low, high = _from_neighbors(row, n_classes)
        lows.append(low)
        highs.append(high)
    fall = 1.0
    if not lows or row.attrs["left_out"] != "rows":
        fall = _HORIZON**-_USUAL_FALL
        # 1-NN ignores a rare class, so its balanced error says little of the best rule's.
        lows.append(_cover_hart(own.low * fall, n_classes) if is_plain or families else 0)
        highs.append(own.high)
    if families:
        lows.append(_cover_hart(min(families).low * fall, n_classes))
        highs += [row.constant_loss.item(), *(family.high for family in families)]
    return Bounds(float(min(*lows, *highs)), float(min(highs)))


def _from_the_fall(row: xr.Dataset, own: Bounds, families: list[Bounds]) -> Bounds:
    """The best loss may yet fall twice as far as it did from an eighth of the rows."""
    curves = row.model_loss.values[:, -4:] if families and np.isfinite(row.model_loss[:, -4]).any() else None
    if curves is None:
        curves = row.anchor_error.values[None, ::2]
    earlier, now = np.fmin.reduce(curves[:, [0, -1]])
    fall = min(1, now / earlier) ** 2 if earlier > 0 else 0
    least = min(bounds.low for bounds in (own, *families))
    high = min(row.constant_loss.item(), *(bounds.high for bounds in (own, *families)))
    return Bounds(float(min(least * fall, high)) if families else 0.0, float(high))


def bayes_error_bounds(curve: xr.Dataset) -> Bounds:
    """Estimates of the least loss that any model can have on a table's features. They are not guarantees.

    The loss is the score, or one minus it where higher is better. The upper estimate is the best model's, plus two
    standard errors. For an error rate, the lower one is the Cover-Hart bound at a low guess of the 1-NN limit. That
    holds for one distance only, so a curve from `assess` also keeps it well below the best model's error. For other
    scores it continues the best model's fall, and is zero unless the curve is from `assess`. It is never above
    what the forecast of a fitted model thinks possible with 64 times the data.

    Parameters
    ----------
    curve : xarray.Dataset
        A result of `assess` or `learning_curve`.

    Returns
    -------
    low, high : float
        The lower and the upper estimate, as a named tuple.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> from sklearn.datasets import load_iris
    >>> low, high = nn.bayes_error_bounds(nn.learning_curve(*load_iris(return_X_y=True)))
    >>> bool(0 <= low < high < 0.1)
    True
    """
    if not isinstance(curve, xr.Dataset) or "best_vote_error" not in curve:
        raise ValueError("curve must come from learning_curve or assess. A study has bayes_error itself.")
    row = as_current(curve.isel(rule=0, missing_dims="ignore").compute())
    estimate = _of_an_error_rate if score_of(row).units == "percent" else _from_the_fall
    low, high = estimate(row, Bounds(*interval_of(row, z=2)), _of_families(row))
    if row.is_fitted:  # Trees may go on finding what no distance shows, and what they have not begun to find.
        low = float(np.fmin(low, least_foreseen(row, _HORIZON)))
    return Bounds(low, high)
