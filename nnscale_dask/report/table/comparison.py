"""A comparison of sets of features, in words and as plain data."""

import math

import xarray as xr

from ... import schema
from ...curves.scores.base import Z_95
from ...forecasting.network import CALIBRATED_GROWTHS
from ...forecasting.stored import score_of
from .plain_data import Record, finite
from .spelling import change, spelt, title_of, with_unit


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
    score, unit = score_of(comparison), "groups" if comparison.attrs["left_out"] == "groups" else "rows"

    def figure(row: xr.Dataset) -> str:
        return f"{spelt(score, row['score'].item())} with {title_of(row.set_model.item())}"

    lines = [f"{best.rule.item()} has the best {score.title}, {figure(best)}."]
    for row in others:
        gap, margin = abs(row.difference.item()), Z_95 * row.difference_se.item()
        lines.append(
            f"{row.rule.item()} has {figure(row)}, which is {with_unit(score, gap)} worse "
            f"(95% interval {change(score, gap - margin)} to {change(score, gap + margin)}). "
            + (_times(row, unit) if gap > margin else "That is within noise.")
        )
    return lines


def summary(comparison: xr.Dataset) -> Record:
    sets = [
        {"name": name} | finite({key: comparison[key][at].item() for key in schema.COMPARED})
        for at, name in enumerate(comparison.rule.values.tolist())
    ]
    return {
        "score": comparison.attrs["score"],
        "best": sets[0]["name"],
        "sets": sets,
        "summary": sentences(comparison),
    }
