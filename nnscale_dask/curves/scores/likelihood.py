"""The score of a model's chances."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from ...kernels.runtime.jit import Integers
from ..target import ClassPredictions, Target
from .base import Estimate, HeldOut
from .of_classes import ClassScore

_LEAST_CHANCE = np.finfo(np.float64).eps  # As in scikit-learn's log_loss.


@dataclass(frozen=True)
class LogLoss(ClassScore):
    name = "log-loss"
    title = "log loss"
    units = "own"
    worst = math.inf
    needs = "chances"
    for_checks = "balanced"
    constant_title = "Always giving the classes' shares"

    def estimate(self, held_out: HeldOut) -> Estimate:
        chances = ClassPredictions.unpacked(held_out.predictions).true_chance
        return Estimate.of_mean(-np.log(chances.clip(_LEAST_CHANCE)), held_out.weights)

    def baseline(self, truth: Target) -> float:
        return float(special.entr(truth.counts / truth.counts.sum()).sum())

    def grain(self, counts: Integers) -> float:
        """A surprise costs about the logarithm of the rows that failed to foresee it."""
        return float(np.log(counts.sum()) / counts.sum())
