"""The settings of a table's curve and of its answer."""

import math
from contextlib import suppress
from numbers import Real
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ..interface import setting
from ..paths import as_path
from ..rules import OwnRule, parse_rule
from .base import Settings, Sizes
from .reading import Column, InputPath, LabelledOptions, ScaleName
from .rules import Rules, by_name

NAMED_MODELS = ("boosting", "logistic", "ridge", "discriminant", "best-NN")


def _model_name(name: str) -> str:
    if name.strip() not in NAMED_MODELS and ":" not in name:
        raise ValueError(
            f"Unknown model {name!r}. Use {', '.join(NAMED_MODELS)}, or module:name for your own."
        )
    return name.strip()


def is_own_model(definition: str) -> bool:
    return definition not in NAMED_MODELS and isinstance(parse_rule(definition), OwnRule)


class CurveSpec(Settings):
    """What to measure on a table."""

    tries_families: ClassVar[bool] = False

    rules: Rules = Field(["1-NN"], description="For example 1-NN, 5-NN, 3-NN(p=1).")
    model: Annotated[str, AfterValidator(_model_name)] | None = Field(
        None,
        description="Answer for this model: boosting, logistic, ridge, best-NN, or your own as module:name. "
        "By default, for the best of the built-in ones.",
    )
    n_samples: Sizes | None = Field(None, description="Training sizes. By default, two per doubling.")
    score: str | None = Field(
        None,
        description="What to judge by: error, balanced, auc, average-precision, f1 or log-loss; or for numbers, rmse "
        "or mae. By default error, but balanced if one class has 80% of the rows, and rmse for numbers.",
    )
    positive: Annotated[str | None, BeforeValidator(lambda name: None if name is None else str(name))] = (
        Field(
            None,
            description="The class that F1 and average precision are about. By default, the rarer of two.",
        )
    )
    seed: int = Field(0, ge=0, description="Seeds the folds, the samples and the models.")

    @property
    def definitions(self) -> dict[str, str]:
        """Each rule, by its name in the result."""
        return ({self.model: self.model} if self.model else {}) | by_name(self.rules or [])

    @property
    def lead(self) -> str | None:
        """The rule that the answer is for, unless that is the best family."""
        return next(iter(self.definitions))

    @property
    def has_own_models(self) -> bool:
        return any(map(is_own_model, self.definitions.values()))

    def with_votes_only(self) -> Self:
        """The floor and the forecast need neighbours, whatever the rules."""
        votes = [
            own for own in self.definitions.values() if own not in NAMED_MODELS and not is_own_model(own)
        ]
        return self.model_copy(update={"rules": list(dict.fromkeys(votes)) or ["1-NN"]})


def check_error_rate(error: float) -> float:
    if not (isinstance(error, Real) and 0 <= error < 1):
        raise ValueError(f"error must be a rate from 0 up to 1, such as 0.05, but got {error!r}.")
    return float(error)


def _as_typed(given: object) -> float:
    """A number as a user types it: 0.05 or 5%."""
    text = str(given).strip()
    return float(text.removesuffix("%")) / 100 if text.endswith("%") else float(text)


def as_error_rate(given: object) -> float | None:
    try:
        return None if given is None else check_error_rate(_as_typed(given))
    except ValueError:
        name = setting("target_error").rstrip("=")
        raise ValueError(f"{name} must be a rate such as 0.05 or 5%, but got {given}.") from None


def as_target(given: object) -> float | None:
    """Its upper limit depends on the score."""
    with suppress(ValueError):
        if given is None or 0 <= _as_typed(given) < math.inf:
            return None if given is None else _as_typed(given)
    raise ValueError(
        f"A target must be a rate such as 0.05 or 5%, or a number in the score's units, but got {given}."
    )


def _csv_path(location: str) -> str:
    if not location.lower().endswith(".csv"):
        raise ValueError(f"Picks are written to a .csv file, but got {location}.")
    return str(as_path(location))


class Question(Settings):
    """What is asked of a finished curve. It changes no measurement."""

    keys_are_options = True

    target_error: Annotated[float | None, BeforeValidator(as_target)] = Field(
        None, description="Say how much data reaches this error, such as 0.05 or 5%, or this RMSE or MAE."
    )
    target_score: Annotated[float | None, BeforeValidator(as_target)] = Field(
        None, description="Say how much data reaches this value of the score, such as an AUC of 0.9."
    )
    label_cost: float | None = Field(None, gt=0, description="The price of one label, to put on the advice.")
    pick: int | None = Field(None, ge=1, description="Choose this many of the unlabelled rows to label next.")
    picks: Annotated[str, AfterValidator(_csv_path)] | None = Field(
        None, description="The CSV file for those rows. Labels that are typed into it count in the next run."
    )

    @model_validator(mode="after")
    def _picks_have_a_file(self) -> Self:
        if self.pick and not self.picks:
            raise ValueError(f"Name a file for the rows, as in {setting('picks', 'picks.csv')}.")
        return self

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        if self.target_error is not None and self.target_score is not None:
            raise ValueError(f"Give {setting('target_error')} or {setting('target_score')}, and not both.")
        return self


class AssessSpec(Question, CurveSpec, LabelledOptions):
    tries_families = True

    rules: Rules | None = Field(  # type: ignore[assignment]
        None,
        description="Answer for the first of these votes, such as 1-NN or 5-NN, and not for the best model.",
    )
    group: Column | None = Field(
        None,
        description="Rows that share this column's value are left out together. Ids that never repeat are grouped "
        "by their prefix. By default, the checks decide.",
    )
    time: Column | None = Field(
        None, description="Test only on rows that are later in this column, or in file-order."
    )
    train_only: Column | None = Field(
        None, description="Rows with a 1 in this column train but are never tested. By default, train_only."
    )
    independent: bool = Field(
        False, description="Take the rows as independent: look for no groups, copies or order."
    )
    scale: ScaleName = Field(
        "auto",
        description="For neighbours. auto uses the better of raw and standardised features, and unit gives cosine "
        "distance, for embeddings.",
    )
    drop_duplicates: bool = Field(False, description="Keep one of the rows that share features and label.")

    @property
    def definitions(self) -> dict[str, str]:
        """The exact curve of 1-NN is part of every answer."""
        named = super().definitions
        return named if "1-NN" in named.values() else named | {"1-NN": "1-NN"}

    @property
    def lead(self) -> str | None:
        return super().lead if self.model or self.rules else None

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
