"""The curves of fitted models: each is trained at some sizes, and predicts the same held-out rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import cloudpickle
import numpy as np
from scipy import special

from ..kernels.losses.folds import N_FOLDS
from ..kernels.runtime.jit import Floats, Integers
from .choice import best_of
from .learners.base import Features, Learner, Lesson
from .model import MOST_CHANCES, ignore_expected_warnings
from .rows import LabelledPoints
from .scores.base import Z_95, Estimate, HeldOut, Score
from .splits import Fit, thinned
from .tasks import Task
from .train_only import TrainOnly

_FEWEST_ROWS = 10  # That a model is trained on, below the full size.
_MOST_TESTED = 4000  # Rows of a fold. Beyond that, a common class's rows stand for several.
_FITTED, _FAILED = 1.0, 0.0  # A receipt's first number.
Receipts = Sequence[Floats | None]


@dataclass(frozen=True, eq=False)
class Classroom:
    """All that a worker needs for any fit. It is sent once."""

    table: LabelledPoints
    features: Features
    score: Score
    seed: int
    tested: list[Integers]  # By fold.
    train_only: TrainOnly | None


def _predict(packed_learner: bytes, fit: Fit, room: Classroom) -> Floats:
    """Each setting's packed predictions. Only at full size is a model's failure an error."""
    learner: Learner = cloudpickle.loads(packed_learner)
    ignore_expected_warnings()  # The job restores the filters when it ends.
    table = room.table
    trained, tested = table.splits.training(fit), np.concatenate([room.tested[fold] for fold in fit.folds])
    if room.train_only:
        table, (trained, tested) = room.train_only.whole, room.train_only.added_to(trained, tested)
    known, is_full = table.target.take(trained), fit.size == room.table.splits.largest
    if len(trained) < _FEWEST_ROWS and not is_full:
        return np.array([_FAILED])
    if np.ptp(known.values):
        outputs = learner.predict(
            Lesson(room.features, trained, tested, known, room.score, room.seed + fit.folds[0])
        )
    else:  # Many models refuse a single label, and there it is the only answer.
        outputs = iter([known.constant(len(tested))] * len(learner.settings))
    try:
        packed = [table.target.take(tested).packed(output, known).ravel() for output in outputs]
    except ValueError:
        if is_full:
            raise
        return np.array([_FAILED])
    return np.concatenate([[_FITTED], *packed])


def _tested_rows(table: LabelledPoints, fold: int) -> tuple[Integers, Floats]:
    """A fold's rows, with their weights."""
    rows = np.flatnonzero(table.splits.folds == fold)
    most = min(_MOST_TESTED, MOST_CHANCES // table.target.n_strata)
    if len(rows) <= most:
        return rows, np.ones(len(rows))
    rows = np.random.default_rng(fold).permutation(rows)
    places, weights = thinned(table.target.strata[rows], most)
    return rows[places], weights


class Result(NamedTuple):
    """A learner at one size, with its best setting."""

    setting: int
    held_out: HeldOut
    estimate: Estimate
    flattery: float  # What the choice of the setting took off the loss.
    rivals: list[Estimate]  # Of every setting.

    @property
    def loss(self) -> float:
        return self.estimate.loss + self.flattery


class Entrant(NamedTuple):
    learner: Learner
    sizes: Integers
    shares_fits: bool  # Quicker, but the luck of few training sets then shows at small sizes.


class Fits:
    def __init__(
        self,
        table: LabelledPoints,
        features: Features,
        score: Score,
        entrants: Mapping[str, Entrant],
        seed: int,
        train_only: TrainOnly | None = None,
    ) -> None:
        self.table, self.score, self.entrants = table, score, entrants
        splits = table.splits
        n_folds = splits.n_tested_folds(score.effective_rows(table.target.counts))
        tested, weights = zip(*(_tested_rows(table, fold) for fold in range(n_folds)), strict=True)
        self.rows, self._weights = np.concatenate(tested), np.concatenate(weights)
        self._weights = self._weights * splits.emphasis(self.rows)
        self.owners = splits.owners[self.rows]
        self._truth = table.target.take(self.rows)
        room = Classroom(table, features, score, seed, list(tested), train_only)
        self.tasks: list[Task] = []
        self._numbers: dict[tuple[str, int], range] = {}
        self._results: dict[tuple[str, int], Result | None] = {}
        for name, (learner, sizes, shares) in entrants.items():
            packed = cloudpickle.dumps(learner)
            for size in sizes[::-1].tolist():
                fits = splits.fits(size, n_folds, shares=shares)
                self._numbers[name, size] = range(len(self.tasks), len(self.tasks) + len(fits))
                cost = 100 * (size * len(table.points) / (splits.largest + 1) + 100)
                self.tasks += [
                    Task("fit_model", partial(_predict, packed, fit), cost, (room,)) for fit in fits
                ]
        n_settings = max((len(entrant.learner.settings) for entrant in entrants.values()), default=0)
        self.longest_receipt = 1 + n_settings * len(self.rows) * table.target.n_packed

    def numbers_of(self, name: str) -> list[int]:
        return [number for (own, _), numbers in self._numbers.items() if own == name for number in numbers]

    def result(self, name: str, receipts: Receipts, size: int | None = None) -> Result | None:
        """At full size by default. None if it was not fitted there, or failed."""
        key = name, size or self.table.splits.largest
        if key not in self._results:
            own = [receipts[number] for number in self._numbers.get(key, ())]
            fitted = [receipt for receipt in own if receipt is not None and receipt[0] == _FITTED]
            self._results[key] = self._scored(name, fitted) if own and len(fitted) == len(own) else None
        return self._results[key]

    def _scored(self, name: str, receipts: Sequence[Floats]) -> Result:
        shape = len(self.entrants[name].learner.settings), -1, self._truth.n_packed
        predictions = np.concatenate([receipt[1:].reshape(shape) for receipt in receipts], axis=1)
        splits = self.table.splits
        settings = [
            HeldOut(self._truth, own, splits.folds[self.rows], self._weights, splits.is_ordered)
            for own in predictions
        ]
        estimates = list(map(self.score.estimate, settings))
        best, flattery = best_of(estimates, self.owners)
        return Result(best, settings[best], estimates[best], flattery, estimates)

    def standard_error(self, estimate: Estimate) -> float:
        """Widened where owners are few. In time it is that of the next period, which may differ from the mean."""
        n_owners, error = len(np.unique(self.owners)), estimate.standard_error(self.owners)
        if self.table.splits.is_ordered:
            shares = np.bincount(self.owners, self._weights) / self._weights.sum()
            n_owners, by_chance = 1 / (shares @ shares), estimate.standard_error(np.arange(len(self.rows)))
            # So few periods cannot rule out a difference between them, and this is its mean where none shows.
            unseen = by_chance**2 / np.sqrt(np.pi * max(1, n_owners - 1))
            error = np.sqrt(max(error, by_chance) ** 2 + n_owners * max(unseen, error**2 - by_chance**2))
        return float(error * special.stdtrit(max(1, n_owners - 1), special.ndtr(Z_95)) / Z_95)

    def without_each_fold(self, estimate: Estimate) -> Floats:
        """The replicates of a jackknife, which pair this estimate with others on the same rows."""
        folds = np.unique(self.owners, return_inverse=True)[1] % N_FOLDS
        replicates, n_folds = np.full(N_FOLDS, np.nan), folds.max() + 1
        replicates[:n_folds] = estimate.loss - np.bincount(folds, estimate.influences) * n_folds / max(
            1, n_folds - 1
        )
        return replicates
