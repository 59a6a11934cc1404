"""A study's result as a table, sentences and plain data."""

from typing import Any

import numpy as np
import xarray as xr

from .. import schema
from .words import records

_MOST_NAMED_CELLS = 12


def _number(value: float | None, digits: int = 3) -> str:
    return "" if value is None else f"{value:#.{digits}g}"


def _with_interval(row: dict[str, Any], name: str) -> str:
    if row.get(name) is None:
        return ""
    return f"{_number(row[name])} ± {row[f'{name}_high'] - row[name]:.2g}"


def fit_table(study: xr.Dataset) -> list[dict[str, str]]:
    """A row per curve. Columns that are empty throughout are left out."""
    is_paper_law = "exponent_theory" not in study or np.allclose(study.exponent_theory, -2 / study.n_features)
    table = [
        {
            "rule": row["rule"],
            "n": str(row["n_features"]),
            "-2/n" if is_paper_law else "theory": _number(row.get("exponent_theory", -2 / row["n_features"])),
            "exponent": _with_interval(row, "exponent"),
            "a, fitted": _with_interval(row, "coefficient"),
            "a, theory": _number(row.get("coefficient_theory")),
            "limit, fitted": _with_interval(row, "fitted_limit"),
            "verdict": row["fit_note"],
        }
        for row in records(study, schema.CURVE)
    ]
    return [
        {column: text for column, text in row.items() if any(other[column] for other in table)}
        for row in table
    ]


def _name_cells(mask: xr.DataArray) -> str:
    labels = [mask[dim].values for dim in schema.CELL]
    cells = [f"{labels[0][i]} n={labels[1][j]} M={labels[2][k]}" for i, j, k in np.argwhere(mask.values)]
    more = len(cells) - _MOST_NAMED_CELLS
    return "; ".join(cells[:_MOST_NAMED_CELLS]) + (f"; and {more} more" if more > 0 else "")


def remarks(study: xr.Dataset) -> list[str]:
    """What a reader should know beside the table."""
    sentences = []
    for rule in study.rule.values if "bayes_error" in study else ():
        limits = study.error_limit.sel(rule=rule)
        if limits.min() == limits.max() > 0:
            bayes = study.bayes_error.values[0]
            sentences.append(
                f"{rule} tends to P_inf = {limits.values[0]:.5f}; the Bayes error is {bayes:.6f}."
            )
    sentences.append(
        f"Intervals are {study.attrs.get('confidence', 0.95):.0%}, for the values as M grows without end."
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
