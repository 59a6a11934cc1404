"""What the scores of classes share: the rates of a model's decisions, and the order that it puts rows in."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...kernels.runtime.jit import Floats, Integers
from ..target import ClassPredictions
from .base import Estimate, Figures, HeldOut, Score


def class_errors(held_out: HeldOut, guesses: Integers) -> Floats:
    """NaN for a class that was not tested."""
    truth, weights = held_out.truth, held_out.weights
    totals = np.bincount(truth.strata, weights, truth.n_strata)
    missed = np.bincount(truth.strata, weights * (guesses != truth.strata), truth.n_strata)
    return missed / np.where(totals > 0, totals, np.nan)


def plain_error(held_out: HeldOut, guesses: Integers) -> Estimate:
    return Estimate.of_mean(1.0 * (guesses != held_out.truth.strata), held_out.weights)


def balanced_error(held_out: HeldOut, guesses: Integers) -> Estimate:
    classes, errors = held_out.truth.strata, class_errors(held_out, guesses)
    totals = np.bincount(classes, held_out.weights)
    shares = held_out.weights / totals[classes] / np.count_nonzero(totals)
    return Estimate(float(np.nanmean(errors)), shares * ((guesses != classes) - errors[classes]))


def levels_of(held_out: HeldOut, positive: int) -> tuple[NDArray[np.bool_], Integers]:
    """Which rows are positive, and each row's place among the distinct chances of that, from the lowest."""
    chances = ClassPredictions.unpacked(held_out.predictions).last_chance
    levels = np.unique(chances if positive else -chances, return_inverse=True)[1]
    return held_out.truth.strata == positive, levels


def pairs_out_of_order(held_out: HeldOut) -> Estimate:
    """One minus the AUC, with DeLong's influences. A tie counts as half."""
    is_positive, levels = levels_of(held_out, 1)
    if is_positive.all() or not is_positive.any():
        return Estimate(np.nan, np.zeros(len(levels)))
    shares = held_out.weights / np.bincount(is_positive, held_out.weights)[is_positive.astype(int)]
    positives, negatives = (np.bincount(levels, shares * side) for side in (is_positive, ~is_positive))
    positives_below = np.cumsum(positives) - positives / 2
    negatives_above = 1 - np.cumsum(negatives) + negatives / 2
    losses = np.where(is_positive, negatives_above[levels], positives_below[levels])
    loss = max(0.0, float(positives @ negatives_above))
    return Estimate(loss, shares * (losses - loss))


@dataclass(frozen=True)
class ClassScore(Score):
    def decisions(self, held_out: HeldOut) -> Integers:
        """The class that the model is taken to name for each row."""
        return ClassPredictions.unpacked(held_out.predictions).guesses[:, 0]

    def sign_of_learning(self, held_out: HeldOut, owners: Integers) -> float:
        counts = held_out.truth.counts[held_out.truth.counts > 0]
        if held_out.truth.n_strata == 2:
            estimate = pairs_out_of_order(held_out)
        else:
            estimate = balanced_error(
                held_out, ClassPredictions.unpacked(held_out.predictions).guesses[:, -1]
            )
        # A class of one row has no spread of its own, and may still have been guessed.
        by_chance = np.sqrt(np.sum(1 / counts) / (len(counts) + 1)) / len(counts)
        gain = Estimate(1 - 1 / len(counts) - estimate.loss, -estimate.influences)
        return gain.in_standard_errors(owners, by_chance)

    def beside(self, held_out: HeldOut) -> Figures:
        guesses = self.decisions(held_out)
        return Figures(
            (plain_error(held_out, guesses), balanced_error(held_out, guesses)),
            class_errors(held_out, guesses),
            pairs_out_of_order(held_out) if held_out.truth.n_strata == 2 else None,
        )


@dataclass(frozen=True)
class EvenScore(ClassScore):
    """A score in which a rare class weighs as much as a common one."""

    exact_loss = 1
    for_checks = "balanced"

    def grain(self, counts: Integers) -> float:
        counts = counts[counts > 0]
        return 1 / (len(counts) * int(counts.min()))

    def effective_rows(self, counts: Integers) -> float:
        counts = counts[counts > 0]
        return float(len(counts) ** 2 / np.sum(1 / counts))
