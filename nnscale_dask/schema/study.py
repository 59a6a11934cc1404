"""The variables of a study."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from .base import CELL, CURVE, Variable

if TYPE_CHECKING:
    import xarray as xr

SIMULATED = {
    "excess": Variable(CELL, "error minus error_limit"),
    "excess_se": Variable(CELL, "standard error of excess"),
    "n_replicates": Variable(CELL, "independent reference sets averaged", 0),
    "capped": Variable(CELL, "whether max_units cut the cell short", False),
    "target_met": Variable(CELL, "whether the standard error is within the target", False),
    "n_neighbors": Variable(CELL, "the k of a rule of neighbours"),
    "bandwidth": Variable(CELL, "the width of a rule's window"),
}
PAIRED = {
    "versus": Variable(("rule",), "the rule that difference and gain are against", ""),
    "difference": Variable(CELL, "error minus that of the rule in versus"),
    "difference_se": Variable(CELL, "standard error of difference, on shared reference sets"),
    "gain": Variable(CELL, "share of the plain vote's excess that Samworth's weights save"),
    "gain_se": Variable(CELL, "standard error of gain"),
    "gain_theory": Variable(CURVE, "what gain tends to on a smooth problem of two classes"),
}
THEORY = {
    "error_exact": Variable(CELL, "error by quadrature"),
    "error_limit": Variable(CURVE, "error with infinitely many samples"),
    "error_limit_se": Variable(CURVE, "standard error of error_limit; zero if found by quadrature"),
    "bayes_error": Variable(("n_features",), "error of the Bayes classifier"),
    "bayes_error_se": Variable(("n_features",), "standard error of bayes_error; zero if found by quadrature"),
    "estimates_density": Variable(CURVE, "whether error is a density's integrated squared error", False),
    "exponent_theory": Variable(CURVE, "theoretical exponent; -2/n for a fixed k"),
    "coefficient_theory": Variable(CURVE, "theoretical coefficient, a"),
    "coefficient_theory_se": Variable(
        CURVE, "standard error of coefficient_theory; zero if found by quadrature"
    ),
    "correction_exponent": Variable(CURVE, "spacing between the exponents of higher-order terms"),
    "has_tails": Variable(CURVE, "whether the problem may have tails, which add slow terms", False),
    "theory_note": Variable(CURVE, "why the law cannot hold; empty if it can", ""),
}
SUMS = Variable(("cell", "stream", "unit", "sum"), "blocks done in a unit, and sums of their scores")
_OF_NUMBERS = {
    "rule": "regression or density rule",
    "error": "mean squared error, or integrated squared error of a density",
    "bayes_error": "mean variance of the target's noise, which is the least mean squared error",
    "gain": "share of the plain mean's excess that Samworth's weights save",
    "gain_theory": "what gain tends to on a smooth problem",
}


def as_regression(study: xr.Dataset) -> xr.Dataset:
    """A copy whose variables are described as those of a numeric target."""
    study = study.copy()
    for name, long_name in _OF_NUMBERS.items():
        study[name].attrs["long_name"] = long_name
    return study


def stack_sweep(parts: Sequence[xr.Dataset], sweep: Mapping[str, Sequence[float | str]]) -> xr.Dataset:
    """One Dataset from those of every point of the sweep, whose last parameter varies fastest."""
    import xarray as xr

    for name, values in reversed(list(sweep.items())):
        dim = f"problem_{name}" if name in parts[0].variables else name
        labels = np.array(values, object if isinstance(values[0], str) else None)
        axis = xr.DataArray(labels, dims=dim, name=dim, attrs={"long_name": f"the problem's {name}"})
        runs = [parts[start : start + len(values)] for start in range(0, len(parts), len(values))]
        parts = [xr.concat(run, axis, data_vars="all") for run in runs]
    return parts[0]
