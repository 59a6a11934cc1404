"""What picking is worth, by playing it through on rows whose labels are known."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ...curves.measurement import Reading
from ...curves.model import MOST_CHANCES, Model
from ...curves.scores.base import Estimate, HeldOut
from ...curves.splits import Fit, thinned
from ...curves.target import Target
from ...kernels.runtime.jit import Floats, Integers
from ..suspects import groups_of
from .choice import Picker

_N_PARTS, _N_REPEATS = 5, 3
_POOL_A_PICK = 4  # At most. A wider choice would leave too few rows to start from.
_FEWEST_STARTING, _MOST_STARTING, _MOST_TESTED = 10, 600, 5000
_LEVEL = 0.9
_STRETCH = 2  # Of the interval's upper end. A model of all the rows often picks better than one of a sixth.


class Worth(NamedTuple):
    """The share of the loss that picks take off, against as many random rows."""

    share: float
    low: float
    high: float

    @property
    def is_sure(self) -> bool:
        return self.low > 0

    def for_growth(self, n_picks: int, n_labelled: int) -> "Worth":
        """The replay doubles its rows. A smaller batch gains in proportion to the logarithm of its growth."""
        doublings = min(1.0, float(np.log2(1 + n_picks / n_labelled)))
        return Worth(*(doublings * own for own in self))


class _Replay(NamedTuple):
    reading: Reading
    model: Model
    choice: float  # Rows of the pool for each pick.

    @property
    def n_settings(self) -> int:
        return len(self.model.learner.settings)

    def predictions(self, allowed: Integers, tested: Integers) -> Floats:
        """As (random or picked, setting, row, packed), after doubling the first of the `allowed` rows in each way."""
        target, features, places = self.reading.table.target, self.reading.features, self.reading.places
        size = min(_MOST_STARTING, int(len(allowed) / (1 + self.choice)))
        start, pool = allowed[:size], allowed[size : size + int(self.choice * size)]
        picks = Picker(self.model, features, places[start], target.take(start)).pick(places[pool], size)
        packed = []
        for added in (pool[:size], pool[picks.places]):
            trained = np.union1d(start, added)
            known, truth = target.take(trained), target.take(tested)
            outputs = self.model.at_settings(
                features, places[trained], known, places[tested], self.n_settings
            )
            packed.append([truth.packed(output, known) for output in outputs])
        return np.array(packed)


def _of_best_setting(
    model: Model, truth: Target, predictions: Floats, folds: Integers, weights: Floats
) -> Estimate:
    """The next answer will choose the setting again, and picked rows may want another."""
    estimates = (model.score.estimate(HeldOut(truth, own, folds, weights)) for own in predictions)
    return min(estimates, key=lambda own: own.loss)


def replay(reading: Reading, model: Model, choice: float, seed: int) -> Worth | None:
    """`choice` is the pool's rows for each pick. It is None if the labelled rows are too few, or all are picked."""
    table, rng = reading.table, np.random.default_rng(seed)
    splits, groups = table.splits, groups_of(table)
    play, folds = (
        _Replay(reading, model, min(choice, _POOL_A_PICK)),
        np.unique(splits.folds[splits.folds >= 0]),
    )
    parts = np.array_split(folds, min(_N_PARTS, len(folds)))
    allowed = [splits.training(Fit(tuple(part.tolist()), splits.largest)) for part in parts]
    if choice <= 1 or min(map(len, allowed)) < _FEWEST_STARTING * (1 + play.choice):
        return None
    rows = rng.permutation(np.flatnonzero(splits.folds >= 0))
    kept, weights = thinned(
        table.target.strata[rows], min(_MOST_TESTED, MOST_CHANCES // table.target.n_strata)
    )
    rows = rows[kept]
    part_of = np.searchsorted([part[-1] for part in parts], splits.folds[rows])
    gains, losses = [], []
    for _ in range(_N_REPEATS):
        predictions = np.empty((2, play.n_settings, len(rows), table.target.n_packed))
        for part in np.unique(part_of):
            own = rng.permutation(allowed[part])
            own = own[np.argsort(rng.permutation(groups.max() + 1)[groups[own]], kind="stable")]
            predictions[:, :, part_of == part] = play.predictions(own, rows[part_of == part])
        by_chance, by_picks = (
            _of_best_setting(model, table.target.take(rows), own, groups[rows] % 2, weights)
            for own in predictions
        )
        gains.append(by_chance.minus(by_picks))
        losses.append(by_chance.loss)
    return _worth(gains, float(np.mean(losses)), splits.owners[rows], part_of)


def _worth(gains: list[Estimate], loss: float, owners: Integers, parts: Integers) -> Worth | None:
    """Luck comes from the tested rows and from each play's training rows, and the larger counts."""
    if not loss > 0:
        return None
    gain = Estimate(
        float(np.mean([own.loss for own in gains])), np.mean([own.influences for own in gains], 0)
    )
    by_play = np.sqrt(np.mean([own.standard_error(parts) ** 2 for own in gains]) / len(gains))
    z = special.stdtrit(len(gains) * len(np.unique(parts)) - 1, (1 + _LEVEL) / 2)
    margin = float(z * np.fmax(gain.standard_error(owners), by_play))
    if np.isnan(margin):
        return None
    high = gain.loss + margin
    return Worth(gain.loss / loss, (gain.loss - margin) / loss, min(1, max(high, _STRETCH * high) / loss))
