"""The settings of a table's curve and of its answer."""

from numbers import Real
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ..interface import setting
from .base import Settings, Sizes
from .reading import InputPath, LabelledOptions, ScaleName
from .rules import Rules, by_name

Score = Literal["error", "balanced"]
NAMED_MODELS = ("boosting", "logistic")


def _model_name(name: str) -> str:
    if name.strip() not in NAMED_MODELS and ":" not in name:
        raise ValueError(
            f"Unknown model {name!r}. Use {', '.join(NAMED_MODELS)}, or module:name for your own."
        )
    return name.strip()


class CurveSpec(Settings):
    """What to measure on a table."""

    rules: Rules = Field(["1-NN"], description="For example 1-NN, 5-NN, 3-NN(p=1).")
    model: Annotated[str, AfterValidator(_model_name)] | None = Field(
        None, description="Answer for this model, before the rules: boosting, logistic or module:name."
    )
    n_samples: Sizes | None = Field(None, description="Training sizes. By default, two per doubling.")
    score: Score | None = Field(
        None, description="What to judge by. A table that one class dominates takes balanced."
    )
    seed: int = Field(0, ge=0, description="Seeds the folds, the samples and the models.")

    @property
    def definitions(self) -> dict[str, str]:
        """Each rule, by its name in the result."""
        return ({self.model: self.model} if self.model else {}) | by_name(self.rules)


def check_error_rate(error: float) -> float:
    if not (isinstance(error, Real) and 0 <= error < 1):
        raise ValueError(f"error must be a rate from 0 up to 1, such as 0.05, but got {error!r}.")
    return float(error)


def as_error_rate(given: object) -> float | None:
    """A target as a user types it: 0.05 or 5%."""
    if given is None:
        return None
    try:
        is_percent = isinstance(given, str) and given.strip().endswith("%")
        return check_error_rate(float(str(given).strip().removesuffix("%")) / (100 if is_percent else 1))
    except ValueError:
        name = setting("target_error").rstrip("=")
        raise ValueError(f"{name} must be a rate such as 0.05 or 5%, but got {given}.") from None


class AssessSpec(CurveSpec, LabelledOptions):
    target_error: Annotated[float | None, BeforeValidator(as_error_rate)] = Field(
        None, description="Say how much data reaches this error, such as 0.05."
    )
    label_cost: float | None = Field(None, gt=0, description="The price of one label, to put on the advice.")
    group: str | int | None = Field(
        None, description="Rows that share this column's value are left out together."
    )
    time: str | int | None = Field(None, description="Test only on rows that are later in this column.")
    independent: bool = Field(
        False, description="Take the rows as independent, whatever the checks would say."
    )
    scale: ScaleName = Field(
        "auto", description="auto tries raw and standardised features. unit gives cosine distance."
    )
    drop_duplicates: bool = Field(False, description="Keep one of the rows that share features and label.")

    @model_validator(mode="after")
    def _has_one_kind_of_dependence(self) -> Self:
        given = {
            "group": self.group is not None,
            "time": self.time is not None,
            "independent": self.independent,
        }
        if sum(given.values()) > 1:
            names = " and ".join(setting(name) for name, is_given in given.items() if is_given)
            raise ValueError(f"Each of {names} says how the rows belong together. Keep one.")
        return self


class _TablePath(Settings):
    table: InputPath = Field(description="The table file.")


class FileCurveSpec(AssessSpec, _TablePath):
    """In this order of bases, the path comes first in a form."""
