"""What the forecast of a fitted model reads: its own curve, the other families' and the exact curve of neighbours."""

from typing import NamedTuple

import numpy as np

from ..curves.scores.base import Score
from ..curves.tasks import BACK_TEST_GROWTH
from ..kernels.runtime.jit import Floats
from .network import extrapolate
from .signals import Curve, Evidence, read, stretched, unstretched

LINEAR, NEIGHBORS, TREES = "linear", "neighbours", "trees"
# Each has band factors of its own.
MODEL_KINDS = ("classes", "ranks", "rare class", "many classes", "light tails", "heavy tails")
RARE_SHARE, _MANY_CLASSES = 0.1, 15
_HEAVY_SKEWNESS = (
    0.3  # Normal residuals have about 0.1 at a thousand rows, and one row that carries all has 1.
)
_HALVINGS = np.log(2) * np.arange(-3, 1)
_TINY = np.finfo(float).tiny
_HEADROOM = 1.5  # Times the constant answer's loss. Rows with heavier tails than today's can pass that loss.
_FLAT = np.zeros(len(_HALVINGS))
_NUMBERS_CUSHION = 1e-12  # A quantity's miss has no least size, so this only keeps a logarithm finite.
_LEAST_NOISE = 0.02  # Among the trials. A larger table is read as the largest of them.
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
        largest = max(curve.constant_loss, curve.losses[-1], _TINY)
        return cls(_HEADROOM * largest, power)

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
    return max(0.0, float(-np.polyfit(_HALVINGS, values, 1, w=[0.5, 1, 1, 1])[0]))


def _fall_of_a_vote(curve: Curve) -> float:
    """What the votes' network expects at eight times the data. It has seen many more curves than this one."""
    evidence = read(curve)
    ahead = extrapolate(evidence, BACK_TEST_GROWTH * evidence.n_samples)[0]
    return max(0.0, float(stretched(evidence.error + evidence.cushion) - stretched(ahead + evidence.cushion)))


def _falls_of_neighbors(curve: ModelCurve) -> tuple[float, float]:
    """Over the last factor of four, and ahead. The votes' network does not know numbers, whose slope just goes on."""
    neighbors, has_numbers = curve.neighbors, curve.score.task == "numbers"
    rates = neighbors.errors + 0.5 / neighbors.n_rows
    if has_numbers:  # On pure noise 1-NN then errs half the time, as it does between two classes.
        rates = Scale(2 * max(curve.constant_loss, _TINY), 2).rates(neighbors.errors) + _NUMBERS_CUSHION
    values, sizes = stretched(rates), np.log(neighbors.sizes / neighbors.sizes[-1])
    so_far = max(0.0, float(np.interp(-np.log(4), sizes, values) - values[-1]))
    return so_far, so_far if has_numbers else _fall_of_a_vote(neighbors)


def _of_families(families: dict[str, Floats], today: float, is_best: bool) -> list[float]:
    """Trees matter to the best family if they are close and fall fast. To another model, the best shows its room."""
    if not families:
        return [np.nan] * 4
    least = min(values[-1] for values in families.values())
    if not is_best:
        return [np.tanh((today - least) / _FAR_BEHIND), np.nan, np.nan, np.nan]
    closeness = {sort: np.exp((least - values[-1]) / _FAR_BEHIND) for sort, values in families.items()}
    threat = closeness[TREES] * _fall(families[TREES]) if TREES in families else 0
    return [
        np.nan,
        closeness.get(TREES, 0),
        threat,
        closeness.get(LINEAR, 0) * _fall(families.get(LINEAR, _FLAT)),
    ]


def _kind(curve: ModelCurve) -> str:
    neighbors = curve.neighbors
    if curve.score.task == "numbers":
        return "heavy tails" if curve.skewness > _HEAVY_SKEWNESS else "light tails"
    if neighbors.n_classes >= _MANY_CLASSES:
        return "many classes"
    # Of two classes that weigh the same, a rare one gives about four times its rows' precision.
    if neighbors.n_rows < 4 * RARE_SHARE * curve.size * neighbors.rows_per_group:
        return "rare class"
    return "ranks" if curve.score.needs == "ranks" else "classes"


def read_model(curve: ModelCurve) -> Evidence:
    """Its error is the loss as a rate, and its size is that at which the cushion would be half an error."""
    score, neighbors, scale = curve.score, curve.neighbors, Scale.of(curve)
    has_numbers = score.task == "numbers"
    cushion = _NUMBERS_CUSHION if has_numbers else 0.5 / neighbors.n_rows

    def stretch(losses: Floats | float) -> Floats:
        return stretched(scale.rates(losses) + cushion)

    values, constant = _filled(stretch(curve.losses)), stretch(curve.constant_loss)
    today, fall = values[-1], _fall(values)
    noise = np.clip(np.nan_to_num(stretch(curve.losses[-1] + curve.standard_error) - today, nan=1), 1e-3, 1)
    as_a_vote = Curve(
        curve.size * np.exp(_HALVINGS), unstretched(values), np.nan, neighbors.n_rows, _K_OF_A_MODEL
    )
    so_far, of_neighbors = _falls_of_neighbors(curve)
    # A fall goes on only if the model's own curve and the neighbours' both show it. These say the most.
    agreed, agreed_ahead = np.sqrt(of_neighbors * np.array([fall, _fall_of_a_vote(as_a_vote)]))
    named = None if curve.is_best else curve.sort or "own"
    families = {sort: _filled(stretch(losses)) for sort, losses in curve.families.items()}
    inputs = [
        agreed,
        agreed_ahead,
        np.sqrt(so_far * fall),
        agreed if has_numbers else 0,
        # A curve is steep for a while as classes get their first rows.
        agreed * np.sqrt(neighbors.n_classes / (curve.size * neighbors.rows_per_group)),
        fall,
        values[-2] - today,
        *(agreed_ahead if named == sort else 0 for sort in (LINEAR, TREES, "own")),
        of_neighbors if named == NEIGHBORS else 0,
        agreed_ahead if curve.score.needs != "guesses" else 0,
        curve.is_best,
        has_numbers,
        max(today, np.log(1e-3)),
        np.log1p(max(0, constant - today)),
        np.sqrt(max(noise, _LEAST_NOISE)),
        np.log(max(2, neighbors.n_classes)),
        np.tanh(np.sqrt(curve.n_features * max(1, neighbors.n_classes - 1) / neighbors.n_rows)),
        np.tanh(3 * curve.skewness) if np.isinf(score.worst) else 0,
        *_of_families(families, today, curve.is_best),
    ]
    rate, kind = scale.rates(curve.losses[-1]), MODEL_KINDS.index(_kind(curve))
    return Evidence(*map(np.asarray, (0.5 / cushion, rate, cushion, noise, kind, np.array(inputs, float))))
