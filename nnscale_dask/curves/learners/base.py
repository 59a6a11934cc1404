"""What a learner is, and what it may be given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from ...findings.base import Finding
from ...kernels.runtime.jit import Floats, Integers
from ...text.terms import Terms, is_other, side_by_side
from ..scores.base import Score
from ..target import Output, Target

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import csr_array

# A model that keeps a number for each row and class is slow beyond the first, and large beyond the second.
_MOST_CLASSES, _MOST_ROWS_TIMES_CLASSES = 100, 2**25
_MOST_CLASSES_OF_PROSE = 300  # Logistic regression's solver keeps over a megabyte for each.
_FEW_AXES = 30  # With 100, trees took half of a large table's time.


class Features(NamedTuple):
    """The same rows in the forms that learners take. `with_gaps` and `frame` are kept only for a user's model."""

    points: Floats  # Encoded and scaled, with their gaps filled.
    with_gaps: Floats | None = None  # Encoded, unscaled, and with NaN in their gaps.
    frame: "pd.DataFrame | None" = None
    terms: Sequence[Terms] = ()  # Of each column of prose that no model embeds.


class Lesson(NamedTuple):
    """One fit: which rows to learn from, and which to predict."""

    features: Features
    trained: Integers
    tested: Integers
    target: Target  # Of the trained rows alone, so that no learner can see the answers.
    score: Score
    seed: int

    @property
    def points(self) -> tuple[Floats, Floats]:
        return self.rows_of(self.features.points)

    def rows_of(self, all_points: Floats) -> tuple[Floats, Floats]:
        """Copies of the trained and the tested rows, with their prose reduced by what the trained rows show."""
        points, queries = all_points[self.trained], all_points[self.tested]
        for column in self.features.terms:
            column.reduce_again(self.trained, self.tested, points, queries)
        return points, queries

    def _without_prose(self) -> "Lesson":
        points, terms = self.features.points, self.features.terms
        return self._replace(features=Features(points[:, is_other(terms, points.shape[1])]))

    def with_narrow_prose(self) -> tuple[Floats, Floats]:
        """For trees, which pay for each axis of a text, and draw the other features less often among many."""
        if not self.features.terms:
            return self.points
        reduced = [column.reduced(self.trained, self.tested, _FEW_AXES) for column in self.features.terms]
        trained, tested = zip(self._without_prose().points, *reduced, strict=True)
        return np.hstack(trained), np.hstack(tested)

    def with_sparse_prose(
        self, prepared: Callable[["Lesson"], tuple[Floats, Floats]]
    ) -> "tuple[Floats, Floats] | tuple[csr_array, csr_array]":
        """The other features as they are `prepared`, beside the TF-IDF that is learnt on the trained rows."""
        if not (terms := self.features.terms):
            return prepared(self)
        others = prepared(self._without_prose())
        n_outputs = self.target.n_strata if self.target.task == "classes" else 1
        words = [pair for column in terms for pair in column.weighted(self.trained, self.tested, n_outputs)]
        trained, tested = zip(others, *words, strict=True)
        return side_by_side(trained), side_by_side(tested)


@dataclass(frozen=True)
class Learner(ABC):
    name: ClassVar[str]  # As a rule, and for the option `model`.
    title: ClassVar[str]
    task: ClassVar[str]

    @property
    @abstractmethod
    def settings(self) -> tuple[str, ...]:
        """In words, the variants that one fit gives. The best is chosen afterwards, and the choice is allowed for."""

    @abstractmethod
    def predict(self, lesson: Lesson) -> Iterator[Output]:
        """For each setting. The trained rows have at least two different labels."""

    def suits(self, target: Target) -> bool:
        return True

    def assumptions(self, name: str) -> list[Finding]:
        """What the answer should say of how it is fitted."""
        return []

    def fingerprint(self) -> str:
        """It changes when stored predictions would. It also loads the libraries, before any thread needs them."""
        return ""


def has_very_many_classes(target: Target) -> bool:
    return target.n_strata > _MOST_CLASSES or target.n_strata * len(target.values) > _MOST_ROWS_TIMES_CLASSES


def calls_for_logistic(features: Features, target: Target) -> bool:
    """Even among very many classes, since the discriminant takes no sparse terms, and the reduction loses much."""
    n_classes = target.n_strata
    is_affordable = (
        n_classes <= _MOST_CLASSES_OF_PROSE and n_classes * len(target.values) <= _MOST_ROWS_TIMES_CLASSES
    )
    return bool(features.terms) and target.task == "classes" and is_affordable


def for_all_classes(chances: Floats, present: Integers, target: Target) -> Floats:
    """A class that was not among the trained rows gets the chance of half a row."""
    if len(present) == target.n_strata:
        return chances
    widened = np.full((len(chances), target.n_strata), 0.5 / len(target.values))
    widened[:, present] = chances
    return widened / widened.sum(axis=1, keepdims=True)
