"""What the forecast of a fitted model reads: its own curve, the other families' and the exact curve of neighbours."""

from typing import NamedTuple

import numpy as np

from ..curves.scores.base import Score
from ..kernels.runtime.jit import Floats
from .network import CALIBRATED_GROWTHS, extrapolate
from .signals import Curve, Evidence, read, stretched, unstretched

LINEAR, NEIGHBORS, TREES = SORTS = ("linear", "neighbours", "trees")
MODEL_KINDS = ("classes", "rare class", "many classes", "numbers")
RARE_SHARE, MANY_CLASSES = 0.1, 15
_HALVINGS = np.log(2) * np.arange(-3, 1)
_NUMBERS_CUSHION = 1e-12  # A quantity's miss has no least size, so this only keeps a logarithm finite.
# The trials have at most so many rows and so little noise. A larger table is read as the largest of them.
_MOST_ROWS, _LEAST_NOISE = 4000, 0.02
_USUAL_SLOPE = 0.15  # Of a stretched loss against the log size. A noisier slope is mostly luck.
_FAR_BEHIND = 0.25  # In stretched loss. A family that trails by much more will not catch up.
_K_OF_A_MODEL = 9  # Like a vote, and unlike 1-NN, most models average their noise away.


class ModelCurve(NamedTuple):
    """Losses are at an eighth, a quarter, a half and all of the largest size, and NaN where unmeasured."""

    score: type[Score]
    size: float
    losses: Floats
    standard_error: float  # At the largest size.
    skewness: float  # The loss's skew over its standard error.
    constant_loss: float
    n_features: int
    sort: str | None  # None for a user's model.
    is_best: bool  # Then the forecast is for whichever family is best at the larger size.
    is_exact: bool
    families: dict[str, Floats]  # By sort.
    neighbors: Curve  # Its errors are in the units of the score that goes with this one.


class Scale(NamedTuple):
    """It turns any loss into a rate like an error. A quantity's miss is squared, as an error is that of 0 and 1."""

    ceiling: float
    power: int

    @classmethod
    def of(cls, curve: ModelCurve) -> "Scale":
        power = 2 if curve.score.task == "numbers" else 1
        if np.isfinite(curve.score.worst):
            return cls(curve.score.worst, power)
        largest = max(curve.constant_loss, curve.losses[-1], np.finfo(float).tiny)
        return cls(2 ** (1 / power) * largest, power)

    def rates(self, losses: Floats | float) -> Floats:
        return np.minimum(np.divide(losses, self.ceiling), 1) ** self.power

    def losses(self, rates: Floats) -> Floats:
        return self.ceiling * rates ** (1 / self.power)


def _filled(values: Floats) -> Floats:
    """Below the sizes that were measured, the curve's own slope stands in."""
    is_known = np.isfinite(values)
    sizes, known = _HALVINGS[is_known], values[is_known]
    slope = (known[-1] - known[0]) / -sizes[0] if sizes[0] else 0.0
    return np.interp(_HALVINGS, sizes, known) + slope * np.minimum(_HALVINGS - sizes[0], 0)


def _fall(values: Floats) -> float:
    """For each unit of log size. The larger sizes say more of what is to come."""
    return float(-np.polyfit(_HALVINGS, values, 1, w=[0.5, 1, 1, 1])[0])


def _falls_of_a_vote(curve: Curve) -> Floats:
    """What the votes' network expects at 8 and 32 times the data. It has seen many more curves than this one."""
    evidence = read(curve)
    ahead = extrapolate(evidence, evidence.n_samples * np.array(CALIBRATED_GROWTHS[1:]))[0]
    return stretched(evidence.error + evidence.cushion) - stretched(ahead + evidence.cushion)


def _as_rates(neighbors: Curve, score: type[Score], constant_loss: float) -> Curve:
    """On a target of pure noise, 1-NN then errs half the time, as it does between two classes."""
    if score.task != "numbers":
        return neighbors
    scale = Scale(2 * max(constant_loss, np.finfo(float).tiny), 2)
    return neighbors._replace(errors=scale.rates(neighbors.errors), n_classes=2, constant_error=0.5)


def _of_neighbors(curve: ModelCurve) -> dict[str, float]:
    neighbors = _as_rates(curve.neighbors, curve.score, curve.constant_loss)
    if not len(neighbors.errors):
        return {}
    values = stretched(neighbors.errors + 0.5 / neighbors.n_rows)
    at_8, at_32 = np.sqrt(_falls_of_a_vote(neighbors).clip(0))
    earlier = np.interp(np.log(neighbors.sizes[-1] / 4), np.log(neighbors.sizes), values)
    return {
        "neighbours' fall at 8x": at_8,
        "neighbours' fall at 32x": at_32,
        "neighbours' fall so far": np.arcsinh((earlier - values[-1]) / _USUAL_SLOPE),
        "neighbours' level": values[-1] - stretched(neighbors.constant_error),
        "neighbours' fall, for neighbours": at_8 if curve.sort == NEIGHBORS else 0,
        "neighbours' fall, for the best": at_8 if curve.is_best else 0,
    }


def _of_families(curve: ModelCurve, families: dict[str, Floats], today: float, trust: float) -> dict[str, float]:
    """A rival matters to the best family if it is close and falls fast. To another model it shows the room left."""
    if not families:
        return {}
    least = min(values[-1] for values in families.values())
    falls = {sort: trust * max(0, _fall(values)) for sort, values in families.items()}
    ahead = min(values[-1] - falls[sort] * np.log(4) for sort, values in families.items())
    inputs = {"room": np.tanh((today - least) / _FAR_BEHIND / 2)}
    if curve.is_best:
        inputs["fall of the envelope"] = np.sqrt(least - ahead)
        for sort in SORTS:
            closeness = np.exp((least - families[sort][-1]) / _FAR_BEHIND) if sort in families else 0
            inputs[f"closeness of {sort}"] = closeness
            inputs[f"threat of {sort}"] = np.sqrt(closeness * falls.get(sort, 0))
    return inputs


_OPTIONAL_INPUTS = (
    "neighbours' fall at 8x",
    "neighbours' fall at 32x",
    "neighbours' fall so far",
    "neighbours' level",
    "neighbours' fall, for neighbours",
    "neighbours' fall, for the best",
    "room",
    "fall of the envelope",
    *(f"{what} of {sort}" for what in ("closeness", "threat") for sort in SORTS),
)


def _kind(curve: ModelCurve) -> int:
    neighbors = curve.neighbors
    if curve.score.task == "numbers":
        return MODEL_KINDS.index("numbers")
    if neighbors.n_classes >= MANY_CLASSES:
        return MODEL_KINDS.index("many classes")
    is_rare = neighbors.n_rows < 4 * RARE_SHARE * curve.size * neighbors.rows_per_group
    return MODEL_KINDS.index("rare class" if is_rare else "classes")


def read_model(curve: ModelCurve) -> Evidence:
    """Its error is the loss as a rate, and its size is that at which the cushion would be half an error."""
    score, neighbors, scale = curve.score, curve.neighbors, Scale.of(curve)
    has_numbers, n_rows = score.task == "numbers", curve.size * neighbors.rows_per_group
    cushion = _NUMBERS_CUSHION if has_numbers else 0.5 / neighbors.n_rows

    def stretch(losses: Floats | float) -> Floats:
        return stretched(scale.rates(losses) + cushion)

    values, constant = _filled(stretch(curve.losses)), stretch(curve.constant_loss)
    today, fall = values[-1], _fall(values)
    noise = np.clip(np.nan_to_num(stretch(curve.losses[-1] + curve.standard_error) - today, nan=1), 1e-3, 1)
    trust = 1 / (1 + (noise / _USUAL_SLOPE / 2) ** 2)
    as_a_vote = Curve(
        curve.size * np.exp(_HALVINGS), unstretched(values), np.nan, neighbors.n_rows, _K_OF_A_MODEL
    )
    own_fall = np.sqrt(trust * max(0, fall))
    n_slopes = curve.n_features * max(1, neighbors.n_classes - 1)
    families = {sort: _filled(stretch(losses)) for sort, losses in curve.families.items()}
    optional = _of_neighbors(curve) | _of_families(curve, families, today, trust)
    inputs = [
        max(today, np.log(1e-3)),
        np.log1p(max(0, constant - today)),
        np.tanh((today - constant) / _FAR_BEHIND),
        np.log(max(noise, _LEAST_NOISE)),
        *np.arcsinh(trust * -np.diff(values) / _USUAL_SLOPE),
        own_fall,
        own_fall if curve.sort == LINEAR else 0,
        np.sqrt(max(0, _falls_of_a_vote(as_a_vote)[0])),
        np.log(min(n_rows, _MOST_ROWS)),
        np.log(max(2, neighbors.n_classes)),
        np.tanh(np.sqrt(n_slopes / neighbors.n_rows)),
        np.log(n_rows / neighbors.n_rows),
        neighbors.rows_per_group > 1,
        np.tanh(3 * curve.skewness) if np.isinf(score.worst) else 0,
        has_numbers,
        has_numbers and score.exact_loss,
        not has_numbers and score.exact_loss,
        score.needs == "ranks",
        score.needs == "chances",
        curve.is_best,
        curve.is_exact,
        *(curve.sort == sort for sort in (*SORTS, None)),
        *(optional.get(name, np.nan) for name in _OPTIONAL_INPUTS),
    ]
    figures = 0.5 / cushion, scale.rates(curve.losses[-1]), cushion, noise, _kind(curve), np.array(inputs, float)
    return Evidence(*map(np.asarray, figures))
