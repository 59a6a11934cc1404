"""Rows that are no random sample, such as picked ones. Fitted models train on them, and are never tested on them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..kernels.runtime.jit import Integers, frozen
from .rows import LabelledPoints


def part_of(table: LabelledPoints, rows: Integers) -> LabelledPoints:
    """`rows` ascend."""
    return LabelledPoints(
        frozen(table.points[rows]), table.target.take(rows), table.splits.take(rows), table.rows[rows]
    )


class TrainOnly(NamedTuple):
    whole: LabelledPoints  # With these rows. The learners' features are of it.
    is_marked: NDArray[np.bool_]

    @property
    def others(self) -> Integers:
        return np.flatnonzero(~self.is_marked)

    def of_others(self) -> LabelledPoints:
        """The table that is tested, and whose rows the sizes count."""
        return part_of(self.whole, self.others)

    def added_to(self, trained: Integers, tested: Integers) -> tuple[Integers, Integers]:
        """A fit's rows among the others become rows of the whole, with the marked ones that its split allows."""
        trained, tested = self.others[trained], self.others[tested]
        return np.union1d(
            trained, np.flatnonzero(self.is_marked & self.whole.splits.may_train_for(tested))
        ), tested
