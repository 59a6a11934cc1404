"""Regularised linear models, on features that are standardised on the training rows."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from ...kernels.runtime.jit import Floats
from ..target import Output, Target
from .base import Learner, Lesson, for_all_classes, has_very_many_classes

_MOST_STEPS, _TOLERANCE = 100, 3e-4  # Further steps move a score by far less than its standard error.


class Linear(Learner):
    strengths: ClassVar[tuple[float, ...]]  # Of the regularisation, strongest first.
    parameter: ClassVar[str]  # Its name in scikit-learn.

    @property
    def settings(self) -> tuple[str, ...]:
        return tuple(f"{self.parameter} = {strength:g}" for strength in self.strengths)

    def fingerprint(self) -> str:
        import sklearn.linear_model

        return sklearn.__version__

    def standardised(self, lesson: Lesson) -> tuple[Floats, Floats]:
        """A new value is held within those that were seen, since a line through a far outlier means nothing."""
        points, queries = lesson.points
        lowest, highest = points.min(axis=0), points.max(axis=0)
        widths = np.where(highest > lowest, highest - lowest, 1)
        queries = queries.clip(lowest, highest)
        for own in (points, queries):  # By the range first, so that no square overflows.
            own -= lowest
            own /= widths
        means, spreads = points.mean(axis=0), np.where(highest > lowest, points.std(axis=0), 1)
        return (points - means) / spreads, (queries - means) / spreads


class Logistic(Linear):
    name = "logistic"
    title = "logistic regression"
    task = "classes"
    parameter, strengths = "C", (0.02, 0.4, 10)

    def suits(self, target: Target) -> bool:
        return not has_very_many_classes(target)

    def predict(self, lesson: Lesson) -> Iterator[Output]:
        from sklearn.linear_model import LogisticRegression

        points, queries = lesson.with_sparse_prose(self.standardised)
        model = LogisticRegression(max_iter=_MOST_STEPS, tol=_TOLERANCE, warm_start=True)
        for strength in self.strengths:
            model.set_params(C=strength).fit(points, lesson.target.values)
            yield Output(for_all_classes(model.predict_proba(queries), model.classes_, lesson.target))


class Discriminant(Linear):
    """It needs only each class's mean, so it takes logistic regression's place among very many classes."""

    name = "discriminant"
    title = "a linear discriminant"
    task = "classes"
    parameter, strengths = "shrinkage", (0.5, 0.05)

    def suits(self, target: Target) -> bool:
        return has_very_many_classes(target)

    def predict(self, lesson: Lesson) -> Iterator[Output]:
        from scipy import special

        points, queries = self.standardised(lesson)
        present, classes, counts = np.unique(lesson.target.values, return_inverse=True, return_counts=True)
        means = np.column_stack([np.bincount(classes, column) for column in points.T]) / counts[:, None]
        points -= means[classes]
        spreads, axes = np.linalg.eigh(points.T @ points / max(1, len(points) - len(present)))
        for strength in self.strengths:
            shrunk = (1 - strength) * spreads + strength * (spreads.mean() or 1)
            slopes = means @ axes / shrunk @ axes.T
            logits = queries @ slopes.T - np.sum(slopes * means, axis=1) / 2 + np.log(counts)
            yield Output(for_all_classes(special.softmax(logits, axis=1), present, lesson.target))


class Ridge(Linear):
    name = "ridge"
    title = "ridge regression"
    task = "numbers"
    parameter, strengths = "alpha", (500, 20, 0.1)

    def predict(self, lesson: Lesson) -> Iterator[Output]:
        from sklearn.linear_model import ridge_regression

        points, queries = lesson.with_sparse_prose(self.standardised)
        mean = lesson.target.values.mean()
        for strength in self.strengths:
            yield Output(mean + queries @ ridge_regression(points, lesson.target.values - mean, strength))
