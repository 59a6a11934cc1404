"""Estimates of the least error that any classifier can have on a table's features."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from .verdict import constant_error, is_balanced

MOST_BOOSTED_CLASSES = 40  # With more, one deep tree stands in for boosting.
_HORIZON = 64  # Times the rows, by which 1-NN is taken to be near its limit.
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


def _interval(error: xr.DataArray, standard_error: xr.DataArray, n_rows: int) -> Bounds:
    """Without a single error, up to three in the rows are still likely."""
    margin = 2 * np.nan_to_num(standard_error.item(), nan=1)
    return Bounds(error.item() - margin, error.item() + max(margin, 3 / n_rows))


def bayes_error_bounds(curve: xr.Dataset) -> Bounds:
    """Estimates of the least score that any classifier can have on a table's features. They are not guarantees.

    The upper one is the best model's score, plus two standard errors. The lower one is the Cover-Hart bound at
    a low guess of the 1-NN limit. That holds for one distance only, so a curve from `assess` also keeps it
    well below the score of boosted trees. Copies of rows change neither.
    """
    if not isinstance(curve, xr.Dataset) or "best_vote_error" not in curve:
        raise ValueError("curve must come from learning_curve or assess. A study has bayes_error itself.")
    row = curve.isel(rule=0, missing_dims="ignore").compute()
    n_classes, n_rows = row.n_classes.item(), row.n_rows.item()
    lows, highs = [], [1 - 1 / n_classes]
    if np.isfinite(row.best_vote_error) and not is_balanced(row):
        low, high = _from_neighbors(row, n_classes)
        lows.append(low)
        highs.append(high)
    is_plain = bool(lows) and row.attrs.get("left_out", "rows") == "rows"
    fall = 1 if is_plain else _HORIZON**-_USUAL_FALL
    if not is_plain:
        low, high = _interval(row.anchor_error[-1], row.anchor_error_se[-1], n_rows)
        # 1-NN ignores a rare class, so its balanced error says little of the best rule's.
        is_unknown = is_balanced(row) and "boosting_error" not in row
        lows.append(0 if is_unknown else _cover_hart(low * fall, n_classes))
        highs.append(high)
    for name in ("boosting_error", "best_k_error"):
        if name in row and np.isfinite(row[name]):
            low, high = _interval(row[name], row[f"{name}_se"], n_rows)
            highs += [high, constant_error(row)]
            if name == "boosting_error":
                lows.append(_cover_hart(low * fall, n_classes))
    return Bounds(float(min(*lows, *highs)), float(min(highs)))
