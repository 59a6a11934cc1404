"""A user's model as a learner. It gets the table as it is if it can take that, and otherwise numbers."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import sklearn
from scipy import special
from sklearn.compose import ColumnTransformer
from threadpoolctl import threadpool_limits

from ...estimators import own
from ...findings.base import Finding
from ...findings.checks import ModelInput
from ...interface import setting
from ...kernels.runtime.jit import Floats
from ...rules import OwnRule
from ..scores.base import Score
from ..splits import ranks_within
from ..target import Output, Target
from .base import Features, Learner, Lesson, for_all_classes

if TYPE_CHECKING:
    import pandas as pd

_TRIAL_ROWS = 300  # On which it is found out whether the model takes a data frame.
Estimator = Any  # Whatever has fit and predict.


def _filled(training: Floats, queries: Floats) -> tuple[Floats, Floats]:
    """With the medians of the training rows alone."""
    for column in np.flatnonzero(np.isnan(training).any(axis=0) | np.isnan(queries).any(axis=0)):
        known = training[:, column][~np.isnan(training[:, column])]
        for points in (training, queries):
            points[np.isnan(points[:, column]), column] = np.median(known) if len(known) else 0
    return training, queries


def _selects_columns(estimator: Estimator) -> bool:
    parts = estimator.get_params().values() if hasattr(estimator, "get_params") else ()
    return any(isinstance(part, ColumnTransformer) for part in parts)


@dataclass(frozen=True)
class OwnModel(Learner):
    title = "your model"

    rule: OwnRule
    shapes: tuple[tuple[int, int], ...] = ()  # The rows and features that it will be made for.
    takes_frame: bool = False

    @property
    def settings(self) -> tuple[str, ...]:
        return ("",)

    def fingerprint(self) -> str:
        return own.fingerprint(self.rule, self.shapes)

    def assumptions(self, name: str) -> list[Finding]:
        return [ModelInput(model=name, given="table" if self.takes_frame else "numbers")]

    def suited_to(self, features: Features, target: Target, score: Score) -> Self:
        """A model that picks columns never gets numbers in place of a table whose columns differ from them."""
        if features.frame is None:
            return self
        rows = np.sort(np.argsort(ranks_within(target.strata), kind="stable")[:_TRIAL_ROWS])
        # Any category or gap must be tried, or the model would fail only later.
        rows = np.union1d(rows, features.frame.isna().to_numpy().argmax(axis=0))
        with_frame = replace(self, takes_frame=True)
        try:
            next(with_frame.predict(Lesson(features, rows, rows, target.take(rows), score, 0)))
        except ValueError:
            is_encoded = features.frame.select_dtypes(["number", "bool"]).shape != features.points.shape
            if is_encoded and _selects_columns(own.unfitted(self.rule, len(rows), features.points.shape[1])):
                raise
            return self
        return with_frame

    def _inputs(self, lesson: Lesson) -> "tuple[Floats, Floats] | tuple[pd.DataFrame, pd.DataFrame]":
        features = lesson.features
        if self.takes_frame and features.frame is not None:
            return features.frame.iloc[lesson.trained], features.frame.iloc[lesson.tested]
        points = features.points if features.with_gaps is None else features.with_gaps
        return _filled(*lesson.rows_of(points))

    def predict(self, lesson: Lesson) -> Iterator[Output]:
        training, queries = self._inputs(lesson)
        estimator: Estimator = own.seeded(own.unfitted(self.rule, *training.shape), lesson.seed)
        self.check(estimator, lesson.score)
        try:
            with threadpool_limits(1, "openmp"), sklearn.config_context(assume_finite=not self.takes_frame):
                estimator.fit(training, lesson.target.labels)
                output = self.output(estimator, queries, lesson)
            if not np.isfinite(output.values).all():
                raise ValueError("its predictions are not all finite")
        except Exception as error:
            raise ValueError(
                f"The model {self.rule.name} failed on {len(training):,} rows of {training.shape[1]} features: "
                f"{str(error).rstrip('.')}. Change its settings, or the sizes."
            ) from error
        yield output

    def check(self, estimator: Estimator, score: Score) -> None:
        """Whether it can give what the score needs."""

    @abstractmethod
    def output(self, estimator: Estimator, queries: "Floats | pd.DataFrame", lesson: Lesson) -> Output: ...


class OwnClassifier(OwnModel):
    task = "classes"

    def check(self, estimator: Estimator, score: Score) -> None:
        methods = {"guesses": ["predict"], "ranks": ["predict_proba", "decision_function"]}
        wanted = methods.get(score.needs, ["predict_proba"])
        if not any(hasattr(estimator, method) for method in wanted):
            raise ValueError(
                f"The score {score.name} needs a model with {' or '.join(wanted)}, and {self.rule.name} has none. "
                f"Wrap it in CalibratedClassifierCV, or use {setting('score', 'balanced')}."
            )

    def output(self, estimator: Estimator, queries: "Floats | pd.DataFrame", lesson: Lesson) -> Output:
        target = lesson.target
        names, firsts = np.unique(target.labels, return_index=True)
        present, answers = target.strata[firsts], np.asarray(estimator.predict(queries)).ravel()
        if len(answers) != len(queries) or not np.isin(answers, names).all():
            raise ValueError("it must predict one of the classes that it was given, for each row")
        places = np.searchsorted(names, answers.astype(names.dtype))
        chances = np.zeros((len(queries), len(names)))
        chances[np.arange(len(queries)), places] = 1
        if hasattr(estimator, "predict_proba"):
            chances = np.asarray(estimator.predict_proba(queries), np.float64)
        elif hasattr(estimator, "decision_function"):
            margins = np.asarray(estimator.decision_function(queries), np.float64)
            if (
                margins.ndim == 1
            ):  # Any rising function keeps their order, and this one never rounds to 0 or 1.
                upper = 0.5 + np.arctan(margins) / np.pi
                chances = np.column_stack([1 - upper, upper])
            elif margins.shape == chances.shape:
                chances = special.softmax(margins, axis=1)
        order = np.argsort(present)
        return Output(for_all_classes(chances[:, order], present[order], target), present[places])


class OwnRegressor(OwnModel):
    task = "numbers"

    def check(self, estimator: Estimator, score: Score) -> None:
        if hasattr(estimator, "predict_proba"):
            raise ValueError(
                f"The model {self.rule.name} is a classifier, and the target is taken as numbers. "
                f"Give a regressor, or use {setting('task', 'classes')}."
            )

    def output(self, estimator: Estimator, queries: "Floats | pd.DataFrame", lesson: Lesson) -> Output:
        answers = np.asarray(estimator.predict(queries), np.float64).ravel()
        if len(answers) != len(queries):
            raise ValueError("it must predict one number for each row")
        return Output(answers)


OWN_MODELS: dict[str, type[OwnClassifier] | type[OwnRegressor]] = {
    kind.task: kind for kind in (OwnClassifier, OwnRegressor)
}
