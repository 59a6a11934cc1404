"""A table's curve as plain sentences, and as plain data."""

import json
import math
from typing import Any

import xarray as xr

from .. import schema
from ..analysis.forecast import samples_needed
from .study_text import records


def _percent(rate: float) -> str:
    return f"{100 * rate:.{1 if rate >= 0.1 or rate == 0 else 2 if rate >= 0.001 else 3}f}%"


def _rounded(count: float) -> str:
    return f"{float(f'{count:.2g}'):,.0f}"


def _with_band(row: Any, name: str) -> str:
    low, middle, high = (_percent(float(row[name + end])) for end in ("_low", "", "_high"))
    return f"{middle} ({low} to {high})"


def forecast_table(curve: xr.Dataset) -> list[dict[str, str]]:
    rows = curve[
        ["forecast_samples", "forecast_error", "forecast_error_low", "forecast_error_high"]
    ].to_dataframe()
    return [
        {
            "rule": row["rule"],
            "rows": f"{row['forecast_samples']:,}",
            "error, with its 90% interval": _with_band(row, "forecast_error"),
        }
        for row in rows.reset_index().to_dict("records")
    ]


def _headline(curve: xr.Dataset) -> list[str]:
    lines = []
    for rule in curve.rule.values:
        error, se = (curve[name].sel(rule=rule).values[-1] for name in ("anchor_error", "anchor_error_se"))
        spread = "" if math.isnan(se) else f" (standard error {_percent(se)})"
        lines.append(
            f"With all {curve.n_rows.item():,} rows, {rule} errs on {_percent(error)} of new cases{spread}."
        )
    as_given, distinct = curve.nearest_error.item(), curve.distinct_error.item()
    if curve.n_distinct_rows < curve.n_rows and abs(distinct - as_given) > curve.anchor_error_se[0, -1]:
        lines[0] += (
            f" With duplicates dropped, 1-NN errs on {_percent(distinct)} "
            f"of the {curve.n_distinct_rows.item():,} rows left."
            " Trust that figure if new cases will not repeat old ones; the forecast assumes that they will."
        )
    return lines


def _outlook(first: xr.Dataset) -> list[str]:
    now, later = first.anchor_error.values[-1], first.isel(forecast=schema.FORECAST_FACTORS.index(8))
    doubled = first.isel(forecast=schema.FORECAST_FACTORS.index(2))
    verdict = "Whether more data helps is unclear."
    if now < 1e-6:
        verdict = "There is no error left for more data to remove."
    elif later.forecast_error_high < now:
        verdict = "More data should help."
    elif later.forecast_error > 0.9 * now:
        verdict = "More data will probably help little."
    elif later.forecast_error < 0.8 * now:
        verdict = "More data will probably help."
    lines = [
        f"{verdict} Expect {_with_band(doubled, 'forecast_error')} with twice the rows, and "
        f"{_with_band(later, 'forecast_error')} with eight times; these are 90% intervals."
    ]
    if first.back_test_samples:
        held = first.back_test_error_low <= now <= first.back_test_error_high
        lines.append(
            f"Back-test: from {first.back_test_samples.item():,} of your rows, the forecast for all of them is "
            f"{_with_band(first, 'back_test_error')}. "
            f"The measured {_percent(now)} is {'inside' if held else 'outside'} that interval."
        )
    else:
        lines.append("The table is too small for a back-test, so take the forecast as rough.")
    return lines


def _needed(curve: xr.Dataset, error: float) -> dict[str, Any]:
    return {
        str(name): value.item()
        for name, value in samples_needed(curve, error).isel(rule=0, n_features=0).items()
    }


def _answer(curve: xr.Dataset, error: float) -> str:
    needed = _needed(curve, error)
    count, low, high = (needed[f"n_samples{end}"] for end in ("", "_low", "_high"))
    text = f"An error of {_percent(error)}: {needed['verdict']}."
    if math.isfinite(high):
        return f"{text} It takes about {_rounded(count)} rows ({_rounded(low)} to {_rounded(high)})."
    guess = f", and the best guess is {_rounded(count)}" if math.isfinite(count) else ""
    return f"{text} It takes at least {_rounded(low)} rows{guess}." if math.isfinite(low) else text


def sentences(curve: xr.Dataset, target_error: float | None = None) -> list[str]:
    lines = [*_headline(curve), *_outlook(curve.isel(rule=0))]
    if target_error is not None:
        lines.append(_answer(curve, target_error))
    dimension = curve.intrinsic_dimension.item()
    return [
        *lines,
        f"The least error any classifier can have is estimated at {_percent(curve.bayes_error_low.item())} to "
        f"{_percent(curve.bayes_error_high.item())}; "
        f"always naming the largest class errs on {_percent(curve.majority_error.item())}."
        + ("" if math.isnan(dimension) else f" The intrinsic dimension is estimated at {dimension:.1f}."),
    ]


def _finite(values: dict[str, Any]) -> dict[str, Any]:
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in values.items()
    }


def summary(curve: xr.Dataset, target_error: float | None = None) -> dict[str, Any]:
    """Of the first rule, apart from `curve`. JSON has no infinity, so an unbounded count is null."""
    first = curve.isel(rule=0)
    names = "samples", "error", "error_low", "error_high"
    forecast = zip(*(first[f"forecast_{name}"].values.tolist() for name in names), strict=True)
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
        "forecast": [dict(zip(("n_samples", *names[1:]), row, strict=True)) for row in forecast],
        "samples_needed": None if target_error is None else _finite(_needed(curve, target_error)),
        "data_check": json.loads(curve.attrs["data_check"]),
        "summary": sentences(curve, target_error),
    }
