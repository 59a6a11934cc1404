"""One learner at one of its settings, for the work that follows a curve."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..kernels.runtime.jit import Integers
from .learners import families_for
from .learners.base import Features, Learner, Lesson
from .learners.linear import Linear
from .scores import score_named
from .scores.base import Score
from .target import Output, Target

MOST_CHANCES = 2**22  # Rows times classes, of one prediction.
# Fits on few rows and with few steps are meant, and scikit-learn would warn of each.
_EXPECTED_WARNINGS = ("lbfgs failed to converge", "The number of unique classes", "The least populated class")


def ignore_expected_warnings() -> None:
    for start in _EXPECTED_WARNINGS:
        warnings.filterwarnings("ignore", start)


@contextmanager
def expected_warnings_ignored() -> Iterator[None]:
    with warnings.catch_warnings():
        ignore_expected_warnings()
        yield


class Model(NamedTuple):
    learner: Learner
    setting: int
    score: Score

    @classmethod
    def linear(cls, target: Target) -> "Model":
        """A cheap one, with the strongest regularisation, which wrong labels sway least."""
        learner = next(own for own in families_for(target).values() if isinstance(own, Linear))
        return cls(learner, 0, score_named(target.default_score).of(target))

    def predict(self, features: Features, trained: Integers, known: Target, tested: Integers) -> Output:
        """`known` is the target of the trained rows."""
        return self.at_settings(features, trained, known, tested, self.setting + 1)[-1]

    def at_settings(
        self, features: Features, trained: Integers, known: Target, tested: Integers, count: int
    ) -> list[Output]:
        """The predictions of the learner's first `count` settings."""
        if not np.ptp(known.values):
            return [known.constant(len(tested))] * count
        with expected_warnings_ignored():
            return list(
                islice(self.learner.predict(Lesson(features, trained, tested, known, self.score, 0)), count)
            )
