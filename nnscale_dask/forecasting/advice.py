"""What to do next, from a finished curve. A new kind of advice is an action, a function, and an entry in ADVISERS."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import xarray as xr

from .. import schema
from ..curves.scores.base import Z_95
from ..findings.actions import Action, FewerFeatures, LargerK, MoreRows, OtherModel
from ..findings.picks import PickedRows
from .stored import today
from .verdict import HELPS, NO_ERROR, Judgement, Reason

_DOUBLED = schema.FORECAST_FACTORS.index(2)
_SMALLEST_GAIN = 0.02  # Of today's loss.
_Z_OVER_CONSTANT = 3  # Several models are tried, and on noise none may pass.
_OF_FORMAT_2 = {kind.kind: kind for kind in (FewerFeatures, LargerK, OtherModel)}


def _more_rows(row: xr.Dataset, judgement: Judgement) -> Iterator[Action]:
    now, ahead = row.forecast_error.values[0], row.isel(forecast=_DOUBLED)
    gain, low, high = (float(now - ahead[f"forecast_error{end}"]) for end in ("", "_high", "_low"))
    is_real = judgement.reason is Reason.FORECAST and gain > NO_ERROR * row.constant_loss
    if is_real and (judgement.verdict == HELPS or low > 0):
        count = int(row.forecast_samples[0])
        n_labels = row.n_rows.item() if row.attrs["left_out"] == "groups" else count
        yield MoreRows(gain=gain, gain_low=low, gain_high=high, count=count, n_labels=n_labels)


def _other_models(row: xr.Dataset, _: Judgement) -> Iterator[Action]:
    """Those that surely beat the first rule on the same rows, and surely beat the constant answer."""
    if "model_gain" not in row or row.anchor_samples[-1] > row.halving_samples[-1]:
        return
    for name in row.model.values.tolist():
        own = row.sel(model=name).isel(halving=-1)
        gain, margin = own.model_gain.item(), Z_95 * own.model_gain_se.item()
        is_learnt = own.model_loss + _Z_OVER_CONSTANT * own.model_loss_se < row.constant_loss
        if not (is_learnt and gain > max(margin, _SMALLEST_GAIN * today(row))):
            continue
        gain = today(row) - own.model_loss.item()  # So that it agrees with the two figures that are shown.
        if name == "best-NN" and np.isfinite(row.n_neighbors):
            if row.best_k > row.n_neighbors:
                yield LargerK(gain=gain, gain_low=gain - margin, gain_high=gain + margin, k=int(row.best_k))
        else:
            yield OtherModel(gain=gain, gain_low=gain - margin, gain_high=gain + margin, model=name)


def _tried(row: xr.Dataset, _: Judgement) -> Iterator[Action]:
    """Those that needed the table itself. Format 2 also held gains that rested on untested assumptions."""
    for record in json.loads(row.attrs.get("actions", "[]")):
        if "type" in record:
            yield Action.restored(record)
        elif kind := _OF_FORMAT_2.get(record["kind"]):
            known = record | record["facts"]
            yield kind(
                **{name: known[name] for name in kind.__dataclass_fields__.keys() & known.keys() - {"kind"}}
            )


ADVISERS: tuple[Callable[[xr.Dataset, Judgement], Iterator[Action]], ...] = (
    _more_rows,
    _other_models,
    _tried,
)


def ranked_actions(row: xr.Dataset, judgement: Judgement, label_cost: float | None) -> list[Action]:
    """Best first. Where the figure itself is unfounded, there are none."""
    if judgement.reason in (Reason.IN_DOUBT, Reason.TOO_FEW):
        return []
    actions = [action for adviser in ADVISERS for action in adviser(row, judgement) if action.gain > 0]
    if label_cost is not None:
        actions = [
            replace(own, price=label_cost * own.n_labels if isinstance(own, MoreRows | PickedRows) else 0)
            for own in actions
        ]
    return sorted(actions, key=lambda action: -action.gain)
