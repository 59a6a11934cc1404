"""Scores of the class that a model names: the error, the balanced error and F1."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...kernels.runtime.jit import Floats, Integers
from ..target import ClassPredictions, Target
from .base import Estimate, HeldOut
from .of_classes import ClassScore, EvenScore, balanced_error, levels_of, plain_error

# Thresholds within this many standard errors of the best are as good, and the middle one is the steadiest.
_AS_GOOD = 0.3
Mask = NDArray[np.bool_]


def _choosers(held_out: HeldOut) -> Iterator[tuple[Mask, Mask]]:
    """Each fold's rows, and those that choose its threshold. They are among its model's training rows."""
    for fold in np.unique(held_out.folds):
        yield held_out.folds == fold, held_out.folds < fold if held_out.is_ordered else held_out.folds != fold


def _at_chosen_thresholds(
    held_out: HeldOut, positive: int, losses_of: Callable[[Floats, Floats], Floats]
) -> Integers:
    """`losses_of` takes the true and false positives at each threshold, from the lowest, at which all rows are."""
    guesses = ClassPredictions.unpacked(held_out.predictions).guesses[:, -1]
    is_positive, levels = levels_of(held_out, positive)
    for own, others in _choosers(held_out):
        sides = others & is_positive, others & ~is_positive
        n_rarest = min(map(np.count_nonzero, sides))
        if not n_rarest:
            continue
        at_level = [np.bincount(levels, held_out.weights * side, levels.max() + 2) for side in sides]
        true, false = (np.cumsum(weights[::-1], dtype=np.float64)[::-1] for weights in at_level)
        losses = losses_of(true, false)
        as_good = np.flatnonzero(losses <= losses.min() + _AS_GOOD * np.sqrt(losses.min() / (2 * n_rarest)))
        guesses[own] = np.where(levels[own] >= as_good[len(as_good) // 2], positive, 1 - positive)
    return guesses


@dataclass(frozen=True)
class Error(ClassScore):
    name = for_checks = "error"
    title = "error"
    units = "percent"
    is_exact = True

    def estimate(self, held_out: HeldOut) -> Estimate:
        return plain_error(held_out, self.decisions(held_out))

    def baseline(self, truth: Target) -> float:
        return float(1 - truth.counts.max() / truth.counts.sum())


@dataclass(frozen=True)
class Balanced(EvenScore):
    name = "balanced"
    title = "balanced error"
    units = "percent"
    is_exact = True
    has_threshold = True

    def decisions(self, held_out: HeldOut) -> Integers:
        """With more than two classes, what is chosen is how far to favour the rare ones."""
        if held_out.truth.n_strata == 2:
            return _at_chosen_thresholds(
                held_out, 1, lambda true, false: (1 - true / true[0] + false / false[0]) / 2
            )
        options = ClassPredictions.unpacked(held_out.predictions).guesses
        guesses, classes = options[:, -1].copy(), held_out.truth.strata
        mistakes = (options != classes[:, None]) / held_out.truth.counts[classes, None]
        for own, others in _choosers(held_out):
            if others.any():
                guesses[own] = options[own, mistakes[others].sum(axis=0).argmin()]
        return guesses

    def estimate(self, held_out: HeldOut) -> Estimate:
        return balanced_error(held_out, self.decisions(held_out))

    def baseline(self, truth: Target) -> float:
        return 1 - 1 / max(2, int(np.count_nonzero(truth.counts)))


@dataclass(frozen=True)
class F1(EvenScore):
    name = "f1"
    title = "F1"
    is_higher_better = True
    has_positive = True
    has_threshold = True
    constant_title = "Always naming the positive class"

    def decisions(self, held_out: HeldOut) -> Integers:
        return _at_chosen_thresholds(
            held_out, self.positive, lambda true, false: (1 - 2 * true / (true + false + true[0])).clip(0)
        )

    def estimate(self, held_out: HeldOut) -> Estimate:
        is_named, is_positive = (
            self.decisions(held_out) == self.positive,
            held_out.truth.strata == self.positive,
        )
        mistakes = held_out.weights * (is_named != is_positive)
        mentions = held_out.weights * is_named + held_out.weights * is_positive
        if not mentions.any():
            return Estimate(np.nan, mentions)
        loss = float(mistakes.sum() / mentions.sum())
        return Estimate(loss, (mistakes - loss * mentions) / mentions.sum())

    def baseline(self, truth: Target) -> float:
        share = truth.counts[self.positive] / truth.counts.sum()
        return float(1 - 2 * share / (1 + share))
