"""The k nearest neighbours as a fitted model, for every k from one search."""

from collections.abc import Iterator
from dataclasses import dataclass

from ...kernels.runtime.jit import frozen
from ...pairwise.index import NeighborIndex
from ...pairwise.metrics import Space
from ..target import Output
from .base import Learner, Lesson


@dataclass(frozen=True)
class Neighbors(Learner):
    name = "best-NN"
    title = "nearest neighbours"

    ks: tuple[int, ...] = (1, 3, 5, 9, 15, 31, 63)
    power: float = 2.0

    @property
    def settings(self) -> tuple[str, ...]:
        return tuple(f"k = {k}" for k in self.ks)

    def predict(self, lesson: Lesson) -> Iterator[Output]:
        """The rows are shuffled, so each of the rows at a tied distance is as likely to vote."""
        points, queries = map(frozen, lesson.points)
        index = NeighborIndex(points, Space(self.power), expected_queries=len(queries))
        _, nearest = index.search(queries, min(self.ks[-1], len(points)))
        for k in self.ks:
            yield lesson.target.vote(nearest[:, :k])


class NeighborVote(Neighbors):
    task = "classes"


class NeighborMean(Neighbors):
    task = "numbers"
