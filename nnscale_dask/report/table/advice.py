"""What to do next, ranked and in words."""

import json
from collections.abc import Mapping
from typing import Any

import xarray as xr

from ... import schema
from ...findings.legacy import Action, Remedy
from ...forecasting.verdict import HELPS, NO_ERROR, Reason, is_balanced, judge
from ..findings.words import some
from ..numbers import counted, points

_DOUBLED = schema.FORECAST_FACTORS.index(2)


def _more_rows(curve: xr.Dataset) -> list[Action]:
    first, (verdict, reason) = curve.isel(rule=0), judge(curve)
    today, ahead = float(first.anchor_error[-1]), first.isel(forecast=_DOUBLED)
    gain, low, high = (today - ahead[f"forecast_error{end}"].item() for end in ("", "_high", "_low"))
    if reason is not Reason.FORECAST or not (gain > NO_ERROR and (verdict == HELPS or low > 0)):
        return []
    facts = {"count": int(first.forecast_samples[0]), "n_labels": first.n_rows.item()}
    return [Action(Remedy.MORE_ROWS, gain, low, high, facts)]


def ranked_actions(curve: xr.Dataset) -> list[Action]:
    """Best first. Where the figure itself is in doubt, there are none."""
    if judge(curve).reason in (Reason.IN_DOUBT, Reason.TOO_FEW):
        return []
    stored = [
        Action(**own | {"kind": Remedy(own["kind"])}) for own in json.loads(curve.attrs.get("actions", "[]"))
    ]
    return sorted([*_more_rows(curve), *stored], key=lambda action: -action.gain)


def _what(kind: Remedy, facts: Mapping[str, Any], unit: str) -> str:
    match kind:
        case Remedy.MORE_ROWS:
            return f"Collect {counted(facts['count'], f'more {unit}')} at random, which doubles the data"
        case Remedy.MORE_OF_CLASS:
            return f'Collect {counted(facts["count"], "more row")} of the class "{facts["name"]}", which doubles it'
        case Remedy.RECHECK_LABELS:
            return f"Recheck the {facts['count']:,} most suspect labels (see --rows), and mend those that are wrong"
        case Remedy.FEWER_FEATURES:
            return (
                f"Keep {len(facts['columns'])} of the {facts['n_columns']} columns ({some(facts['columns'])})"
            )
        case Remedy.LARGER_K:
            return f"Let more neighbours vote (the rule {facts['k']}-NN)"
    return f"Use boosted trees (the model {facts['model']})"


def action_records(curve: xr.Dataset) -> list[dict[str, Any]]:
    label_cost = json.loads(curve.attrs.get("label_cost", "null"))
    unit = "group" if curve.attrs.get("left_out") == "groups" else "row"
    score = "balanced error" if is_balanced(curve) else "error"
    records = []
    for action in ranked_actions(curve):
        facts: dict[str, Any] = dict(action.facts)
        text = (
            f"{_what(action.kind, facts, unit)}: the {score} falls by {points(action.gain)} points "
            f"({points(action.gain_low)} to {points(action.gain_high)})"
        )
        if 2 * facts.get("n_tried", curve.n_rows) < curve.n_rows:
            text += f", as tried on {facts['n_tried']:,} of the rows"
        price = None if label_cost is None else label_cost * facts.get("n_labels", facts.get("count", 0))
        if price:
            text += f". It costs {price:,.2f}, or {price / (100 * action.gain):,.2f} a point"
        elif label_cost:
            text += ". It needs no labels"
        gains = {"gain": action.gain, "gain_low": action.gain_low, "gain_high": action.gain_high}
        records.append(
            {
                "kind": action.kind.value,
                **gains,
                "text": f"{text}.".replace("\n", " "),
                "price": price,
                **facts,
            }
        )
    return records
