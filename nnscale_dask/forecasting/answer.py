"""Every figure that a reader sees of a table. Scores are in their own units.

Intervals are (value, low, high), at the forecast's level of 90%. Those named for 95% are only for programs.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Annotated, NamedTuple, Self

from pydantic import PlainSerializer, PlainValidator, TypeAdapter
from pydantic_core import to_json

from ..curves.scores import SCORES
from ..curves.scores.base import Score
from ..findings.actions import Action
from ..findings.base import Finding, Recorded
from .verdict import Reason

StoredFinding = Annotated[Finding, PlainValidator(Finding.restored), PlainSerializer(Recorded.record)]
StoredAction = Annotated[Action, PlainValidator(Action.restored), PlainSerializer(Recorded.record)]


class Range(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def of_loss(cls, score: type[Score], loss: float, low: float, high: float) -> "Range":
        return cls(score.value(float(loss)), *sorted([score.value(float(low)), score.value(float(high))]))


@dataclass(frozen=True)
class Point:
    n_samples: int
    score: Range


@dataclass(frozen=True)
class BackTest:
    n_samples: int
    forecast: Range
    has_held: bool


@dataclass(frozen=True)
class RuleFigures:
    name: str
    is_fitted: bool
    setting: str
    score: Range  # With all the data.
    score_95: Range
    score_se: float
    error: float  # The plain error rate. This and the next three are NaN where they have no meaning.
    error_se: float
    balanced_error: float
    r2: float
    auc: Range | None
    auc_95: Range | None
    curve: list[Point]
    forecast: list[Point]
    back_test: BackTest | None


@dataclass(frozen=True)
class Family:
    name: str
    setting: str
    score: Range
    score_95: Range
    curve: list[Point]


@dataclass(frozen=True)
class ClassFigures:
    name: str
    n_rows: int
    error: float


@dataclass(frozen=True)
class Need:
    target: float
    verdict: str
    n_samples: Range  # Infinite if out of reach, and NaN if there is no basis.
    price: float | None  # Of the labels that are missing.
    met_by: str | None  # Another family that meets the target with the data in hand.


@dataclass(frozen=True)
class Answer:
    verdict: str
    reason: Reason
    task: str
    score_name: str
    positive: str | None
    left_out: str
    n_rows: int
    n_features: int
    n_groups: int  # Or periods, or rows.
    n_in_hand: int  # Rows, groups or rows of history: what sizes count.
    n_trained: int  # Less than that if the first rule saw only a sample.
    rules: list[RuleFigures]  # The answer is for the first.
    was_chosen: bool  # The first rule is the best of the families, and was not asked for.
    families: list[Family]  # Best first.
    constant: float
    beats_the_constant: bool
    naive: float | None  # The first rule's score if the rows are taken as they stand.
    floor: Range  # Its value is NaN.
    classes: list[ClassFigures]
    findings: list[StoredFinding]
    actions: list[StoredAction]
    gains: list[Range]  # One for each action.
    need: Need | None
    label_cost: float | None
    traits: dict[str, bool | int | float]  # The curve's variables that have no dimension.
    cells: list[
        dict[str, str | int | float | None]
    ]  # Its variables by rule and size, with `error` the plain rate.

    @property
    def score(self) -> type[Score]:
        return SCORES[self.score_name]

    @property
    def lead(self) -> RuleFigures:
        return self.rules[0]

    @property
    def tried(self) -> list[RuleFigures | Family]:
        """The rule that the answer is for, and then every other that was tried."""
        families = [own for own in self.families if own.name != self.lead.name]
        names = {own.name for own in families}
        return [self.lead, *families, *(own for own in self.rules[1:] if own.name not in names)]

    @property
    def is_on_a_sample(self) -> bool:
        return self.n_trained < self.n_in_hand

    @property
    def is_founded(self) -> bool:
        return self.reason not in (Reason.IN_DOUBT, Reason.TOO_FEW)

    @property
    def has_forecast(self) -> bool:
        """Where this is false, no rule has one, and so none is shown anywhere."""
        return bool(self.lead.forecast) and not math.isnan(self.lead.forecast[-1].score.high)

    def to_json(self) -> str:
        return to_json(_adapter().dump_python(self), inf_nan_mode="strings").decode()

    @classmethod
    def from_json(cls, text: str) -> Self:
        return _adapter().validate_json(text)


@cache
def _adapter() -> TypeAdapter:
    return TypeAdapter(Answer)
