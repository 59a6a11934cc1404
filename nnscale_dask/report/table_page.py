"""The charts and tables of a table's page."""

from typing import Any

import numpy as np
import xarray as xr

from .. import schema
from . import table_text
from .chart import Axis, Series, chart, count, in_groups, rate
from .numbers import percent
from .words import forecast_records, with_band

_ROWS = Axis("Training rows", count)


def _measured(sizes: Any, errors: Any, standard_errors: Any, style: int, label: str) -> list[Series]:
    low, high = np.clip([errors - 2 * standard_errors, errors + 2 * standard_errors], 0, 1)
    return [Series("solid", sizes, errors, style), Series("filled", sizes, errors, style, label, low, high)]


def _curve_chart(curve: xr.Dataset, rules: list[int]) -> Any:
    errors, standard_errors = curve.error.values[:, 0], curve.error_se.values[:, 0]
    series = [
        one
        for style, i in enumerate(rules)
        for one in _measured(
            curve.n_samples.values, errors[i], standard_errors[i], style, curve.rule.values[i]
        )
    ]
    is_log = not (errors[rules] < 1e-6).any()  # A perfect score has no logarithm.
    return chart("", _ROWS, Axis("Error", rate, is_log, from_zero=not is_log), series)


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
    return chart(row.rule.item(), _ROWS, Axis("Error", rate, is_log=False, from_zero=True), series)


def _forecast_table(curve: xr.Dataset) -> list[dict[str, str]]:
    """A row per size, and a column per rule."""
    by_size: dict[str, dict[str, str]] = {}
    for row in forecast_records(curve):
        size, column = f"{row['n_samples']:,}", f"{row['rule']} error (90% interval)"
        by_size.setdefault(size, {"training rows": size})[column] = with_band(row, "error")
    return list(by_size.values())


def _key_figures(first: xr.Dataset) -> list[tuple[str, str, str]]:
    error, se = first.anchor_error.values[-1], first.anchor_error_se.values[-1]
    spread = "" if np.isnan(se) else f"standard error {percent(se)}"
    figures = [(f"Error with {first.n_rows.item():,} rows", percent(error), spread)]
    for factor, words in ((2, "twice the rows"), (8, "8 times the rows")):
        middle, low, high = (
            percent(first[f"forecast_error{end}"].values[schema.FORECAST_FACTORS.index(factor)])
            for end in ("", "_low", "_high")
        )
        figures.append((f"With {words}", middle, f"forecast: {low} to {high}"))
    return figures


def contents(curve: xr.Dataset, target_error: float | None) -> dict[str, Any]:
    """For a finished curve."""
    rows = [curve.isel(rule=index) for index in range(curve.sizes["rule"])]
    first, groups = rows[0], in_groups(len(rows))
    is_trusted = first.back_test_samples and table_text.back_test_held(first)
    return {
        "headline": table_text.verdict(first).removesuffix("."),
        "key_figures": _key_figures(first),
        "rule": first.rule.item(),
        "answer": [
            *table_text.errors_today(curve),
            table_text.expectation(first),
            *([] if target_error is None else [table_text.target_answer(curve, target_error)]),
        ],
        "back_test": table_text.back_test(first),
        "is_trusted": bool(is_trusted),
        "back_tests": [
            {
                "rule": row.rule.item(),
                "forecast": with_band(row, "back_test_error"),
                "measured": percent(row.anchor_error.values[-1]),
                "interval": "held" if table_text.back_test_held(row) else "missed",
            }
            for row in rows
            if row.back_test_samples
        ],
        "floor": table_text.floor(curve),
        "is_exact": bool(curve.is_exact.values.all()),
        "curve_charts": [one for rules in groups if (one := _curve_chart(curve, rules))],
        "forecast_charts": [
            _forecast_chart(rows[index], style, target_error)
            for rules in groups
            for style, index in enumerate(rules)
        ],
        "forecast": _forecast_table(curve),
    }
