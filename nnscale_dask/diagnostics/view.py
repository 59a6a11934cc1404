"""A table as it is taken so far: which of its rows and columns count, and which rows belong together."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..curves.rows import LabelledPoints, labelled_points
from ..curves.target import Target
from ..findings.base import Finding
from ..findings.checks import Untimed
from ..io.tables.whole import WholeTable
from ..kernels.runtime.jit import Floats, Integers
from .side_columns import SideColumn, feature_columns, unused_columns

_N_PERIODS = 10


@dataclass(frozen=True)
class View:
    """Its arrays have an entry for each row that is kept."""

    whole: WholeTable
    kept: Integers  # Among the whole table's rows.
    target: Target
    dropped: frozenset[str] = frozenset()  # Columns that are no features after all.
    groups: Integers | None = None
    times: Floats | None = None
    findings: tuple[Finding, ...] = ()
    shared: LabelledPoints | None = None  # Its order and splits, if they must be those of other views.
    train_only: tuple[int, ...] = ()  # Among the whole table's rows.

    @classmethod
    def of(cls, whole: WholeTable, target: Target) -> Self:
        """In the canonical shuffle, so that the order of a file matters only to the check of its order."""
        order = labelled_points(whole.points, target, 0).rows
        return cls(whole, order, target.take(order))

    def noting(self, finding: Finding) -> Self:
        return replace(self, findings=(*self.findings, finding))

    def keeping(self, is_kept: NDArray[np.bool_]) -> Self:
        groups = None if self.groups is None else self.groups[is_kept]
        times = None if self.times is None else self.times[is_kept]
        target = self.target.take(np.flatnonzero(is_kept))
        return replace(self, kept=self.kept[is_kept], target=target, groups=groups, times=times)

    def without(self, columns: Collection[str | None]) -> Self:
        """Unless the user insists on them, or no feature would be left."""
        dropped = self.dropped | {name for name in columns if name and name not in self.trusted}
        return self if dropped >= set(self.whole.encoding.columns) else replace(self, dropped=dropped)

    def grouped(self, groups: Integers, column: str | None = None) -> Self:
        """The column is then no feature, since a new case has a new value in it."""
        return replace(self.without([column]), groups=np.unique(groups, return_inverse=True)[1])

    def timed(self, times: Floats, column: str | None) -> Self:
        view, is_timed = replace(self.without([column]), times=times), np.isfinite(times)
        if is_timed.all():
            return view
        return view.keeping(is_timed).noting(Untimed(column, count=int(np.count_nonzero(~is_timed))))

    @property
    def is_independent(self) -> bool:
        return self.groups is None and self.times is None

    @cached_property
    def trusted(self) -> set[str]:
        columns = self.whole.table.columns
        return {slot.name for slot in columns.find_all(columns.options.keep)}

    @cached_property
    def is_feature(self) -> NDArray[np.bool_]:
        """For each feature of the whole table."""
        return np.array([name not in self.dropped for name in self.whole.encoding.columns])

    def from_columns(self, columns: Collection[str | None]) -> NDArray[np.bool_]:
        """Which of its features come from these columns."""
        return np.array([name in columns for name in self.whole.encoding.columns])[self.is_feature]

    @cached_property
    def points(self) -> Floats:
        points = self.whole.points[self.kept]
        return points if self.is_feature.all() else np.ascontiguousarray(points[:, self.is_feature])

    @cached_property
    def owners(self) -> Integers:
        """For the checks, which take ten runs of rows in time as groups."""
        if self.times is not None:
            return np.searchsorted(np.sort(self.times), self.times) * _N_PERIODS // len(self.times)
        return np.arange(len(self.kept)) if self.groups is None else self.groups

    @cached_property
    def features(self) -> list[SideColumn]:
        """The columns that are features, but for the parts of a vector."""
        return [own for own in feature_columns(self.whole.table, self.kept) if own.name not in self.dropped]

    @cached_property
    def columns(self) -> list[SideColumn]:
        return [*self.features, *unused_columns(self.whole.table, self.kept)]

    def labelled(self, seed: int) -> LabelledPoints:
        """Its `rows` count among those that are kept."""
        if self.shared:
            return self.shared._replace(points=self.points[self.shared.rows])
        return labelled_points(self.points, self.target, seed, self.groups, self.times)
