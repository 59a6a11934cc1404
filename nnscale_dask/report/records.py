"""Datasets as plain rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import xarray as xr


def records(dataset: xr.Dataset, dims: tuple[str, ...]) -> list[dict[str, Any]]:
    """The variables over exactly `dims`, a row each, with None for NaN."""
    names = [name for name in dataset if dataset[name].dims == dims]
    # A store lists its variables in no fixed order.
    frame = dataset[names].to_dataframe(dims).sort_index(axis="columns").reset_index()
    return frame.astype(object).where(frame.notna(), None).to_dict("records")
