"""Scores of a predicted quantity, in its own units."""

import math
from dataclasses import dataclass

import numpy as np

from ...kernels.runtime.jit import Floats, Integers
from ..target import Target
from .base import Estimate, Figures, HeldOut, Score

TAIL = 0.01  # Of the rows.


def residuals(held_out: HeldOut) -> Floats:
    return held_out.predictions[:, 0] - held_out.truth.values


@dataclass(frozen=True)
class Residual(Score):
    task = "numbers"
    units = "own"
    worst = math.inf
    is_exact = True
    for_checks = "mae"

    def grain(self, counts: Integers) -> float:
        """A miss has no set size. The skew of those that were seen widens the interval instead."""
        return 0

    def sign_of_learning(self, held_out: HeldOut, owners: Integers) -> float:
        """By the covariance of their quartiles' order, which no outlier sways."""
        first, second = (
            np.searchsorted(np.quantile(own, [0.25, 0.5, 0.75]), own)
            for own in (held_out.predictions[:, 0], held_out.truth.values)
        )
        estimate = Estimate.of_mean((first - first.mean()) * (second - second.mean()), held_out.weights)
        return estimate.in_standard_errors(owners)

    def beside(self, held_out: HeldOut) -> Figures:
        return Figures((Rmse().estimate(held_out), Mae().estimate(held_out)))


@dataclass(frozen=True)
class Rmse(Residual):
    name = "rmse"
    title = "RMSE"
    tail_reach = 2  # A sample seldom has the largest misses. docs/forecast.md gives the coverage.
    constant_title = "Always predicting the mean"

    def estimate(self, held_out: HeldOut) -> Estimate:
        squared = Estimate.of_mean(residuals(held_out) ** 2, held_out.weights)
        root = math.sqrt(squared.loss)
        return Estimate(root, squared.influences / (2 * root or 1))

    def baseline(self, truth: Target) -> float:
        return float(np.std(truth.values))

    def tail_share(self, held_out: HeldOut) -> float:
        squares = np.sort(residuals(held_out) ** 2)
        return float(squares[-math.ceil(TAIL * len(squares)) :].sum() / (squares.sum() or 1))


@dataclass(frozen=True)
class Mae(Residual):
    name = "mae"
    title = "MAE"
    exact_loss = 1
    constant_title = "Always predicting the median"

    def estimate(self, held_out: HeldOut) -> Estimate:
        return Estimate.of_mean(abs(residuals(held_out)), held_out.weights)

    def baseline(self, truth: Target) -> float:
        return float(np.mean(abs(truth.values - np.median(truth.values))))
