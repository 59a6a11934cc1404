"""The forecast of a fitted model, and of any rule on numbers. docs/forecast.md gives the method."""

import json

import numpy as np
import xarray as xr
from scipy import special

from ..curves.exact.plan import fixed_vote
from ..curves.tasks import BACK_TEST_GROWTH
from ..kernels.runtime.jit import Floats
from ..specs.curve import CurveSpec
from .model_signals import LINEAR, NEIGHBORS, TREES, ModelCurve, Scale, read_model
from .network import CALIBRATED_LEVEL, Model, extrapolate, shipped_model
from .signals import Curve, signals_of
from .stored import interval_of, score_of, today

MODEL_WEIGHTS_FILE = "model_weights.npz"
SORT_OF = {
    "logistic": LINEAR,
    "discriminant": LINEAR,
    "ridge": LINEAR,
    "best-NN": NEIGHBORS,
    "boosting": TREES,
}
_SURE_Z = 3.3  # Today's loss is above that end of its interval once in two thousand times.
_TOP, _EIGHTH = slice(-4, None), slice(4)  # Of the halvings.


def _spec_of(row: xr.Dataset) -> CurveSpec:
    """Only its rules, which were checked when it was stored."""
    stored = json.loads(row.attrs["spec"])
    return CurveSpec.model_construct(rules=stored["rules"], model=stored.get("model"))


def _neighbors(row: xr.Dataset, traits: xr.Dataset) -> Curve:
    """The first vote's exact curve, on the rows that the `traits` describe."""
    score, sizes, losses = score_of(row), traits.anchor_samples.values, traits.neighbor_loss.values
    is_known, has_classes = np.isfinite(losses), score.task == "classes"
    n_classes = traits.n_classes.item() if has_classes else 1
    has_groups = row.attrs["left_out"] == "groups"
    return Curve(
        sizes[is_known],
        losses[is_known],
        np.nan,
        traits.effective_rows.item(),
        int(fixed_vote(next(iter(_spec_of(row).with_votes_only().rules))).k),
        n_classes,
        1 - 1 / max(2, n_classes) if score.exact_loss else max(traits.majority_error.item(), 1e-6),
        has_classes and bool(score.exact_loss),
        max(1, traits.n_rows.item() / (sizes[-1] + 1)) if has_groups else 1,
        signals_of(traits) if has_classes else None,
    )


def _families(row: xr.Dataset, halvings: slice) -> dict[str, Floats]:
    if "model_loss" not in row:
        return {}
    curves = zip(row.model.values, row.model_loss.values[:, halvings], strict=True)
    return {SORT_OF[name]: losses for name, losses in curves if np.isfinite(losses[-1])}


def curve_of(row: xr.Dataset) -> ModelCurve:
    """What the forecast reads of one rule."""
    name, standard_error = row.rule.item(), row.anchor_error_se.values[-1]
    definition = _spec_of(row).definitions.get(name)
    return ModelCurve(
        score=score_of(row),
        size=(row.halving_samples if row.is_fitted else row.anchor_samples).values[-1],
        losses=row.anchor_error.values[::2],
        standard_error=np.maximum(standard_error, row.score_grain.item()),
        skewness=row.score_skew.item() / standard_error if standard_error > 0 else 0.0,
        constant_loss=row.constant_loss.item(),
        n_features=row.n_features.item(),
        sort=NEIGHBORS if np.isfinite(row.n_neighbors) else SORT_OF.get(definition or name),
        is_best=definition is None and name in SORT_OF,
        families=_families(row, _TOP),
        neighbors=_neighbors(row, row),
    )


def band_from(curve: ModelCurve, sizes: Floats, confidence: float, model: Model | None = None) -> Floats:
    """The networks' own band, in the units of the loss."""
    evidence = read_model(curve)
    counts = evidence.n_samples * (sizes / curve.size)
    rates = extrapolate(evidence, counts, confidence, model or shipped_model(MODEL_WEIGHTS_FILE))
    return Scale.of(curve).losses(rates)


def with_todays_doubt(band: Floats, row: xr.Dataset, confidence: float) -> Floats:
    """More rows cannot be foreseen better than today's are known, either in proportion or in width."""
    loss, (low, high) = today(row), interval_of(row, special.ndtri((1 + confidence) / 2))
    centre = np.minimum(band[0], loss)
    share_left = centre / loss if loss else np.ones_like(centre)
    lows = np.minimum(band[1], share_left * low)
    if np.isfinite(score_of(row).worst):  # More rows do no harm, unless they bring heavier tails.
        band = np.minimum(band, interval_of(row, _SURE_Z)[1])
    floor = min(float(row.get("bayes_error_low", 0)), low)  # It will raise the lower end.
    highs = np.max(
        [band[2], centre + share_left * (high - loss), np.maximum(lows, floor) + high - low], axis=0
    )
    return np.array([centre, lows, np.minimum(highs, score_of(row).worst)])


def model_band(row: xr.Dataset, sizes: Floats, confidence: float = CALIBRATED_LEVEL) -> Floats:
    """The loss and the ends of its band, as (3, size), at sizes from the largest measured one up."""
    if np.isnan(today(row)):
        return np.full((3, len(sizes)), np.nan)
    return with_todays_doubt(band_from(curve_of(row), sizes, confidence), row, confidence)


def least_foreseen(row: xr.Dataset, growth: float) -> float:
    """The band's lower end at so many times the data, for the best family if their curves were measured."""
    curve = curve_of(row)
    if families := {sort: losses for sort, losses in curve.families.items() if np.isfinite(losses[-2])}:
        sort = min(families, key=lambda sort: families[sort][-1])
        curve = curve._replace(losses=families[sort], sort=sort, is_best=True)
    return float(band_from(curve, np.asarray(growth * curve.size), CALIBRATED_LEVEL)[1])


def _of_an_eighth(row: xr.Dataset, smaller: xr.Dataset, whole: ModelCurve) -> ModelCurve:
    if row.is_fitted:
        size, losses = row.halving_samples.values[_EIGHTH][-1], row.halving_loss.values[_EIGHTH]
        # Those models were tested on all the rows, and an eighth's would have been tested on an eighth.
        standard_error = BACK_TEST_GROWTH**0.5 * row.halving_loss_se.values[_EIGHTH][-1]
    else:
        name = row.rule.item()
        own = smaller.sel(rule=_spec_of(row).definitions.get(name, name))
        size, losses = own.anchor_samples.values[-1], own.anchor_error.values[::2]
        standard_error = own.anchor_error_se.values[-1]
    return whole._replace(
        size=size,
        losses=losses,
        standard_error=np.maximum(standard_error, BACK_TEST_GROWTH * row.score_grain.item()),
        families=_families(row, _EIGHTH),
        neighbors=_neighbors(row, smaller),
    )


def model_back_test(row: xr.Dataset, smaller: xr.Dataset | None, confidence: float) -> Floats:
    """The same for today's size, from an eighth of the data; NaN if that is too little.

    `smaller` holds the exact votes' traits on an eighth of the rows.
    """
    if smaller is None:
        return np.full(3, np.nan)
    whole = curve_of(row)
    eighth = _of_an_eighth(row, smaller, whole)
    if np.isnan(eighth.losses[-2:]).any():
        return np.full(3, np.nan)
    return band_from(eighth, np.asarray(whole.size, float), confidence)
