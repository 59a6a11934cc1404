"""A comparison of sets of features, in words and as plain data."""

import math
from typing import Any

import xarray as xr

from ... import schema
from ...curves.scores.base import Z_95
from ...forecasting.network import CALIBRATED_GROWTHS
from ..numbers import percent, points


def _times(row: xr.Dataset, unit: str) -> str:
    likely, low, high = (row[f"times_the_rows{end}"].item() for end in ("", "_low", "_high"))
    most = CALIBRATED_GROWTHS[-1]
    if math.isnan(likely):
        return "Its curve gives no forecast."
    if likely > most:
        return f"It is not expected to match that even with {most} times the {unit}."
    upper = f"{high:.2g}" if high <= most else f"over {most}"
    return f"To match that it would need about {likely:.2g} times the {unit} ({low:.2g} to {upper})."


def sentences(comparison: xr.Dataset) -> list[str]:
    best, *others = (comparison.isel(rule=at) for at in range(comparison.sizes["rule"]))
    score = "balanced error" if comparison.attrs["score"] == "balanced" else "error"
    unit = "groups" if comparison.attrs["left_out"] == "groups" else "rows"
    lines = [f"{best.rule.item()} has the least {score}, {percent(best['score'].item())}."]
    for row in others:
        gap, margin = row.difference.item(), Z_95 * row.difference_se.item()
        lines.append(
            f"{row.rule.item()} has {percent(row['score'].item())}, which is {points(gap)} points more "
            f"(95% interval {points(gap - margin)} to {points(gap + margin)}). "
            + (_times(row, unit) if gap > margin else "That is within noise.")
        )
    return lines


def summary(comparison: xr.Dataset) -> dict[str, Any]:
    """JSON has no infinity, so an unbounded factor is null."""
    sets = [
        {"name": name}
        | {
            key: value if math.isfinite(value := comparison[key][at].item()) else None
            for key in schema.COMPARED
        }
        for at, name in enumerate(comparison.rule.values.tolist())
    ]
    return {
        "score": comparison.attrs["score"],
        "best": sets[0]["name"],
        "sets": sets,
        "summary": sentences(comparison),
    }
