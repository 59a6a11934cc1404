"""The charts and tables of a table's page."""

from typing import Any

import numpy as np
import xarray as xr

from ...forecasting.verdict import has_missed_back_test, is_balanced
from ..numbers import percent
from ..records import forecast_records, with_band
from ..svg import Axis, Series, chart, count, in_groups, rate
from .wording import Wording

_MOST_CLASSES = 30


def _axes(curve: xr.Dataset) -> tuple[str, str]:
    unit = "groups" if curve.attrs.get("left_out") == "groups" else "rows"
    return f"Training {unit}", "Balanced error" if is_balanced(curve) else "Error"


def _measured(sizes: Any, errors: Any, standard_errors: Any, style: int, label: str) -> list[Series]:
    low, high = np.clip([errors - 2 * standard_errors, errors + 2 * standard_errors], 0, 1)
    return [Series("solid", sizes, errors, style), Series("filled", sizes, errors, style, label, low, high)]


def _curve_chart(curve: xr.Dataset, rules: list[int]) -> Any:
    name = "balanced_error" if is_balanced(curve) else "error"
    errors, standard_errors = curve[name].values[:, 0], curve[f"{name}_se"].values[:, 0]
    across, up = _axes(curve)
    series = [
        one
        for style, i in enumerate(rules)
        for one in _measured(
            curve.n_samples.values, errors[i], standard_errors[i], style, curve.rule.values[i]
        )
    ]
    is_log = not (errors[rules] < 1e-6).any()  # A perfect score has no logarithm.
    return chart("", Axis(across, count), Axis(up, rate, is_log, from_zero=not is_log), series)


def _forecast_chart(row: xr.Dataset, style: int, target_error: float | None) -> Any:
    # Much larger errors would flatten the forecast, and the next chart has them.
    errors = row.anchor_error.values
    row = row.isel(anchor=~(errors > 5 * max(errors[-1], row.forecast_error_high.values.max())))
    anchors, sizes = row.anchor_samples.values, row.forecast_samples.values
    ends = [anchors[0], sizes[-1]]
    low, high = row.forecast_error_low.values, row.forecast_error_high.values
    floor = row.bayes_error_low.item(), row.bayes_error_high.item()
    series = [
        Series("band", ends, np.nan, None, "estimated Bayes error", *floor),
        Series("band", sizes, np.nan, style, "90% interval", low, high),
        Series("dashed", sizes, row.forecast_error.values, style, "forecast"),
        Series("dotted", ends, np.nan if target_error is None else target_error, None, "target"),
        *_measured(anchors, row.anchor_error.values, row.anchor_error_se.values, style, "measured"),
    ]
    across, up = _axes(row)
    return chart(row.rule.item(), Axis(across, count), Axis(up, rate, is_log=False, from_zero=True), series)


def _forecast_table(curve: xr.Dataset) -> list[dict[str, str]]:
    """A row per size, and a column per rule."""
    across, up = _axes(curve)
    by_size: dict[str, dict[str, str]] = {}
    for row in forecast_records(curve):
        size, column = f"{row['n_samples']:,}", f"{row['rule']} {up.lower()} (90% interval)"
        by_size.setdefault(size, {across.lower(): size})[column] = with_band(row, "error")
    return list(by_size.values())


def _class_table(first: xr.Dataset) -> list[dict[str, str]]:
    """The worst first. A store of format 1 has none."""
    if "full_class_error" not in first:
        return []
    errors = first.full_class_error.values
    return [
        {
            "class": str(first["class"].values[at]),
            "rows": f"{first.class_rows.values[at]:,}",
            "missed": percent(errors[at]),
        }
        for at in np.argsort(-errors, kind="stable")[:_MOST_CLASSES]
        if np.isfinite(errors[at])
    ]


def contents(curve: xr.Dataset, target_error: float | None) -> dict[str, Any]:
    """For a finished curve."""
    rows = [curve.isel(rule=index) for index in range(curve.sizes["rule"])]
    first, groups = rows[0], in_groups(len(rows))
    wording = Wording(curve, target_error)
    return {
        "wording": wording,
        "headline": wording.headline,
        "rule": first.rule.item(),
        "left_out": curve.attrs.get("left_out", "rows"),
        "class_errors": _class_table(first),
        "back_tests": [
            {
                "rule": row.rule.item(),
                "forecast": with_band(row, "back_test_error"),
                "measured": percent(row.anchor_error.values[-1]),
                "interval": "missed" if has_missed_back_test(row) else "held",
            }
            for row in rows
            if row.back_test_samples and row.back_test_error.notnull()
        ],
        "is_exact": bool(curve.is_exact.values.all()),
        "curve_charts": [one for rules in groups if (one := _curve_chart(curve, rules))],
        "forecast_charts": [
            _forecast_chart(rows[index], style, target_error)
            for rules in groups
            for style, index in enumerate(rules)
        ],
        "forecast": _forecast_table(curve),
    }
