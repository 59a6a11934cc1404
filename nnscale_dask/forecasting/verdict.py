"""Will more data help? The answer from a table's curve, or why there is none."""

from enum import Enum, auto
from typing import NamedTuple

import xarray as xr

from .. import schema

HELPS, HELPS_LITTLE, CANNOT_TELL, GUESSING = "helps", "helps little", "cannot tell", "no better than guessing"
# Below these, a standard error is too rough for its interval to hold.
Z_95 = 1.96
BACK_TEST_GROWTH = 8  # From the back-test's sample to the whole table.
FEWEST = {"rows": 30, "groups": 15, "periods": 5}
_HORIZON = schema.FORECAST_FACTORS.index(8)
_WORTHWHILE_GAIN = 0.15  # Of the error, at eight times the data.
_SURE_GAIN = 0.1  # Enough if the whole interval shows some gain.
_TELLING_LEAD = 0.2  # Of the constant answer's error. A lead that would matter if it were real.
NO_ERROR = 1e-6  # The precision of the exact sums.


class Reason(Enum):
    IN_DOUBT = auto()  # A finding says that the error may not be a new case's.
    TOO_FEW = auto()
    TOO_NOISY = auto()  # It may or may not beat the constant answer.
    GUESSING = auto()
    NO_ERROR_LEFT = auto()
    BACK_TEST = auto()
    FORECAST = auto()


class Judgement(NamedTuple):
    verdict: str
    reason: Reason


def is_balanced(curve: xr.Dataset) -> bool:
    return curve.attrs.get("score") == "balanced"


def constant_error(curve: xr.Dataset) -> float:
    """The score of always naming the largest class."""
    if not is_balanced(curve):
        return curve.majority_error.item()
    return 1 - 1 / max(2, int(curve.full_class_error.notnull().sum("class").max()))


def has_missed_back_test(row: xr.Dataset) -> bool:
    """For one rule."""
    if "back_test_error_low" not in row or "anchor_error" not in row:
        return False
    measured = row.anchor_error.values[-1]
    return bool(measured < row.back_test_error_low or measured > row.back_test_error_high)


def _may_beat_the_constant(today: float, standard_error: float, constant: float) -> bool:
    """Whether a lead that matters is likely, or the interval is too wide to rule out half the constant's error."""
    lead = constant - today
    is_likely = lead > max(standard_error, _TELLING_LEAD * constant)
    is_ruled_out = today - 2 * standard_error >= constant / 2
    return bool(is_likely or not is_ruled_out)


def judge(curve: xr.Dataset) -> Judgement:
    """By the first rule."""
    row = curve.isel(rule=0, missing_dims="ignore")
    today, standard_error = row.anchor_error.values[-1], row.anchor_error_se.values[-1]
    if row.get("is_in_doubt", False):
        return Judgement(CANNOT_TELL, Reason.IN_DOUBT)
    n_independent = row.get("n_groups", row.n_rows)
    if n_independent < FEWEST[row.attrs.get("left_out", "rows")] or row.n_rows < FEWEST["rows"]:
        return Judgement(CANNOT_TELL, Reason.TOO_FEW)
    constant = constant_error(row)
    if not constant - today > 2 * standard_error:
        if _may_beat_the_constant(today, standard_error, constant):
            return Judgement(CANNOT_TELL, Reason.TOO_NOISY)
        return Judgement(GUESSING, Reason.GUESSING)
    if today < NO_ERROR:
        return Judgement(HELPS_LITTLE, Reason.NO_ERROR_LEFT)
    if has_missed_back_test(row):
        return Judgement(CANNOT_TELL, Reason.BACK_TEST)
    gain = 1 - row.forecast_error.values[_HORIZON] / today
    is_sure = row.forecast_error_high.values[_HORIZON] < today
    enough = _SURE_GAIN if is_sure else _WORTHWHILE_GAIN
    return Judgement(HELPS if gain >= enough else HELPS_LITTLE, Reason.FORECAST)
