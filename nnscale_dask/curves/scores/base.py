"""What a score is: a loss of held-out predictions, with each row's part in it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Self, TypeVar

import numpy as np
from scipy import special

from ...interface import setting
from ...kernels.runtime.jit import Floats, Integers
from ..target import Classes, Target

Z_95 = 1.96
UNSEEN_MISTAKES = 3  # The rule of three: so many are still likely, at 95%, where none was seen.
Values = TypeVar("Values", float, Floats)


class HeldOut(NamedTuple):
    """A model's predictions for rows that it was not trained on."""

    truth: Target
    predictions: Floats  # From Target.packed.
    folds: Integers  # A fold's threshold is chosen on the other folds.
    weights: Floats  # The rows of the table that each stands for.
    is_ordered: bool = False  # Then only earlier folds may choose it.


class Estimate(NamedTuple):
    """To first order, a resampling of the rows changes the loss by the sum of their influences.

    So one formula gives the standard error of any score, of groups as of rows, and of any paired difference.
    """

    loss: float
    influences: Floats  # They sum to zero.

    @classmethod
    def of_mean(cls, losses: Floats, weights: Floats) -> "Estimate":
        shares = weights / weights.sum()
        mean = float(shares @ losses)
        return cls(mean, shares * (losses - mean))

    def minus(self, other: "Estimate") -> "Estimate":
        return Estimate(self.loss - other.loss, self.influences - other.influences)

    def by_owner(self, owners: Integers) -> Floats:
        return np.bincount(owners, self.influences).astype(np.float64)[np.bincount(owners) > 0]

    def standard_error(self, owners: Integers) -> float:
        """Rows of one owner may be alike."""
        parts = self.by_owner(owners)
        return float(np.sqrt(parts @ parts * len(parts) / (len(parts) - 1))) if len(parts) > 1 else np.nan

    def in_standard_errors(self, owners: Integers, least_error: float = 0) -> float:
        """The normal deviate that is as unlikely as its t statistic."""
        error = np.fmax(self.standard_error(owners), least_error)
        if not error > 0:
            return 0.0
        chance = special.stdtr(max(1, len(np.unique(owners)) - 1), -self.loss / error)
        return float(-special.ndtri(np.clip(chance, 1e-300, 1 - 1e-16)))

    def skew(self, owners: Integers) -> float:
        """How fast the variance grows with the loss. It is large where a few owners carry most of it."""
        parts = self.by_owner(owners)
        return float(np.sum(parts**3) / (parts @ parts)) if parts.any() else 0.0


@dataclass(frozen=True)
class Score(ABC):
    """Everything is computed on the loss, which is lower when better. Users see the score's own value."""

    name: ClassVar[str]
    title: ClassVar[str]
    task: ClassVar[str] = "classes"
    units: ClassVar[Literal["percent", "fraction", "own"]] = "fraction"
    is_higher_better: ClassVar[bool] = False  # Then the loss is one minus the value.
    worst: ClassVar[float] = 1  # Of the loss.
    needs: ClassVar[Literal["guesses", "ranks", "chances"]] = "guesses"
    has_positive: ClassVar[bool] = False  # It is about one of two classes.
    has_threshold: ClassVar[bool] = False
    # Neighbour ranks give two losses exactly. This is the one that is this score, or that goes best with it.
    exact_loss: ClassVar[int] = 0
    is_exact: ClassVar[bool] = False
    tail_reach: ClassVar[float] = 1  # The loss's true skew over that which a sample shows.
    for_checks: ClassVar[str]  # A score like it that no single row can sway.
    constant_title: ClassVar[str] = "Always naming the largest class"

    positive: int = -1  # The number of that class.

    @classmethod
    def of(cls, target: Target, positive: str | None = None) -> Self:
        """By default the positive class is the rarer."""
        if cls.task != target.task:
            raise ValueError(
                f"The score {cls.name} is for {cls.task}, and the target is taken as {target.task}. "
                f"Choose another {setting('score')}, or use {setting('task', cls.task)}."
            )
        if isinstance(target, Classes) and target.n_strata == 2:
            return cls(_positive_number(target, positive))
        if cls.has_positive or positive is not None:
            what = f"The score {cls.name}" if cls.has_positive else "A positive class"
            found = f"{target.n_strata:,} classes" if isinstance(target, Classes) else "numbers"
            raise ValueError(
                f"{what} is for two classes, and the target has {found}. Merge them into two, or use "
                f"{setting('score', 'balanced')} without {setting('positive')}."
            )
        return cls()

    @classmethod
    def value(cls, loss: Values) -> Values:
        """The score's own value. Being its own inverse, it also gives the loss of a value."""
        return 1 - loss if cls.is_higher_better else loss

    @classmethod
    def interval(
        cls, loss: float, standard_error: float, skew: float, grain: float, z: float = Z_95
    ) -> tuple[float, float]:
        """Of the loss: the values within z of their own standard error, as in Wilson's interval."""
        if np.isnan(standard_error):
            return 0, cls.worst
        shift = z**2 * skew / 2
        margin = float(np.hypot(z * standard_error, shift))
        reach = cls.tail_reach * shift
        above = max(
            float(np.hypot(z * standard_error, reach)) + max(reach, 0), UNSEEN_MISTAKES * grain * z / Z_95
        )
        below = max(margin - shift, z * standard_error)
        return max(0, loss - below), min(cls.worst, loss + above)

    @abstractmethod
    def estimate(self, held_out: HeldOut) -> Estimate: ...

    @abstractmethod
    def baseline(self, truth: Target) -> float:
        """The loss of the best constant answer."""

    def grain(self, counts: Integers) -> float:
        """What one more mistake on the rarest stratum adds to the loss, given the strata's sizes."""
        return 1 / int(counts.sum())

    def effective_rows(self, counts: Integers) -> float:
        """Rows of equal weight that would make the score as precise."""
        return float(counts.sum())

    def tail_share(self, held_out: HeldOut) -> float:
        """The share of the loss that the worst rows carry, for a score that a few rows can sway."""
        return np.nan

    @abstractmethod
    def sign_of_learning(self, held_out: HeldOut, owners: Integers) -> float:
        """By how many standard errors the predictions go with the truth, even if the score shows no gain."""

    @abstractmethod
    def beside(self, held_out: HeldOut) -> "Figures":
        """The other figures of the same model that are shown with the score."""


class Figures(NamedTuple):
    exact_losses: tuple[Estimate, Estimate]  # Those of Target.loss_names.
    by_class: Floats | None = None
    auc: Estimate | None = None


def _positive_number(target: Classes, positive: str | None) -> int:
    if positive is None:
        return int(min(target.by_name[::-1], key=target.counts.__getitem__))
    names = [str(name) for name in target.names]
    for spelling in (str, lambda text: text.strip().casefold().removesuffix(".0")):
        if matches := [number for number, name in enumerate(names) if spelling(name) == spelling(positive)]:
            return matches[0]
    raise ValueError(
        f"There is no class {positive!r}. Give {setting('positive')} one of {' and '.join(sorted(names))}."
    )
