"""Who may train for whom: any other row, the rows of other groups, or earlier rows."""

import itertools
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..interface import setting
from ..kernels.runtime.jit import Floats, Integers

# Below these, a standard error is too rough for its interval to hold.
FEWEST = {"rows": 30, "groups": 15, "periods": 5}
N_MODEL_FOLDS = 10  # So a model at full size is trained on nine tenths of the data.
_FEWEST_FOLDS = 2  # A fold's threshold is chosen on another.
_ENOUGH_TESTED = 4000  # Rows of equal weight. An error of 20% then has a standard error of 0.6 points.
_MOST_SHARED_FITS = 4
_TESTED_SHARE, _N_PERIODS = 0.4, 10
# Rows of a period. With more, only the periods' differences matter to the standard error.
_MOST_OF_A_PERIOD = 5000


def ranks_within(strata: Integers) -> Integers:
    """Each row's place among those of its stratum."""
    order = np.argsort(strata, kind="stable")
    ranks = np.empty(len(strata), np.int64)
    ranks[order] = np.arange(len(strata)) - np.searchsorted(strata[order], strata[order])
    return ranks


def thinned(strata: Integers, most: int) -> tuple[Integers, Floats]:
    """About the first `most` of some shuffled rows, and how many each stands for. A rare class keeps all its rows."""
    counts = np.bincount(strata)
    quotas = np.minimum(counts, np.ceil(most * np.maximum(counts / len(strata), 1 / len(counts))))
    places = np.flatnonzero(ranks_within(strata) < quotas[strata])
    return places, counts[strata[places]] / quotas[strata[places]]


class Fit(NamedTuple):
    """One model: the folds that it is tested on, and how much it is trained on."""

    folds: tuple[int, ...]
    size: int


@dataclass(frozen=True, eq=False)
class Splits(ABC):
    """They describe a table whose rows or groups are shuffled, or whose rows are in order of time."""

    left_out: ClassVar[str]  # What is tested in turn, and counts as independent.
    limit: ClassVar[str]  # Why no size is above `largest`.
    is_ordered: ClassVar[bool] = False

    @property
    @abstractmethod
    def owners(self) -> Integers:
        """Each row's group or period. A row without either is its own."""

    @property
    @abstractmethod
    def largest(self) -> int:
        """The largest training size, in groups if there are any."""

    @abstractmethod
    def take(self, rows: Integers) -> "Splits":
        """Those of some of the rows, which ascend."""

    def may_train_for(self, tested: Integers) -> NDArray[np.bool_]:
        return ~np.isin(self.owners, self.owners[tested])

    @property
    def group_starts(self) -> Integers | None:
        """Each group's first row, then the number of rows, if there are groups."""
        return None

    @property
    def n_owners(self) -> int:
        return int(self.owners[-1]) + 1

    @cached_property
    def folds(self) -> Integers:
        """Each row's, or -1 if it is never tested."""
        return self.owners % N_MODEL_FOLDS

    def emphasis(self, rows: Integers) -> Floats:
        """How much each tested row counts towards the score of a fitted model."""
        return np.ones(len(rows))

    def n_tested_folds(self, effective_rows: float) -> int:
        wanted = math.ceil(N_MODEL_FOLDS * _ENOUGH_TESTED / effective_rows)
        return min(max(wanted, _FEWEST_FOLDS), int(self.folds.max()) + 1)

    def fits(self, size: int, n_folds: int, *, shares: bool) -> list[Fit]:
        """If it `shares`, folds share a model where enough other rows are left to train it."""
        n_fits = n_folds
        if shares and 2 * size <= self.largest + 2:
            n_fits = min(n_folds, round(self.largest / size), _MOST_SHARED_FITS)
        return [Fit(tuple(part.tolist()), size) for part in np.array_split(np.arange(n_folds), n_fits)]

    def training(self, fit: Fit) -> Integers:
        """Fits start at different places among the shuffled owners, so that their sets overlap little."""
        others = np.unique(self.owners[~np.isin(self.folds, fit.folds)])
        drawn = np.roll(others, -fit.folds[0] * len(others) // N_MODEL_FOLDS)[: fit.size]
        return np.flatnonzero(np.isin(self.owners, drawn))


@dataclass(frozen=True, eq=False)
class ByRow(Splits):
    left_out = "rows"
    limit = "one less than the rows"

    strata: Integers

    def take(self, rows: Integers) -> "ByRow":
        return ByRow(self.strata[rows])

    @cached_property
    def owners(self) -> Integers:
        return np.arange(len(self.strata))

    @property
    def largest(self) -> int:
        return len(self.strata) - 1

    @cached_property
    def folds(self) -> Integers:
        """Rows are dealt out a stratum at a time, so that every fold has its share of a rare class."""
        return np.argsort(np.argsort(self.strata, kind="stable")) % N_MODEL_FOLDS


@dataclass(frozen=True, eq=False)
class ByGroup(Splits):
    left_out = "groups"
    limit = "one less than the groups"

    starts: Integers  # Each group's first row, then the number of rows.

    def take(self, rows: Integers) -> "ByGroup":
        return ByGroup(np.unique(np.searchsorted(rows, self.starts)))

    @cached_property
    def owners(self) -> Integers:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    @property
    def largest(self) -> int:
        return len(self.starts) - 2

    @property
    def group_starts(self) -> Integers:
        return self.starts


@dataclass(frozen=True, eq=False)
class ByTime(Splits):
    """The last rows are cut into periods, and each is predicted from the rows just before it."""

    left_out = "periods"
    limit = "the rows before the first period that is tested"
    is_ordered = True

    times: Floats

    def take(self, rows: Integers) -> "ByTime":
        return ByTime(self.times[rows])

    def may_train_for(self, tested: Integers) -> NDArray[np.bool_]:
        return self.times < self.times[tested].min()

    @cached_property
    def edges(self) -> Integers:
        """Rows of one moment stay together, so that no row is tested on one of its own time."""
        changes = np.flatnonzero(np.diff(self.times)) + 1
        if not len(changes):
            raise ValueError(
                f"Every row has the same time, so none is later. Choose another column with {setting('time')}."
            )
        wanted = len(self.times) * np.linspace(1 - _TESTED_SHARE, 1, _N_PERIODS + 1)[:-1]
        following = np.searchsorted(changes, wanted).clip(max=len(changes) - 1)
        return np.append(np.unique(changes[following]), len(self.times))

    @cached_property
    def tested(self) -> list[Integers]:
        """The rows of each period, evenly thinned if they are many."""
        return [
            np.unique(
                np.linspace(start, stop - 1, min(stop - start, _MOST_OF_A_PERIOD)).round().astype(np.int64)
            )
            for start, stop in itertools.pairwise(self.edges)
        ]

    @cached_property
    def owners(self) -> Integers:
        """The history before the first period is -1."""
        return np.searchsorted(self.edges, np.arange(len(self.times)), side="right") - 1

    @property
    def largest(self) -> int:
        return int(self.edges[0])

    @cached_property
    def folds(self) -> Integers:
        return self.owners

    def emphasis(self, rows: Integers) -> Floats:
        """Later periods count more, since their models have nearly as long a history as the next one will."""
        return (self.owners[rows] + 1.0) ** 2

    def n_tested_folds(self, effective_rows: float) -> int:
        return self.n_owners

    def fits(self, size: int, n_folds: int, *, shares: bool) -> list[Fit]:
        return super().fits(size, n_folds, shares=False)

    def training(self, fit: Fit) -> Integers:
        """A size is the same share of every period's history, so the largest is all the earlier rows."""
        stop = int(self.edges[fit.folds[0]])
        return np.arange(stop - fit.size * stop // self.largest, stop)
