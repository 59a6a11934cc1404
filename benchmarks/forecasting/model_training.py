"""From the records of fitted models to the targets that train their forecast."""

import json
from typing import NamedTuple

import numpy as np
import xarray as xr

from nnscale_dask.forecasting.model_forecast import curve_of
from nnscale_dask.forecasting.model_signals import MODEL_KINDS, ModelCurve, Scale, read_model

from . import training
from .corpus import fold_of
from .model_trials import BEST, OWN, Record, Sample

# There are far fewer trials than of votes, so the networks are smaller.
RECIPE = training.Recipe(len(MODEL_KINDS), hidden=(32, 16), n_steps=1500, decay=2, jitter=0.25, prior_trials=300)
_LEAST_GROWTH = 1.3
_CHANCES = {BEST: 3.0, OWN: 2.0}  # A named family's is 1.


class ModelTrial(NamedTuple):
    record: Record
    sample: Sample
    model: str  # Whose truth it is held against.
    row: xr.Dataset
    curve: ModelCurve

    @property
    def truths(self):
        return self.record.truths[self.model, self.row.attrs["score"]]


def as_named(row, family):
    """The first rule's variables, had this family been asked for by name."""
    own, spec = row.sel(model=family, drop=True), json.loads(row.attrs["spec"])
    anchors = {}
    for name, values in (("anchor_error", own.model_loss), ("anchor_error_se", own.model_loss_se)):
        anchors[name] = "anchor", np.insert(values.values[-4:], [1, 2, 3], np.nan)
    row = row.assign(anchors, halving_loss=own.model_loss, halving_loss_se=own.model_loss_se)
    row = row.assign(score_skew=own.model_skew).assign_coords(rule=family)
    return row.assign_attrs(spec=json.dumps(spec | {"model": family}))


def trials_of(record):
    """Each sample serves the best family, each family by name, a user's model, and 1-NN on numbers."""
    for sample in record.samples:
        first = sample.curve.isel(rule=0, n_features=0)
        if first.rule.item() == OWN:
            rows = {OWN: first}
        else:
            rows = {BEST: first} | {name: as_named(first, name) for name in first.model.values}
            rows["1-NN"] = sample.curve.isel(rule=1, n_features=0)
        for model, row in rows.items():
            if (model, row.attrs["score"]) in record.truths and np.isfinite(row.anchor_error.values[-1]):
                yield ModelTrial(record, sample, model, row, curve_of(row))


def _blinded(curve):
    """As it would be without row signals, and from `learning_curve`, which tries no families."""
    families = curve.families if curve.is_best else {}
    return curve._replace(families=families, neighbors=curve.neighbors._replace(signals=None))


def targets_of(trials):
    rows = []
    for number, trial in enumerate(trials):
        record, curve = trial.record, trial.curve
        evidence, fold = read_model(curve), fold_of(record.table) if record.table else -1
        about = record.source, record.table, fold, read_model(_blinded(curve)).inputs, _CHANCES.get(trial.model, 1.0)
        growths, rates = record.sizes / curve.size, Scale.of(curve).rates(trial.truths)
        for at in np.flatnonzero((growths > _LEAST_GROWTH) & np.isfinite(rates)):
            rows.append(training.Targets(evidence, evidence.n_samples * growths[at], rates[at], number, at == 0, *about))
    return training.Targets.stacked(rows)


def calibrated(targets, recipe=RECIPE):
    """The model, and by fold one that has not seen it."""
    model, folds = training.calibrated(targets, targets.take(targets.source == "real"), recipe)
    return model, {fold: fit for fold, (_, fit) in enumerate(folds, 1)}
