"""The metrics that can be named, for the engine, the estimators and the settings."""

import math

# Each is a Minkowski distance of this power between prepared points. The plain name of a power comes first.
METRIC_POWERS = {
    "euclidean": 2.0,
    "manhattan": 1.0,
    "chebyshev": math.inf,
    "minkowski": None,
    "sqeuclidean": 2.0,
    "cosine": 2.0,
}


def name_of_power(power: float) -> str:
    return next((name for name, own in METRIC_POWERS.items() if own == power), "minkowski")
