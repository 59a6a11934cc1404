"""What is predicted: classes or numbers. Only this file and the scores know the difference."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..interface import setting
from ..kernels.losses.hashes import point_hashes
from ..kernels.runtime.jit import Floats, Integers
from ..pairwise.checks import class_numbers, find_classes

Labels = NDArray[np.generic]
_FEW_CLASSES = 20
_DOMINANT_SHARE = (
    0.8  # Of the rows. The constant answer then errs so seldom that the plain error hides failure.
)
# How far a guess makes up for a class being rare in training: not at all, halfway, or wholly.
PRIOR_POWERS = (0, 0.5, 1)


class Output(NamedTuple):
    """What a model says of some rows: a chance for each class, or one number a row."""

    values: Floats
    guesses: Integers | None = None  # Its own choice of class, which need not be the likeliest.


class ClassPredictions(NamedTuple):
    """All that any score needs of a model's chances, in a few numbers a row however many the classes."""

    guesses: Integers  # (row, prior power)
    last_chance: Floats  # Of the last class. It ranks the rows where there are two.
    true_chance: Floats

    @classmethod
    def unpacked(cls, packed: Floats) -> "ClassPredictions":
        return cls(packed[:, :-2].astype(np.int64), packed[:, -2], packed[:, -1])


@dataclass(frozen=True, eq=False)
class Target(ABC):
    task: ClassVar[str]
    n_packed: ClassVar[int]  # Numbers that are kept of each prediction.
    loss_names: ClassVar[tuple[str, str]]  # The variables of the two losses that neighbour ranks give.

    values: NDArray[Any]  # The number of each row's class, or its quantity.

    def take(self, rows: Integers | slice) -> Self:
        return replace(self, values=self.values[rows])

    @property
    @abstractmethod
    def strata(self) -> Integers:
        """The sets of rows that folds and samples keep in proportion: the classes, or one for numbers."""

    @property
    @abstractmethod
    def n_strata(self) -> int: ...

    @property
    @abstractmethod
    def labels(self) -> Labels:
        """As the user gave them."""

    @property
    @abstractmethod
    def default_score(self) -> str: ...

    @abstractmethod
    def canonical(self, points: Floats) -> Self:
        """The same target, numbered so that the names of classes change no result."""

    @abstractmethod
    def mismatch(self, rows: Integers, others: Integers) -> Floats:
        """How far apart the labels of each pair of rows are."""

    @abstractmethod
    def vote(self, voters: Integers) -> Output:
        """The prediction of each list of rows, as (query, rank). A row of -1 has no vote."""

    @abstractmethod
    def constant(self, n_rows: int) -> Output:
        """The prediction of a model that ignores the features."""

    @abstractmethod
    def packed(self, output: Output, trained: Self) -> Floats:
        """As (row, n_packed), for a model that was trained on `trained` and predicts these rows."""

    @abstractmethod
    def sizes_by_name(self) -> dict[str, int]:
        """The rows of each class, in the order of their names."""

    @abstractmethod
    def name_of(self, stratum: int) -> str: ...

    @cached_property
    def by_name(self) -> Integers:
        """The strata's numbers, in the order of their names."""
        return np.arange(self.n_strata)

    @property
    def spread(self) -> float:
        """The standard deviation, if the target has one."""
        return np.nan

    @cached_property
    def counts(self) -> Integers:
        return np.bincount(self.strata, minlength=self.n_strata)


@dataclass(frozen=True, eq=False)
class Classes(Target):
    task = "classes"
    n_packed = len(PRIOR_POWERS) + 2
    loss_names = ("error", "balanced_error")

    values: Integers
    names: Labels  # By number.

    @classmethod
    def of(cls, labels: Labels) -> "Classes":
        names = find_classes(labels)
        check_classes(names, len(labels))
        return cls(class_numbers(labels, names), names)

    @property
    def strata(self) -> Integers:
        return self.values

    @property
    def n_strata(self) -> int:
        return len(self.names)

    @property
    def labels(self) -> Labels:
        return self.names[self.values]

    @cached_property
    def by_name(self) -> Integers:
        return np.argsort(self.names, kind="stable")

    @property
    def default_score(self) -> str:
        return "balanced" if is_dominated(self.counts) else "error"

    def canonical(self, points: Floats) -> "Classes":
        signatures = np.zeros(len(self.names), np.uint64)
        np.add.at(signatures, self.values, point_hashes(points))
        order = np.argsort(signatures)
        return Classes(np.argsort(order)[self.values], self.names[order])

    def mismatch(self, rows: Integers, others: Integers) -> Floats:
        return (self.values[rows] != self.values[others]).astype(np.float64)

    def vote(self, voters: Integers) -> Output:
        cells = np.arange(len(voters))[:, None] * self.n_strata + self.values[voters]
        votes = np.bincount(cells[voters >= 0], minlength=len(voters) * self.n_strata)
        return self.smoothed(votes.reshape(len(voters), -1).astype(np.float64))

    def smoothed(self, votes: Floats) -> Output:
        """Half a vote is shared out by the classes' sizes, so that none is impossible and ties go to the larger."""
        votes = votes + 0.5 * self.counts / len(self.values)
        return Output(votes / votes.sum(axis=1, keepdims=True))

    def constant(self, n_rows: int) -> Output:
        return self.smoothed(np.zeros((n_rows, self.n_strata)))

    def packed(self, output: Output, trained: "Classes") -> Floats:
        chances, priors = output.values, trained.counts.clip(1)
        guesses = [np.argmax(chances / priors**power, axis=1) for power in PRIOR_POWERS]
        if output.guesses is not None:
            guesses[0] = output.guesses
        return np.column_stack([*guesses, chances[:, -1], chances[np.arange(len(chances)), self.values]])

    def name_of(self, stratum: int) -> str:
        return str(self.names[stratum])

    def sizes_by_name(self) -> dict[str, int]:
        return {str(self.names[number]): int(self.counts[number]) for number in self.by_name}


@dataclass(frozen=True, eq=False)
class Numbers(Target):
    task = "numbers"
    n_packed = 1
    loss_names = ("error", "absolute_error")

    values: Floats

    @classmethod
    def of(cls, labels: Labels) -> "Numbers":
        if labels.dtype.kind not in "biuf":
            raise ValueError(
                f"The target holds words, such as {str(labels[0])!r}, so it is no quantity. "
                f"Choose a column of numbers, or a {setting('score').rstrip('=')} and task for classes."
            )
        values = labels.astype(np.float64)
        if not np.isfinite(values).all():
            raise ValueError(
                f"The target has no finite number in row {np.isfinite(values).argmin()}. Drop that row."
            )
        if not np.ptp(values):
            raise ValueError(
                f"Every row has the value {labels[0]}, so there is nothing to predict. Check the target."
            )
        return cls(values)

    @cached_property
    def strata(self) -> Integers:
        return np.zeros(len(self.values), np.int64)

    @property
    def n_strata(self) -> int:
        return 1

    @property
    def labels(self) -> Labels:
        return self.values

    @property
    def spread(self) -> float:
        return float(self.values.std())

    @property
    def default_score(self) -> str:
        return "rmse"

    def canonical(self, points: Floats) -> "Numbers":
        return self

    def mismatch(self, rows: Integers, others: Integers) -> Floats:
        return abs(self.values[rows] - self.values[others])

    def vote(self, voters: Integers) -> Output:
        n_votes = np.count_nonzero(voters >= 0, axis=1)
        sums = np.where(voters >= 0, self.values[voters], 0).sum(axis=1)
        return Output(np.where(n_votes > 0, sums / n_votes.clip(1), self.values.mean()))

    def constant(self, n_rows: int) -> Output:
        return Output(np.full(n_rows, self.values.mean()))

    def packed(self, output: Output, trained: "Numbers") -> Floats:
        return output.values[:, None]

    def name_of(self, stratum: int) -> str:
        return "all"

    def sizes_by_name(self) -> dict[str, int]:
        return {}


def is_dominated(counts: Integers) -> bool:
    return len(counts) > 1 and bool(counts.max() >= _DOMINANT_SHARE * counts.sum())


def check_classes(names: Labels, n_rows: int) -> None:
    """What cannot be classes is refused."""
    if len(names) < 2:
        raise ValueError(
            f"Every row has the label {names[0]}, so there is nothing to predict. Check the target."
        )
    has_fractions = names.dtype.kind == "f" and bool(np.mod(names, 1).any())
    signs = [has_fractions, len(names) > _FEW_CLASSES, len(names) > n_rows / 2]
    if signs.count(True) >= 2:
        raise ValueError(
            f"The target looks continuous, or like an id: it has {len(names):,} values in {n_rows:,} rows. "
            f"Choose a column of classes, or for a quantity use {setting('score', 'rmse')}."
        )


TASKS: dict[str, type[Classes] | type[Numbers]] = {"classes": Classes, "numbers": Numbers}
