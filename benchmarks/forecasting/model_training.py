"""From the records of fitted models to the targets that train their forecast."""

from typing import NamedTuple

import numpy as np

from nnscale_dask.forecasting.model_forecast import SORT_OF, curve_of
from nnscale_dask.forecasting.model_signals import MODEL_KINDS, ModelCurve, Scale, read_model

from . import training
from .corpus import fold_of
from .model_trials import BEST, OWN, Record, Sample

# There are far fewer trials than of votes, so the networks are smaller.
RECIPE = training.Recipe(
    len(MODEL_KINDS),
    hidden=(16, 8),
    n_steps=1000,
    rate=0.03,
    decay=1,
    direct_decay=0.1,
    jitter=0.25,
    source_shares=(),
    prior_trials=150,
)
_LEAST_GROWTH = 1.3
_WEIGHT_OF_NUMBERS = 0.4
_CHANCES = {BEST: 3.0, OWN: 2.0}  # A named family's is 1.


class ModelTrial(NamedTuple):
    record: Record
    sample: Sample
    model: str  # Whose truth it is held against.
    curve: ModelCurve

    @property
    def truths(self):
        return self.record.truths[self.model, self.curve.score.name]


def _by_name(row, best):
    """What the forecast would read of each family, had it been asked for by name."""
    figures = row.model.values, row.model_loss_se.values[:, -1], row.model_skew.values
    return {
        name: best._replace(
            losses=best.families[SORT_OF[name]],
            standard_error=max(standard_error, row.score_grain.item()),
            skewness=skew / (standard_error or 1),
            sort=SORT_OF[name],
            is_best=False,
        )
        for name, standard_error, skew in zip(*figures, strict=True)
    }


def trials_of(record):
    """Each sample serves the best family, each family by name, a user's model, and 1-NN on numbers."""
    for sample in record.samples:
        row = sample.curve.isel(rule=0, n_features=0)
        first = curve_of(row)
        curves = {OWN: first} if row.rule.item() == OWN else {BEST: first} | _by_name(row, first)
        if BEST in curves and first.score.task == "numbers":
            curves["1-NN"] = curve_of(sample.curve.isel(rule=1, n_features=0))
        for model, curve in curves.items():
            if (model, curve.score.name) in record.truths:
                yield ModelTrial(record, sample, model, curve)


def _blinded(curve):
    """As it would be without row signals, and from `learning_curve`, which tries no families."""
    families = curve.families if curve.is_best else {}
    return curve._replace(families=families, neighbors=curve.neighbors._replace(signals=None))


def targets_of(trials):
    rows = []
    for number, trial in enumerate(trials):
        record, curve = trial.record, trial.curve
        evidence, fold = read_model(curve), fold_of(record.table) if record.table else -1
        about = record.source, record.table, fold, read_model(_blinded(curve)).inputs
        growths, rates = record.sizes / curve.size, Scale.of(curve).rates(trial.truths)
        chances = np.full(len(rates), _CHANCES.get(trial.model, 1.0))
        if curve.score.task == "numbers":  # Their miss counts in proportion alone.
            chances *= _WEIGHT_OF_NUMBERS / training.weights_of(rates)
        for at in np.flatnonzero((growths > _LEAST_GROWTH) & np.isfinite(rates)):
            size = evidence.n_samples * growths[at]
            rows.append(training.Targets(evidence, size, rates[at], number, at == 0, *about, chances[at]))
    return training.Targets.stacked(rows)


def calibrated(targets, recipe=RECIPE):
    """The model, and by fold one that has not seen it."""
    # Real tables of many classes are too few to scale their bands alone.
    has_many_classes = (targets.evidence.kind == MODEL_KINDS.index("many classes")) & (targets.fold > 0)
    model, folds = training.calibrated(
        targets, targets.take((targets.source == "real") | has_many_classes), recipe
    )
    return model, {fold: fit for fold, (_, fit) in enumerate(folds, 1)}
