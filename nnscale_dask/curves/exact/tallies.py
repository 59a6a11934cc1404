"""How a vote's losses are counted for each kind of target. The plans ask here, and never which kind it is."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ... import schema
from ...kernels.runtime.jit import Floats, Integers
from ...pairwise.metrics import Space
from ...rules import NeighborRule
from ..target import Classes, Target
from .loss_sums import FIRST_LOSS, N_LOSSES, Losses
from .row_losses import MeanLosses, RowLosses, Scored, Standardiser, VoteLosses
from .subsets import ClassBlock, NumberBlock

# A step is one product of ways to vote, for all the jackknife's folds: about 28 ns. The others were timed against it,
# for 2 to 50 classes and k from 2 to 51.
_MOST_EXACT_STEPS = 2e7  # About half a second, which is a few times what drawn votes take.
_RANK_STEPS, _VOTER_STEPS, _RIVAL_STEPS = 36, 13, 13


def _steps_of_a_rank(k: int, n_classes: int) -> int:
    """For each number of votes short of a majority that can still win, the kernel tables every other class's votes."""
    steps = _RANK_STEPS + _VOTER_STEPS * k
    for own in range(math.ceil(k / n_classes), k // 2 + 1):
        n_tied, n_left = min(n_classes, k // own), k - own
        steps += (n_classes - 1) * (_RIVAL_STEPS + n_tied * (n_left + 1) * (own + 1))
    return steps


class Tally(ABC):
    task: ClassVar[str]
    block_type: ClassVar[type[ClassBlock] | type[NumberBlock]]
    n_row_losses: ClassVar[int]  # With one, the two losses differ only in how they weigh it.
    n_moments: ClassVar[int]

    def __init__(self, target: Target) -> None:
        self.target = target

    @abstractmethod
    def truths(self, values: NDArray[np.generic]) -> Floats:
        """Some of the target's values, as the losses are computed from them."""

    @staticmethod
    @abstractmethod
    def strata_of(values: NDArray[np.generic]) -> Integers: ...

    @abstractmethod
    def drawn_losses(self, k: int, n_ranks: int) -> tuple[bool, bool]:
        """Which losses of a vote of several rows cannot be summed exactly, over so many ranks in all."""

    @abstractmethod
    def row_losses(self, rule: NeighborRule, scored: Scored, seed: int) -> RowLosses: ...

    @staticmethod
    @abstractmethod
    def moments(losses: Floats) -> Floats:
        """What is summed of the rows' losses: they themselves first, then what else their variances need."""

    @abstractmethod
    def variances(self, moments: Floats) -> Floats:
        """Of a row's losses, from the means of those moments."""

    @abstractmethod
    def reported(self, losses: Losses) -> Losses:
        """From mean losses to the figures of `Target.loss_names`."""

    @abstractmethod
    def with_blanks(self, curve: xr.Dataset) -> xr.Dataset:
        """With the second loss, and whatever else is measured at each size."""

    def by_size(self, losses: Losses) -> dict[str, Floats]:
        """Those variables, from losses whose first axis is the rule. Their second axis is the size."""
        values: dict[str, Floats] = {}
        for loss, name in enumerate(self.target.loss_names):
            values |= {name: losses.errors[:, loss], f"{name}_se": losses.standard_errors[:, loss]}
        return values

    def at_full_size(self, losses: Losses, counts: Integers) -> dict[str, Floats | Integers]:
        """`counts` are the strata's rows, in the order of their names."""
        values = self.by_size(losses)
        return {
            f"full_{name}": own[:, -1] for name, own in values.items() if f"full_{name}" in schema.FULL_SIZE
        }

    @abstractmethod
    def traits(self, counts: Integers, judged: Integers) -> dict[str, float]:
        """Those that depend on the kind of target, from the strata's rows and those of them that are judged."""


class ClassTally(Tally):
    task = "classes"
    block_type = ClassBlock
    n_row_losses = n_moments = 1
    target: Classes

    def truths(self, values: NDArray[np.generic]) -> Floats:
        return values.astype(np.float64)

    @staticmethod
    def strata_of(values: NDArray[np.generic]) -> Integers:
        return values.astype(np.int64)

    def drawn_losses(self, k: int, n_ranks: int) -> tuple[bool, bool]:
        is_costly = n_ranks * _steps_of_a_rank(k, self.target.n_strata) > _MOST_EXACT_STEPS
        return is_costly, is_costly

    def row_losses(self, rule: NeighborRule, scored: Scored, seed: int) -> RowLosses:
        return VoteLosses(int(rule.k), Space(rule.p), np.arange(self.target.n_strata))

    @staticmethod
    def moments(losses: Floats) -> Floats:
        return losses

    def variances(self, moments: Floats) -> Floats:
        return moments * (1 - moments)

    def reported(self, losses: Losses) -> Losses:
        """Rounding can take a rate out of its range."""
        return losses._replace(errors=losses.errors.clip(0, 1), by_stratum=losses.by_stratum.clip(0, 1))

    def with_blanks(self, curve: xr.Dataset) -> xr.Dataset:
        names = self.target.names[self.target.by_name]
        if names.dtype.kind in "UT":
            names = names.astype(object)
        axis = "class", names, {"long_name": schema.COORDINATES["class"]}
        return schema.with_blanks(curve.assign_coords({"class": axis}), schema.CLASS_CURVE)

    def by_size(self, losses: Losses) -> dict[str, Floats]:
        by_class = losses.by_stratum[:, self.target.by_name].swapaxes(1, 2)
        return super().by_size(losses) | {"class_error": by_class}

    def at_full_size(self, losses: Losses, counts: Integers) -> dict[str, Floats | Integers]:
        return super().at_full_size(losses, counts) | {"class_rows": counts}

    def traits(self, counts: Integers, judged: Integers) -> dict[str, float]:
        return {"n_classes": int(np.count_nonzero(counts)), "majority_error": 1 - judged.max() / judged.sum()}


class NumberTally(Tally):
    task = "numbers"
    block_type = NumberBlock
    n_row_losses = N_LOSSES
    n_moments = 2 * N_LOSSES

    @cached_property
    def _standardiser(self) -> Standardiser:
        return Standardiser.of(self.target.values.astype(np.float64))

    def truths(self, values: NDArray[np.generic]) -> Floats:
        return self._standardiser.applied(values)

    @staticmethod
    def strata_of(values: NDArray[np.generic]) -> Integers:
        return np.zeros(len(values), np.int64)

    def drawn_losses(self, k: int, n_ranks: int) -> tuple[bool, bool]:
        return False, True

    def row_losses(self, rule: NeighborRule, scored: Scored, seed: int) -> RowLosses:
        return MeanLosses(
            int(rule.k), Space(rule.p), scored=scored, standardiser=self._standardiser, seed=seed
        )

    @staticmethod
    def moments(losses: Floats) -> Floats:
        return np.concatenate([losses, losses**2])

    def variances(self, moments: Floats) -> Floats:
        return (moments[N_LOSSES:] - moments[:N_LOSSES] ** 2).clip(0)

    def reported(self, losses: Losses) -> Losses:
        """The squared loss gives way to its root, and both return to the target's units."""
        errors, by_fold = losses.errors.clip(0), losses.by_fold.clip(0)
        errors[FIRST_LOSS], by_fold[FIRST_LOSS] = np.sqrt(errors[FIRST_LOSS]), np.sqrt(by_fold[FIRST_LOSS])
        standard_errors = losses.standard_errors.copy()
        standard_errors[FIRST_LOSS] /= np.where(errors[FIRST_LOSS] > 0, 2 * errors[FIRST_LOSS], np.inf)
        scaled = (errors, standard_errors, errors[None, FIRST_LOSS], by_fold)
        return Losses(*(np.ldexp(own, self._standardiser.exponent) for own in scaled))

    def with_blanks(self, curve: xr.Dataset) -> xr.Dataset:
        return schema.with_blanks(curve, schema.NUMBER_CURVE)

    def traits(self, counts: Integers, judged: Integers) -> dict[str, float]:
        """Rates of mistakes mean nothing here."""
        rates = "twin_error", "nearest_error", "distinct_error", "best_vote_error"
        return {"n_classes": 0, **dict.fromkeys(rates, np.nan)}


TALLIES: dict[str, type[Tally]] = {tally.task: tally for tally in (ClassTally, NumberTally)}
