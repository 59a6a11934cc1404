"""Named metrics, each reduced to a Minkowski distance between prepared points."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..kernels.runtime.jit import Floats, frozen
from ..kernels.search.unit_length import unit_rows
from ..metric_names import METRIC_POWERS
from .arrays import Array, Points
from .checks import finite_points, positive_per_feature

_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}


@dataclass(frozen=True, eq=False)
class Space:
    power: float = 2.0
    period: Floats | None = None
    is_cosine: bool = False
    is_squared: bool = False

    @classmethod
    def named(cls, metric: str, p: float | None, period: ArrayLike | None, n_features: int) -> "Space":
        name = _ALIASES.get(metric, metric) if isinstance(metric, str) else None
        if name not in METRIC_POWERS:
            raise ValueError(f"Unknown metric {metric!r}. Use one of {', '.join(METRIC_POWERS)}.")
        power = METRIC_POWERS[name] or (2.0 if p is None else p)
        if p is not None and p != power and name != "minkowski":
            raise ValueError(f"p = {p} does not go with the {name} metric. Pass metric='minkowski'.")
        if not (isinstance(power, int | float | np.number) and power >= 1):
            raise ValueError(f"p must be a number from 1 to infinity, but got {p!r}.")
        if period is not None:
            if name == "cosine":
                raise ValueError("The cosine metric has no period. Drop one of the two.")
            period = np.broadcast_to(
                positive_per_feature(period, "period", n_features, allows_infinity=True), n_features
            )
        return cls(float(power), period, name == "cosine", name == "sqeuclidean")

    def prepare(self, points: Array, name: str, first_row: int = 0, n_threads: int = 1) -> Points:
        points = finite_points(points, name, first_row)
        if self.period is not None:
            return frozen(
                np.mod(points, self.period, out=points.astype(float), where=np.isfinite(self.period))
            )
        if self.is_cosine:
            units = unit_rows(points, n_threads)
            if (
                not (has_direction := units[:, 0] != 0).all()
                and not (has_direction := units.any(axis=1)).all()
            ):
                raise ValueError(
                    f"Row {first_row + has_direction.argmin()} of {name} is all zeros, so it has no cosine "
                    "distance. Remove it, or use another metric."
                )
            return frozen(units)
        return points

    def report(self, distances: Floats) -> Floats:
        """1 - cos is half the squared distance between unit rows, which keeps its digits near zero."""
        if self.is_cosine:
            return distances * distances / 2
        return distances * distances if self.is_squared else distances
