"""The forecast's model: a log-log slope that flattens, and a spread that grows with the horizon.

benchmarks/forecast.py fits CONSTANTS on real tables, and back-tests them. docs/tables.md gives the method.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..core.jit import Floats
from ..core.table_traits import CLOSE_RATIO

_FLATTENING = 0.05  # The slope decays by this share per e-fold of size.
_FLATTEST_SLOPE = -1e-3
_REPEATS = 1  # Its place among the signals.
_MOST_REPEATS = 0.15  # Few calibration samples have more, and past it the slope itself shows them.
_SHARPEST_BEND = -1.0  # A curve that steepens more is running out of errors, which is no luck.
_TAIL_FREEDOM = 5
CALIBRATED_LEVEL = 0.9


class Constants(NamedTuple):
    weights: tuple[float, ...]  # Of the Evidence's signals.
    spreads: tuple[
        float, ...
    ]  # From the noise; and per unit of horizon: plain, from the slope, from repeats.
    reach: tuple[float, ...]  # Of a 90% interval, in spreads: below and above.


CONSTANTS = Constants((0.692, -1.664, -0.791, 0.25), (1.022, 0.048, 0.159, 0.165), (2.712, 1.873))


class Evidence(NamedTuple):
    """What the top of a curve says. Fields may be stacked over curves."""

    n_samples: Any
    log_error: Any
    noise: Any  # The relative error of counting the errors, which is steadier than the jackknife's.
    signals: Any

    @classmethod
    def read(
        cls,
        sizes: Floats,
        errors: Floats,
        standard_error: float,
        traits: dict[str, float],
        n_rows: float | None = None,
    ) -> "Evidence":
        """A missing or NaN trait says nothing. `n_rows` is given if the score is no count of independent rows."""
        cushion = _cushion(sizes[-1])
        log_sizes, logs = np.log(sizes), np.log(errors + cushion)

        def slope(part: slice) -> float:
            centred = log_sizes[part] - log_sizes[part].mean()
            return centred @ logs[part] / (centred @ centred) if np.ptp(centred) else 0.0

        known = {name: value for name, value in traits.items() if np.isfinite(value)}
        relative_se = (standard_error if np.isfinite(standard_error) else 1.0) / (errors[-1] + cushion)
        dimension, middle = max(known.get("intrinsic_dimension", np.inf), 1), len(sizes) // 2
        # Rows with a twin or a near twin multiply as a table grows, and are classified rightly if twins agree.
        close = max(0, known.get("close_share", 0) - CLOSE_RATIO**dimension)
        agreement = max(0, 1 - known.get("twin_error", 0) / (errors[-1] + cushion))
        # A bend at the noisy top of a curve is mostly luck, and reverts.
        bend = (slope(slice(middle, None)) - slope(slice(middle + 1))) * min(1, 4 * relative_se)
        # Where a larger k gains nothing, the error is far above its floor, and keeps more of its slope.
        headroom = (
            (known.get("best_vote_error", 0.9) + cushion) / (known.get("distinct_error", 1) + cushion)
        ) ** 10
        overall, repeats = slope(slice(None)), (known.get("twin_share", 0) + close) * agreement
        signals = overall, min(repeats, _MOST_REPEATS), max(bend, _SHARPEST_BEND), overall * headroom
        noise = np.sqrt(max(1 - errors[-1], 0.5) / (errors[-1] + cushion) / sizes[-1])
        if n_rows is not None:
            noise = max(noise * np.sqrt(sizes[-1] / n_rows), relative_se)
        return cls(sizes[-1], logs[-1], noise, np.array(signals))


def _cushion(n_samples: Any) -> Any:
    """A third of an error, which keeps the logarithm of a perfect score finite."""
    return 0.3 / (n_samples + 1)


def log_error(errors: Any, n_samples: Any) -> Any:
    return np.log(errors + _cushion(n_samples))


def horizon(evidence: Evidence, n_samples: Any) -> Any:
    return -np.expm1(-_FLATTENING * np.log(n_samples / evidence.n_samples)) / _FLATTENING


def centre_and_spread(
    evidence: Evidence, n_samples: Any, constants: Constants = CONSTANTS
) -> tuple[Any, Any]:
    """Of the log error at sizes from the measured one up."""
    slope, ahead = (
        np.minimum(evidence.signals @ constants.weights, _FLATTEST_SLOPE),
        horizon(evidence, n_samples),
    )
    of_noise, of_horizon, of_slope, of_repeats = constants.spreads
    doubt = of_horizon + of_slope * abs(slope) + of_repeats * evidence.signals[..., _REPEATS]
    spread = np.hypot(of_noise * evidence.noise, ahead * doubt)
    return evidence.log_error + slope * ahead, spread


def extrapolate(
    evidence: Evidence, n_samples: Any, confidence: float = CALIBRATED_LEVEL, constants: Constants = CONSTANTS
) -> Floats:
    """The error, and the ends of its interval."""
    centre, spread = centre_and_spread(evidence, n_samples, constants)
    widening = np.divide(*special.stdtrit(_TAIL_FREEDOM, [(1 + confidence) / 2, (1 + CALIBRATED_LEVEL) / 2]))
    below, above = widening * np.array(constants.reach)
    # More data seldom makes k-NN worse, so only noise can lift the error above today's.
    ceiling = evidence.log_error + above * constants.spreads[0] * evidence.noise
    logs = centre, centre - below * spread, np.minimum(centre + above * spread, ceiling)
    band = np.exp(np.minimum(logs, 1)) - _cushion(n_samples)
    band[:2] = np.minimum(band[:2], np.exp(evidence.log_error) - _cushion(evidence.n_samples))
    return band.clip(0, 1)
