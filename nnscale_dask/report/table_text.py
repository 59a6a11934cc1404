"""A table's curve as plain sentences, and as plain data."""

import json
import math
from typing import Any

import xarray as xr

from .. import schema
from ..analysis.forecast import samples_needed
from .numbers import percent, rounded
from .words import forecast_records, records, with_band


def forecast_table(curve: xr.Dataset) -> list[dict[str, str]]:
    return [
        {
            "rule": row["rule"],
            "rows": f"{row['n_samples']:,}",
            "error, with its 90% interval": with_band(row, "error"),
        }
        for row in forecast_records(curve)
    ]


def errors_today(curve: xr.Dataset) -> list[str]:
    lines = []
    for rule in curve.rule.values:
        error, se = (curve[name].sel(rule=rule).values[-1] for name in ("anchor_error", "anchor_error_se"))
        spread = "" if math.isnan(se) else f" (standard error {percent(se)})"
        lines.append(
            f"With all {curve.n_rows.item():,} rows, {rule} errs on {percent(error)} of new cases{spread}."
        )
    as_given, distinct = curve.nearest_error.item(), curve.distinct_error.item()
    if curve.n_distinct_rows < curve.n_rows and abs(distinct - as_given) > curve.anchor_error_se[0, -1]:
        lines[0] += (
            f" With duplicates dropped, 1-NN errs on {percent(distinct)} "
            f"of the {curve.n_distinct_rows.item():,} rows left."
            " Trust that figure if new cases will not repeat old ones; the forecast assumes that they will."
        )
    return lines


def _ahead(first: xr.Dataset, factor: int) -> xr.Dataset:
    return first.isel(forecast=schema.FORECAST_FACTORS.index(factor))


def verdict(first: xr.Dataset) -> str:
    now, later = first.anchor_error.values[-1], _ahead(first, 8)
    if now < 1e-6:
        return "There is no error left for more data to remove."
    if later.forecast_error_high < now:
        has_missed = first.back_test_samples and not back_test_held(first)
        return "More data will probably help." if has_missed else "More data should help."
    if later.forecast_error > 0.9 * now:
        return "More data will probably help little."
    if later.forecast_error < 0.8 * now:
        return "More data will probably help."
    return "Whether more data helps is unclear."


def expectation(first: xr.Dataset) -> str:
    return (
        f"Expect {with_band(_ahead(first, 2), 'forecast_error')} with twice the rows, and "
        f"{with_band(_ahead(first, 8), 'forecast_error')} with eight times; these are 90% intervals."
    )


def back_test_held(first: xr.Dataset) -> bool:
    return (
        first.back_test_error_low.item() <= first.anchor_error.values[-1] <= first.back_test_error_high.item()
    )


def back_test(first: xr.Dataset) -> str:
    if not first.back_test_samples:
        return "The table is too small for a back-test, so take the forecast as rough."
    return (
        f"Back-test: from {first.back_test_samples.item():,} of your rows, the forecast for all of them is "
        f"{with_band(first, 'back_test_error')}. The measured {percent(first.anchor_error.values[-1])} is "
        f"{'inside' if back_test_held(first) else 'outside'} that interval."
    )


def _needed(curve: xr.Dataset, error: float) -> dict[str, Any]:
    return {
        str(name): value.item()
        for name, value in samples_needed(curve, error).isel(rule=0, n_features=0).items()
    }


def target_answer(curve: xr.Dataset, error: float) -> str:
    needed = _needed(curve, error)
    count, low, high = (needed[f"n_samples{end}"] for end in ("", "_low", "_high"))
    text = f"An error of {percent(error)}: {needed['verdict']}."
    if math.isfinite(high):
        return f"{text} It takes about {rounded(count)} rows ({rounded(low)} to {rounded(high)})."
    guess = f", and the best guess is {rounded(count)}" if math.isfinite(count) else ""
    return f"{text} It takes at least {rounded(low)} rows{guess}." if math.isfinite(low) else text


def floor(curve: xr.Dataset) -> str:
    dimension = curve.intrinsic_dimension.item()
    return (
        f"The least error any classifier can have is estimated at {percent(curve.bayes_error_low.item())} to "
        f"{percent(curve.bayes_error_high.item())}; "
        f"always naming the largest class errs on {percent(curve.majority_error.item())}."
        + ("" if math.isnan(dimension) else f" The intrinsic dimension is estimated at {dimension:.1f}.")
    )


def sentences(curve: xr.Dataset, target_error: float | None = None) -> list[str]:
    first = curve.isel(rule=0)
    return [
        *errors_today(curve),
        f"{verdict(first)} {expectation(first)}",
        back_test(first),
        *([] if target_error is None else [target_answer(curve, target_error)]),
        floor(curve),
    ]


def _finite(values: dict[str, Any]) -> dict[str, Any]:
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in values.items()
    }


def summary(curve: xr.Dataset, target_error: float | None = None) -> dict[str, Any]:
    """Of the first rule, apart from `curve`. JSON has no infinity, so an unbounded count is null."""
    first = curve.isel(rule=0)
    return _finite(
        {
            "rule": first.rule.item(),
            "error": first.anchor_error.values[-1],
            "error_se": first.anchor_error_se.values[-1],
        }
        | {"n_features": first.n_features.item()}
        | {str(name): variable.item() for name, variable in first.items() if not variable.dims}
    ) | {
        "curve": records(curve, schema.CELL),
        "forecast": [
            {key: value for key, value in row.items() if key != "rule"}
            for row in forecast_records(curve.isel(rule=[0]))
        ],
        "samples_needed": None if target_error is None else _finite(_needed(curve, target_error)),
        "data_check": json.loads(curve.attrs["data_check"]),
        "summary": sentences(curve, target_error),
    }
