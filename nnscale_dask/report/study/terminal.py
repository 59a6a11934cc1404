"""A study's result as a table, sentences and plain data."""

from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from ... import schema
from ...law.sweeps import sweep_as_rules, sweep_dims
from ..records import records

_MOST_NAMED_CELLS = 12
_MOST_DECIMALS = 9
_LOPSIDED = 1.3  # Up to this ratio of its two sides, an interval is printed as ± the longer.


def _number(value: float | None, digits: int = 3) -> str:
    return "" if value is None else f"{value:#.{digits}g}"


def _decimals(spread: float) -> int:
    """Enough to show two digits of it."""
    return int(np.clip(1 - np.floor(np.log10(spread)), 0, _MOST_DECIMALS)) if 0 < spread < np.inf else 3


def _with_interval(row: dict[str, Any], name: str) -> str:
    if row.get(name) is None:
        return ""
    estimate, low, high = (row[name + end] for end in ("", "_low", "_high"))
    shorter, longer = sorted([estimate - low, high - estimate])
    spell = f"{{:.{_decimals(longer)}f}}".format if longer < 1e4 else "{:.2g}".format
    if longer <= _LOPSIDED * shorter:
        return f"{spell(estimate)} ± {spell(longer)}"
    return f"{spell(estimate)} ({spell(low)} to {spell(high)})"


def _with_error(row: dict[str, Any], name: str, study: xr.Dataset) -> str:
    if row.get(name) is None:
        return ""
    spread = special.ndtri((1 + study.attrs.get("confidence", 0.95)) / 2) * row[f"{name}_se"]
    return _with_interval(row | {f"{name}_low": row[name] - spread, f"{name}_high": row[name] + spread}, name)


def curve_dims(study: xr.Dataset) -> tuple[str, ...]:
    """A curve from elsewhere may name no dimension."""
    return *sweep_dims(study), *(dim for dim in schema.CURVE if dim in study.dims)


def _without_empty_columns(table: list[dict[str, str]]) -> list[dict[str, str]]:
    filled = {column for row in table for column, text in row.items() if text}
    return [{column: text for column, text in row.items() if column in filled} for row in table]


def fit_table(study: xr.Dataset) -> list[dict[str, str]]:
    """A row per curve. Columns that are empty throughout are left out."""
    study = sweep_as_rules(study)
    is_paper_law = "exponent_theory" not in study or np.allclose(study.exponent_theory, -2 / study.n_features)
    table = [
        {
            "rule": row["rule"],
            "n": str(row.get("n_features", "")),
            "slope": _with_error(row, "slope", study),
            "-2/n" if is_paper_law else "theory": _number(
                row.get("exponent_theory", -2 / row["n_features"]) if "n_features" in row else None
            ),
            "exponent": _with_interval(row, "exponent"),
            "a, fitted": _with_interval(row, "coefficient"),
            "a, theory": _number(row.get("coefficient_theory")),
            "limit, fitted": _with_interval(row, "fitted_limit"),
            "verdict": row["fit_note"],
        }
        for row in records(study, curve_dims(study))
    ]
    return _without_empty_columns(table)


def difference_table(study: xr.Dataset) -> list[dict[str, str]]:
    """A row per curve that is held against another, at the largest size that both have."""
    if "difference" not in study:
        return []
    study = sweep_as_rules(study)
    is_compared = study.difference.notnull() & ((study.difference != 0) | (study.difference_se > 0))
    cells = study[["difference", "difference_se", "gain", "gain_se", "gain_theory", "versus"]]
    rows = records(
        xr.broadcast(cells.assign(is_compared=is_compared))[0].transpose(*schema.CELL), schema.CELL
    )
    largest = {(row["rule"], row["n_features"]): row for row in rows if row["is_compared"]}
    table = [
        {
            "rule": row["rule"],
            "against": row["versus"],
            "n": str(row["n_features"]),
            "M": f"{row['n_samples']:,}",
            "difference in error": _with_error(row, "difference", study),
            "gain": _with_error(row, "gain", study),
            "gain, theory": _number(row["gain_theory"], 2),
        }
        for row in largest.values()
    ]
    return _without_empty_columns(table)


def _name_cells(mask: xr.DataArray) -> str:
    labels = [mask[dim].values for dim in schema.CELL]
    cells = [f"{labels[0][i]} n={labels[1][j]} M={labels[2][k]}" for i, j, k in np.argwhere(mask.values)]
    more = len(cells) - _MOST_NAMED_CELLS
    return "; ".join(cells[:_MOST_NAMED_CELLS]) + (f"; and {more} more" if more > 0 else "")


def formula(row: dict[str, Any]) -> str:
    """The measured line, with digits enough to give back the curve."""
    first, last, slope = row["slope_min_samples"], row["slope_max_samples"], row["slope"]
    coefficient = row["slope_coefficient"]
    limit = f"{row['slope_limit']:.{_decimals(abs(coefficient) * last**slope / 100)}f}"
    sign = "-" if coefficient < 0 else "+"
    return f"error = {limit} {sign} {abs(coefficient):.4g} M^{slope:.4f} for M from {first:,} to {last:,}"


def _formulas(study: xr.Dataset) -> list[str]:
    rows = [row for row in records(study, curve_dims(study)) if row.get("slope") is not None]
    return [
        row["rule"] + (f", n = {row['n_features']}" if "n_features" in row else "") + f": {formula(row)}."
        for row in rows[:_MOST_NAMED_CELLS]
    ] + ["The other formulas are in the slope_ columns of the fits."] * (len(rows) > _MOST_NAMED_CELLS)


def remarks(study: xr.Dataset) -> list[str]:
    """What a reader should know beside the table."""
    study, sentences = sweep_as_rules(study), []
    for rule in study.rule.values if "bayes_error" in study else ():
        limits = study.error_limit.sel(rule=rule)
        if limits.min() == limits.max() > 0:
            bayes = study.sel(rule=rule).bayes_error.values[0]
            sentences.append(
                f"{rule} tends to P_inf = {limits.values[0]:.5f}; the Bayes error is {bayes:.6f}."
            )
    sentences += _formulas(study)
    level = f"Intervals are {study.attrs.get('confidence', 0.95):.0%}"
    if study.attrs.get("fit_model") == "one term":
        sentences.append(f"{level}. They hold the noise alone, and say nothing of larger M.")
    else:
        sentences.append(
            f"{level}. The exponent, a and the limit are for M without end, and allow for higher-order terms."
        )
    if "capped" in study:
        short = study.error.notnull() & ~study.target_met
        if study.capped.any():
            sentences.append(
                f"Cells that hit the cap (raise max_units to go on): {_name_cells(study.capped)}."
            )
        if (short & ~study.capped).any():
            sentences.append(
                "Cells that ended just above the target, since no cell may stop on its own values "
                f"(lower the target to go on): {_name_cells(short & ~study.capped)}."
            )
    return sentences
