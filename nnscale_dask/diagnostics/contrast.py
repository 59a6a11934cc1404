"""The paired score of the same cases under two conditions, and the one judge of whether it matters."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from ..curves.scores.base import Estimate
from ..kernels.runtime.jit import Integers
from .view import View

_LEVEL = 0.004  # Of a false alarm by one check. The five of them then stay under 2%.
# The least rise that matters, as shares of the stricter loss and of the constant answer's. Nearly every real table
# has some dependence, and less than this lies within the interval of a table of a few thousand rows.
_OF_THE_LOSS, _OF_THE_BASELINE = 0.1, 0.02
_OVERSTATEMENTS = (
    2,
    1,
)  # One neighbour learns a twin by heart, where most models average it with other rows.


class Contrast(NamedTuple):
    rise: Estimate
    loss: float  # Under the stricter condition.
    owners: Integers | None = None  # Of the cases, if those of one owner may rise together even so.
    overstatement: float = 1  # How many times more the probe feels this than a model that would be deployed.

    @classmethod
    def each(
        cls, strict: Sequence[Estimate], control: Sequence[Estimate], owners: Integers | None = None
    ) -> list["Contrast"]:
        """For each of a probe's votes."""
        return [
            cls(own.minus(other), own.loss, owners, overstatement)
            for own, other, overstatement in zip(strict, control, _OVERSTATEMENTS, strict=True)
        ]

    @property
    def standard_error(self) -> float:
        """Most pairs of neighbours are seen from both ends, which doubles the variance of single rows."""
        by_row = float(np.sqrt(2 * self.rise.influences @ self.rise.influences))
        return (
            by_row if self.owners is None else float(np.fmax(by_row, self.rise.standard_error(self.owners)))
        )

    def matters(self, baseline: float, n_tried: int = 1) -> bool:
        """Whether the rise is sure, though `n_tried` were tried, and large enough to change an answer."""
        freedom = len(self.rise.influences if self.owners is None else np.unique(self.owners)) - 1
        is_sure = self.rise.loss > special.stdtrit(freedom, 1 - _LEVEL / n_tried) * self.standard_error
        return bool(
            is_sure
            and self.rise.loss / self.overstatement >= _OF_THE_LOSS * self.loss + _OF_THE_BASELINE * baseline
        )


class Candidate(NamedTuple):
    """What a detector proposes. One without contrasts is a matter of counting, and needs no judge."""

    contrasts: list[Contrast]
    tightened: Callable[[], View]


def first_that_matters(candidates: Sequence[Candidate], baseline: float) -> Candidate | None:
    n_tried = sum(len(candidate.contrasts) for candidate in candidates)
    for candidate in candidates:
        if not candidate.contrasts or any(own.matters(baseline, n_tried) for own in candidate.contrasts):
            return candidate
    return None


def shuffled_within(values: Integers, strata: Integers) -> Integers:
    """The control of most checks. It keeps each class's values, so a file that is sorted by class raises nothing."""
    shuffled = np.empty_like(values)
    at_random = np.argsort(strata + np.random.default_rng(0).random(len(strata)) / 2)
    shuffled[np.argsort(strata, kind="stable")] = values[at_random]
    return shuffled
