"""A table's curve as the forecast reads it, whichever release stored it."""

import json

import numpy as np
import xarray as xr

from .. import schema
from ..curves.scores import SCORES
from ..curves.scores.base import UNSEEN_MISTAKES, Z_95, Score
from ..rules import NeighborRule, parse_rule
from ..specs.curve import NAMED_MODELS


def score_of(curve: xr.Dataset) -> type[Score]:
    return SCORES[curve.attrs.get("score", "error")]


def today(row: xr.Dataset) -> float:
    """The loss of one rule with all the data."""
    return float(row.anchor_error.values[-1])


def interval_of(row: xr.Dataset, z: float = Z_95) -> tuple[float, float]:
    """Of that loss."""
    standard_error = float(row.anchor_error_se.values[-1])
    return score_of(row).interval(
        today(row), standard_error, row.score_skew.item(), row.score_grain.item(), z
    )


def _k_of(definition: str) -> float:
    rule = None if definition in NAMED_MODELS else parse_rule(definition)
    return float(rule.k) if isinstance(rule, NeighborRule) else np.nan


def as_current(curve: xr.Dataset) -> xr.Dataset:
    """With the variables that formats 1 and 2 lack. They knew only classes, and the plain and balanced errors."""
    if "anchor_error" not in curve or "score_grain" in curve:
        return curve
    curve = curve.assign_attrs({"score": "error", "left_out": "rows", "task": "classes"} | curve.attrs)
    per_rule = curve.anchor_error.isel(anchor=-1, drop=True)
    standard_error = curve.anchor_error_se.isel(anchor=-1, drop=True)
    curve = curve.assign(
        {"full_error": per_rule, "full_error_se": standard_error, "n_groups": curve.n_rows} | dict(curve)
    )
    judged = ("error", "balanced_error")[score_of(curve).exact_loss]
    constant = {"error": curve.majority_error.item(), "balanced": 1 - 1 / curve.n_classes.item()}
    rules = json.loads(curve.attrs.get("spec", "{}")).get("rules")
    definitions = rules if isinstance(rules, dict) else {}
    ks = [_k_of(definitions.get(name, name)) for name in np.atleast_1d(curve.rule).tolist()]
    grain = xr.full_like(
        per_rule, 1 / (curve.n_groups if curve.left_out == "groups" else curve.n_rows).item()
    )
    if drift := float(curve.get("drift_allowance", 0)):  # It was added to the interval's upper end.
        grain = (Z_95 * standard_error + drift) / UNSEEN_MISTAKES
    blanks = {
        name: xr.full_like(per_rule, variable.blank, np.asarray(variable.blank).dtype)
        for name, variable in schema.BY_RULE.items()
        if variable.dims == ("rule",)
    }
    return curve.assign(blanks).assign(
        score_value=curve[judged],
        score_value_se=curve[f"{judged}_se"],
        n_neighbors=per_rule.copy(data=np.reshape(ks, per_rule.shape)),
        score_grain=grain,
        constant_loss=constant[curve.attrs["score"]],
    )
