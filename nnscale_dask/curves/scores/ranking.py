"""Scores of the order that a model puts the rows of two classes in."""

from dataclasses import dataclass

import numpy as np

from ..target import Target
from .base import Estimate, HeldOut
from .of_classes import EvenScore, levels_of, pairs_out_of_order


@dataclass(frozen=True)
class Ranking(EvenScore):
    is_higher_better = True
    has_positive = True
    needs = "ranks"
    constant_title = "Ranking at random"


@dataclass(frozen=True)
class Auc(Ranking):
    name = "auc"
    title = "AUC"

    def estimate(self, held_out: HeldOut) -> Estimate:
        return pairs_out_of_order(held_out)

    def baseline(self, truth: Target) -> float:
        return 0.5


@dataclass(frozen=True)
class AveragePrecision(Ranking):
    name = "average-precision"
    title = "average precision"

    def estimate(self, held_out: HeldOut) -> Estimate:
        """A row counts through its own precision, and through that of each positive row at or below it."""
        is_positive, levels = levels_of(held_out, self.positive)
        positives, rows = (
            np.bincount(levels, held_out.weights * is_positive),
            np.bincount(levels, held_out.weights),
        )
        if not positives.any():
            return Estimate(np.nan, np.zeros(len(levels)))
        rows_above = np.cumsum(rows[::-1])[::-1]
        precisions = np.cumsum(positives[::-1])[::-1] / rows_above
        average = float(positives @ precisions / positives.sum())
        as_a_hit = precisions - average + np.cumsum(positives / rows_above)
        as_a_row = np.cumsum(positives * precisions / rows_above)
        gains = held_out.weights * (is_positive * as_a_hit[levels] - as_a_row[levels]) / positives.sum()
        return Estimate(max(0.0, 1 - average), -gains)

    def baseline(self, truth: Target) -> float:
        return float(1 - truth.counts[self.positive] / truth.counts.sum())
