"""Training the forecast's networks, and calibrating its bands on tables that they have not seen."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import special

from nnscale_dask.forecasting import network as model
from nnscale_dask.forecasting.network import Model, Network
from nnscale_dask.forecasting.signals import KINDS, N_INPUTS, Evidence, read, stretched

from .corpus import N_FOLDS, fold_of

N_NETWORKS, BATCH, RATE, BLINDED = 4, 256, 0.005, 0.12
SOURCE_SHARES = {"real": 1, "derived": 1.5, "generated": 2.5}
QUANTILES = np.array([0.5, 0.05, 0.95])


class Recipe(NamedTuple):
    """The defaults are the votes'. They were chosen on the folds that are not set aside."""

    n_kinds: int = len(KINDS)
    hidden: tuple[int, int] = (64, 32)
    n_steps: int = 3000
    decay: float = 1.0
    jitter: float = 0.12
    prior_trials: int = 150  # A band factor of few trials leans on that of all kinds and errors.


VOTES = Recipe()


class Targets(NamedTuple):
    """A row for each trial and size that it forecasts."""

    evidence: Evidence
    sizes: np.ndarray
    truths: np.ndarray
    trial: np.ndarray
    is_whole: np.ndarray
    source: np.ndarray
    table: np.ndarray
    fold: np.ndarray  # -1 if generated.
    blinded: np.ndarray  # The inputs without the row signals.
    chance: np.ndarray  # Of being drawn for training, beside the others of its source.

    @classmethod
    def of(cls, trials):
        """Of votes' trials."""
        rows = []
        for number, trial in enumerate(trials):
            evidence, fold = read(trial.curve), fold_of(trial.table) if trial.table else -1
            about = trial.source, trial.table, fold, evidence.without_row_signals().inputs
            for at, (size, truth) in enumerate(zip(trial.sizes, trial.truths, strict=True)):
                rows.append(cls(evidence, size, truth, number, at == 0, *about, 0.5 if at else 1.0))
        return cls.stacked(rows)

    @classmethod
    def stacked(cls, rows):
        evidence, *others = zip(*rows, strict=True)
        return cls(Evidence(*map(np.array, zip(*evidence, strict=True))), *map(np.array, others))

    def take(self, rows):
        return Targets(Evidence(*(own[rows] for own in self.evidence)), *(own[rows] for own in self[1:]))

    @property
    def horizons(self):
        return np.log(self.sizes / self.evidence.n_samples)

    @property
    def stretched_truths(self):
        return stretched(np.maximum(self.truths, 0.3 / self.sizes) / model.without_cushion(self.evidence))


def _activation_slope(values):
    gate = special.expit(1.7 * values)
    return gate * (1 + 1.7 * values * (1 - gate))


def gradients(network, inputs, falls, spreads, changes, weights):
    """Of the pinball loss of the centre and both ends, where `changes` are the stretched truths less today's."""
    first = inputs @ network.first + network.first_bias
    second = (hidden := model.activation(first)) @ network.second + network.second_bias
    outputs = (deep := model.activation(second)) @ network.last + network.last_bias + inputs @ network.direct
    sizes = np.logaddexp(0, outputs)
    centre = -np.sum(sizes[:, :3] * falls, axis=1)
    below, above = (np.linalg.norm(sizes[:, at : at + 2] * spreads, axis=1) for at in (3, 5))
    ends = np.column_stack([centre, centre - below, centre + above])
    pulls = ((ends > changes[:, None]) - QUANTILES) * weights[:, None] / weights.sum()
    of_sizes = np.hstack(
        [
            -pulls.sum(axis=1, keepdims=True) * falls,
            -(pulls[:, 1] / below)[:, None] * sizes[:, 3:5] * spreads**2,
            (pulls[:, 2] / above)[:, None] * sizes[:, 5:] * spreads**2,
        ]
    )
    of_outputs = of_sizes * special.expit(outputs)
    of_second = of_outputs @ network.last.T * _activation_slope(second)
    of_first = of_second @ network.second.T * _activation_slope(first)
    return Network(
        inputs.T @ of_first,
        of_first.sum(axis=0),
        hidden.T @ of_second,
        of_second.sum(axis=0),
        deep.T @ of_outputs,
        of_outputs.sum(axis=0),
        inputs.T @ of_outputs,
    )


def _new_network(rng, n_inputs=N_INPUTS, hidden=VOTES.hidden):
    widths = n_inputs, *hidden, model.N_OUTPUTS
    layers = [rng.normal(size=shape) / shape[0] ** 0.5 for shape in itertools.pairwise(widths)]
    parts = [part for layer in layers for part in (layer, np.zeros(layer.shape[1]))]
    return Network(*parts, np.zeros((n_inputs, model.N_OUTPUTS)))._replace(last=layers[-1] / 10)


def _train(scaling, targets, seed, recipe):
    """By AdamW. Some curves lose their row signals, so that the network also serves those without."""
    rng, evidence = np.random.default_rng(seed), targets.evidence
    seen, blinded = map(scaling.standardised, (evidence.inputs, targets.blinded))
    falls, spreads = (
        model.fall_shapes(targets.horizons),
        model.spread_shapes(targets.horizons, evidence.noise),
    )
    changes = targets.stretched_truths - stretched(evidence.error + evidence.cushion)
    weights = np.sqrt(np.clip(targets.truths * (1 - 0.9 * targets.truths), 0.01, 0.4))
    chances = targets.chance.copy()
    for source, share in SOURCE_SHARES.items():
        chances[targets.source == source] *= share / max(1, chances[targets.source == source].sum())
    network, n_steps = _new_network(rng, seen.shape[1], recipe.hidden), recipe.n_steps
    moments = [np.zeros((2, *part.shape)) for part in network]
    for step, rows in enumerate(rng.choice(len(chances), (n_steps, BATCH), p=chances / chances.sum()), 1):
        inputs = np.where(rng.random((BATCH, 1)) < BLINDED, blinded[rows], seen[rows])
        inputs = inputs + recipe.jitter * rng.normal(size=inputs.shape) * (inputs != 0)
        slopes = gradients(network, inputs, falls[rows], spreads[rows], changes[rows], weights[rows])
        rate = RATE * (1 - step / (n_steps + 1))
        for part, slope, (mean, square) in zip(network, slopes, moments, strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope**2 - square)
            part *= 1 - rate * recipe.decay * (part.ndim > 1)
            part -= rate * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-9)
    return network


def trained(targets, recipe):
    inputs = targets.evidence.inputs
    factors = np.ones((recipe.n_kinds, 2, len(model.CALIBRATED_GROWTHS), 2))
    scaling = Model(np.nanmean(inputs, axis=0), np.nanstd(inputs, axis=0) + 1e-9, [], factors)
    networks = [_train(scaling, targets, seed, recipe) for seed in range(N_NETWORKS)]
    return scaling._replace(networks=[Network(*(np.float32(part) for part in own)) for own in networks])


def real_trials(targets):
    """Each real trial against its whole table, and the plain 1-NN ones again without their row signals."""
    real = targets.take((targets.source == "real") & targets.is_whole)
    both = real.take(np.append(np.arange(len(real.sizes)), np.flatnonzero(real.evidence.kind == 0)))
    for own, blind in zip(both.evidence, both.evidence.without_row_signals(), strict=True):
        own[len(real.sizes) :] = blind[len(real.sizes) :]
    return both


def _quantile(misses, weights):
    return np.quantile(misses, QUANTILES[-1], weights=weights + 1e-12, method="inverted_cdf")


def band_factors(held_out, predictions, recipe):
    """Those that leave 5% of the trials on each side."""
    centre, below, above = predictions
    misses = (held_out.stretched_truths - centre) / np.array([-below, above])
    misses[0, held_out.truths * held_out.sizes < 0.5] = 0  # Such a band reaches zero anyway.
    shares = model.factor_weights(held_out.evidence, held_out.horizons)
    factors = np.empty((recipe.n_kinds, *shares.shape[1:], 2))
    for kind, level, growth, side in np.ndindex(factors.shape):
        own, overall = (
            shares[:, level, growth] * (held_out.evidence.kind == kind),
            shares[:, :, growth].sum(axis=1),
        )
        trust = own.sum() / (own.sum() + recipe.prior_trials)
        factors[kind, level, growth, side] = np.dot(
            [trust, 1 - trust], [_quantile(misses[side], own) for own in (own, overall)]
        )
    return factors


def calibrated(targets, real, recipe=VOTES):
    """The model, and for each fold that is not set aside its `real` trials with a model that has not seen it."""
    targets, folds, predictions = targets.take(targets.fold != 0), [], []
    real = real.take(real.fold != 0)
    real = real.take(np.argsort(real.fold, kind="stable"))
    for fold in range(1, N_FOLDS):
        own = real.take(real.fold == fold)
        folds.append((own, trained(targets.take(targets.fold != fold), recipe)))
        predictions.append(model.uncalibrated(folds[-1][1], own.evidence, own.horizons))
    factors = band_factors(real, np.hstack(predictions), recipe)
    folds = [(own, fit._replace(factors=factors)) for own, fit in folds]
    return trained(targets, recipe)._replace(factors=factors), folds


def save(fitted, path):
    layers = dict(zip(Network._fields, map(np.array, zip(*fitted.networks, strict=True)), strict=True))
    np.savez_compressed(
        path, means=fitted.means, deviations=fitted.deviations, factors=fitted.factors, **layers
    )
