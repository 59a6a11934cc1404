"""Will more data help? The answer from a table's curve, or why there is none."""

from enum import StrEnum, auto
from typing import NamedTuple

import xarray as xr

from .. import schema
from ..curves.splits import FEWEST
from .stored import as_current, interval_of, today

HELPS, HELPS_LITTLE, CANNOT_TELL, GUESSING = "helps", "helps little", "cannot tell", "no better than guessing"
NO_ERROR = 1e-6  # Of the constant answer's loss. It is the precision of the exact sums.
_HORIZON = schema.FORECAST_FACTORS.index(8)
_WORTHWHILE_GAIN = 0.15  # Of the loss, at eight times the data.
_SURE_GAIN = 0.1  # Enough if the whole interval shows some gain.
_TELLING_LEAD = 0.2  # Of the constant answer's loss. A lead that would matter if it were real.
# In standard errors. A model is the best of about a dozen, and on noise its folds are also far from independent.
_SURE_SIGN, _SUGGESTIVE_SIGN, _SURE_LEAD_OF_A_MODEL = 4, 2.3, 3


class Reason(StrEnum):
    IN_DOUBT = auto()  # A store of format 2 may say that its error is not a new case's.
    TOO_FEW = auto()
    TOO_NOISY = auto()  # It may or may not beat the constant answer.
    GUESSING = auto()
    NO_ERROR_LEFT = auto()
    FORECAST = auto()


class Judgement(NamedTuple):
    verdict: str
    reason: Reason


def has_missed_back_test(row: xr.Dataset) -> bool:
    """For one rule."""
    if "back_test_error_low" not in row or "anchor_error" not in row:
        return False
    return bool(today(row) < row.back_test_error_low or today(row) > row.back_test_error_high)


def beats_the_constant(row: xr.Dataset, z: float = 2) -> bool:
    return bool(interval_of(row, z)[1] < row.constant_loss)


def _has_learnt(row: xr.Dataset) -> bool:
    if not row.is_fitted:
        return beats_the_constant(row)
    # Periods never train on later ones, so they are as independent as they seem.
    sure_sign = _SURE_LEAD_OF_A_MODEL if row.attrs["left_out"] == "periods" else _SURE_SIGN
    return bool(beats_the_constant(row, _SURE_LEAD_OF_A_MODEL) or row.sign_of_learning > sure_sign)


def _may_have_learnt(row: xr.Dataset) -> bool:
    """Whether a lead that matters is likely, or the interval is too wide to rule out half the constant's loss."""
    constant, standard_error = row.constant_loss.item(), row.anchor_error_se.values[-1]
    is_likely = constant - today(row) > max(standard_error, _TELLING_LEAD * constant)
    is_ruled_out = today(row) - max(2 * standard_error, row.score_grain.item()) >= constant / 2
    return bool(is_likely or not is_ruled_out or row.sign_of_learning > _SUGGESTIVE_SIGN)


def judge(curve: xr.Dataset) -> Judgement:
    """By the first rule."""
    row = as_current(curve.isel(rule=0, missing_dims="ignore"))
    if row.get("is_in_doubt", False):
        return Judgement(CANNOT_TELL, Reason.IN_DOUBT)
    if row.n_groups < FEWEST[row.attrs["left_out"]] or row.n_rows < FEWEST["rows"]:
        return Judgement(CANNOT_TELL, Reason.TOO_FEW)
    if not _has_learnt(row):
        if _may_have_learnt(row):
            return Judgement(CANNOT_TELL, Reason.TOO_NOISY)
        return Judgement(GUESSING, Reason.GUESSING)
    if today(row) < NO_ERROR * row.constant_loss:
        return Judgement(HELPS_LITTLE, Reason.NO_ERROR_LEFT)
    now, ahead = row.forecast_error.values[[0, _HORIZON]]
    is_sure = row.forecast_error_high.values[_HORIZON] < now
    enough = _SURE_GAIN if is_sure else _WORTHWHILE_GAIN
    return Judgement(HELPS if ahead <= (1 - enough) * now else HELPS_LITTLE, Reason.FORECAST)
