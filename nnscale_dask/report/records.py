"""Datasets as plain rows."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from .numbers import percent

if TYPE_CHECKING:
    import xarray as xr


def with_band(row: Any, name: str) -> str:
    low, middle, high = (percent(float(row[name + end])) for end in ("_low", "", "_high"))
    return middle if math.isnan(row[f"{name}_low"]) else f"{middle} ({low} to {high})"


def records(dataset: xr.Dataset, dims: tuple[str, ...]) -> list[dict[str, Any]]:
    """The variables over exactly `dims`, a row each, with None for NaN."""
    frame = dataset[[name for name in dataset if dataset[name].dims == dims]].to_dataframe(dims).reset_index()
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def forecast_records(curve: xr.Dataset) -> list[dict[str, Any]]:
    """A row per rule and size."""
    names = "error", "error_low", "error_high"
    return [
        {"rule": rule, "n_samples": size}
        | {name: float(curve[f"forecast_{name}"].values[row, at]) for name in names}
        for row, rule in enumerate(curve.rule.values.tolist())
        for at, size in enumerate(curve.forecast_samples.values.tolist())
    ]
