"""Sets of features on the same rows: their paired differences, and what each difference is worth in rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import xarray as xr

from .. import schema
from .answer import Answer, Range
from .bands import needed_of
from .conclusion import Z_SHOWN, answer_of
from .network import CALIBRATED_LEVEL
from .stored import score_of, today

_DRAWN = ("error", "balanced_error", "absolute_error", "score_value")


@dataclass(frozen=True)
class Standing:
    """One set's place in a comparison, as a reader sees it."""

    name: str
    answer: Answer
    gap: Range  # By how much it is worse than the best set.
    times_the_rows: Range

    @property
    def is_behind(self) -> bool:
        return self.gap.low > 0


def _against(curve: xr.Dataset, row: xr.Dataset, best: xr.Dataset) -> dict[str, object]:
    """All sets have the same folds, so the jackknife of a difference is paired."""
    score, replicates = score_of(row), (row.fold_error - best.fold_error).dropna("fold").values
    times = [1.0] * 3
    if row is not best and not answer_of(curve).has_forecast:
        times = [math.nan] * 3
    elif row is not best:
        *needed, _ = needed_of(row, today(best), CALIBRATED_LEVEL)
        times = np.maximum(np.divide(needed, row.anchor_samples.values[-1]), 1).tolist()
    return {
        "set_model": row.rule.item(),
        "score": score.value(today(row)),
        "score_se": float(row.anchor_error_se[-1]),
        "difference": score.value(today(row)) - score.value(today(best)),
        "difference_se": np.sqrt((len(replicates) - 1) * replicates.var()) if len(replicates) else np.nan,
        "set_features": row.n_features.item(),
        **dict(zip(("times_the_rows", "times_the_rows_low", "times_the_rows_high"), times, strict=True)),
    }


def compared(curves: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """With the sets as rules, best first. Each is judged by its first rule."""
    rows = {name: curve.isel(rule=0, n_features=0) for name, curve in curves.items()}
    names = sorted(rows, key=lambda name: today(rows[name]))
    best, figures = curves[names[0]], [_against(curves[name], rows[name], rows[names[0]]) for name in names]
    drawn = [f"{name}{end}" for name in _DRAWN if name in best for end in ("", "_se")]
    drawn += [f"forecast_error{end}" for end in ("", "_low", "_high")]
    parts = [
        curves[name][drawn]
        .isel(rule=[0])
        .assign_coords(rule=np.array([name], object), n_features=best.n_features)
        for name in names
    ]
    values = {key: [own[key] for own in figures] for key in schema.COMPARED}
    joined = xr.concat(parts, "rule").assign(forecast_samples=best.forecast_samples).drop_attrs(deep=False)
    attributes = {key: best.attrs[key] for key in ("score", "task", "left_out")}
    return joined.assign(schema.dataset_of(values, schema.COMPARED)).assign_attrs(attributes)


def standings(comparison: xr.Dataset, curves: Mapping[str, xr.Dataset]) -> list[Standing]:
    """Best first, from the curves and what `compared` made of them."""
    places = []
    for name in comparison.rule.values.tolist():
        row = comparison.sel(rule=name)
        gap, margin = abs(row.difference.item()), Z_SHOWN * row.difference_se.item()
        times = Range(*(row[f"times_the_rows{end}"].item() for end in ("", "_low", "_high")))
        places.append(Standing(name, answer_of(curves[name]), Range(gap, gap - margin, gap + margin), times))
    return places
