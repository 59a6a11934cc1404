"""The models that are tried on every table. A new one is a file here, and an entry in FAMILIES."""

from ..target import Target
from .base import Learner
from .boosting import BoostedClasses, BoostedNumbers
from .linear import Discriminant, Logistic, Ridge
from .neighbors import NeighborMean, NeighborVote

# Of two that score the same, the earlier is chosen, so the simpler come first.
FAMILIES: tuple[Learner, ...] = (
    Logistic(),
    Discriminant(),
    Ridge(),
    NeighborVote(),
    NeighborMean(),
    BoostedClasses(),
    BoostedNumbers(),
)


def families_for(target: Target) -> dict[str, Learner]:
    return {own.name: own for own in FAMILIES if own.task == target.task and own.suits(target)}
