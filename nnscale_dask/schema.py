"""Names and shapes of every Dataset. Studies and tables share the one for curves."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 2  # The newest that this release opens.
# A kind is written in the oldest format that holds it. In format 1, a curve's units were losses by rank,
# and a study's rules had draws of their own.
_FORMATS = {"curve": 2, "study": 2}
CELL = ("rule", "n_features", "n_samples")
CURVE = ("rule", "n_features")
_PACKAGES = ("nnscale-dask", "numpy", "scipy", "numba", "dask", "xarray", "zarr")


class Variable(NamedTuple):
    dims: tuple[str, ...]
    long_name: str
    blank: Any = np.nan


COORDINATES = {
    "rule": "classification or density rule",
    "n_features": "number of features, n",
    "n_samples": "number of reference samples, M",
    "neighbor": "rank of the neighbour, nearest first",
    "class": "class label",
    "signal": "name of a row signal",
}
MEASURED = {
    "error": Variable(CELL, "error rate, or integrated squared error of a density"),
    "error_se": Variable(CELL, "standard error of error"),
}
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


def _with_interval(name: str, long_name: str, dims: tuple[str, ...] = CURVE) -> dict[str, Variable]:
    return {
        name: Variable(dims, long_name),
        f"{name}_low": Variable(dims, f"lower end of the interval of {name}"),
        f"{name}_high": Variable(dims, f"upper end of the interval of {name}"),
    }


_LINE = {
    "slope": Variable(CURVE, "measured power of M, from slope_min_samples to slope_max_samples"),
    "slope_se": Variable(CURVE, "statistical standard error of slope"),
    "slope_coefficient": Variable(CURVE, "b of error = slope_limit + b M^slope, in that range"),
    "slope_limit": Variable(CURVE, "constant of that formula"),
    "slope_min_samples": Variable(CURVE, "smallest size in that range", 0),
    "slope_max_samples": Variable(CURVE, "largest size in that range", 0),
}
# A study of format 1 is whole without them.
OPTIONAL = {
    "coefficient_theory_se",
    "bayes_error_se",
    "estimates_density",
    "n_neighbors",
    "bandwidth",
    *_LINE,
}

FITTED = {
    **_LINE,
    **_with_interval("exponent", "exponent of M as it grows without end, fitted freely"),
    **_with_interval("coefficient", "coefficient a, fitted at the theoretical exponent if one applies"),
    **_with_interval("fitted_limit", "limit of the error, where it was fitted"),
    "follows_law": Variable(CURVE, "whether the curve is shown to follow the law", False),
    "fit_note": Variable(CURVE, "the verdict in words", "not fitted yet"),
    "fit_p_value": Variable(CURVE, "chi-squared goodness of fit"),
    "fit_n_terms": Variable(CURVE, "effective number of fitted parameters", 0),
    "fit_min_samples": Variable(CURVE, "smallest size in the fit", 0),
    "error_fit": Variable(CELL, "fitted error, over the sizes in the fit"),
    "local_slope": Variable(CELL, "log-log slope of the excess around each size"),
    "local_slope_se": Variable(CELL, "standard error of local_slope"),
}


TABLE_CURVE = {
    "is_exact": Variable(("n_samples",), "whether every rule's error is the mean over all subsets", False),
    "is_sampled": Variable(("rule",), "whether the rule's subsets are drawn at random", False),
    "balanced_error": Variable(CELL, "mean of the classes' error rates"),
    "balanced_error_se": Variable(CELL, "standard error of balanced_error"),
    "class_error": Variable((*CELL, "class"), "error rate on the rows of the class"),
}
PLAIN_CURVE = {
    "plain_error": Variable(CELL, "error rate, where `error` was asked to be the balanced one"),
    "plain_error_se": Variable(CELL, "standard error of plain_error"),
}
FULL_SIZE = {
    "full_error": Variable(("rule",), "error rate with all the data"),
    "full_error_se": Variable(("rule",), "standard error of full_error"),
    "full_balanced_error": Variable(("rule",), "balanced error with all the data"),
    "full_class_error": Variable(("rule", "class"), "error rate of the class with all the data"),
    "fold_error": Variable(("rule", "fold"), "the score with all the data but one fold of the jackknife"),
    "class_rows": Variable(("class",), "rows of the class"),
    "n_groups": Variable((), "groups, or periods of time, that are tested in turn; otherwise the rows"),
}
RIVALS = {
    "best_k": Variable((), "the k from 1 to 31 with the least error"),
    "best_k_error": Variable((), "the score of a k chosen so, on rows that did not choose it"),
    "best_k_error_se": Variable((), "standard error of best_k_error"),
    "boosting_error": Variable((), "the score of boosted trees on a bounded sample, on rows held out"),
    "boosting_error_se": Variable((), "standard error of boosting_error"),
    "drift_allowance": Variable((), "the rise of the score that a slight drift may bring"),
    "is_in_doubt": Variable((), "whether a finding says that the error may not be a new case's"),
}
TABLE_TRAITS = {
    "anchor_samples": Variable(("anchor",), "training sizes that the forecast reads"),
    "anchor_error": Variable(("rule", "anchor"), "the score, plain or balanced error, at anchor_samples"),
    "anchor_error_se": Variable(("rule", "anchor"), "standard error of anchor_error"),
    "n_rows": Variable((), "rows used"),
    "effective_rows": Variable((), "rows of equal weight that would make the score as precise"),
    "row_signal": Variable(("signal",), "a mean over rows, from their 32 nearest, that the forecast reads"),
    "n_distinct_rows": Variable((), "rows with distinct features"),
    "n_classes": Variable((), "number of classes"),
    "majority_error": Variable((), "error of always naming the largest class"),
    "intrinsic_dimension": Variable((), "estimate of the intrinsic dimension, from ten distinct neighbours"),
    "twin_share": Variable((), "share of rows whose features another row has too"),
    "twin_error": Variable((), "chance that such a twin has another label"),
    "close_share": Variable(
        (), "share of distinct rows with a twin, or a nearest row far nearer than the next"
    ),
    "nearest_error": Variable((), "leave-one-out 1-NN error on the rows as given"),
    "distinct_error": Variable((), "leave-one-out 1-NN error with duplicates dropped"),
    "best_vote_error": Variable((), "the least such error for k from 1 to 31"),
}
FORECAST_FACTORS = (1, 1.5, 2, 3, 4, 6, 8, 16, 32)


FORECAST = {
    "forecast_samples": Variable(("forecast",), "training sizes of the forecast"),
    **_with_interval("forecast_error", "forecast error, with a 90% interval", ("rule", "forecast")),
    "back_test_samples": Variable(
        (), "rows from which the back-test forecasts the whole table; 0 if too few"
    ),
    **_with_interval("back_test_error", "forecast of the measured score from back_test_samples", ("rule",)),
    "bayes_error_low": Variable((), "estimate of a lower bound on the Bayes error"),
    "bayes_error_high": Variable((), "estimate of an upper bound on the Bayes error"),
}
COMPARED = {
    "score": Variable(("rule",), "plain or balanced error with all the data"),
    "score_se": Variable(("rule",), "standard error of score"),
    "difference": Variable(("rule",), "score minus that of the best set"),
    "difference_se": Variable(("rule",), "standard error of difference, paired by fold"),
    "set_features": Variable(("rule",), "number of features"),
    **_with_interval("times_the_rows", "growth at which the forecast meets the best set's score", ("rule",)),
}
ROW_SCORES = {
    "label": Variable(("row",), "the label as given"),
    "suspicion": Variable(("row",), "from 0 to 1; higher where the label is likelier wrong"),
    "suggested": Variable(("row",), "the label that the row's neighbours vote for"),
    "value": Variable(("row",), "Shapley value of the row for k-NN"),
}
EXTRAPOLATED = _with_interval("error", "forecast error", CELL)
NEEDED = {
    **_with_interval("n_samples", "samples needed for the target error; infinite if out of reach"),
    "verdict": Variable(CURVE, "already reached, likely reachable, probably unreachable, or why not", ""),
}
LOSSES = Variable(
    ("unit", "value"), "a unit's part of each rule's errors and their jackknife, then its traits"
)
QUERIED = {
    "distance": Variable(("query", "neighbor"), "distance to the neighbour"),
    "row": Variable(("query", "neighbor"), "the neighbour's reference row, from 0; -1 until computed", -1),
    "log_density": Variable(("query",), "natural log of the Parzen density"),
    "posterior": Variable(("query", "class"), "probability of the class"),
    "label": Variable(("query",), "predicted class, where posterior is not NaN", None),
}
IDS = {
    "query_id": Variable(("query",), "the query's id in its table", None),
    "neighbor_id": Variable(("query", "neighbor"), "the neighbour's id in the reference", None),
}
LOSSES_PATH, DONE_PATH = "units/losses", "units/done"
DONE = Variable(("unit",), "1 once the unit's results are written", 0)
SUMS = Variable(("cell", "stream", "unit", "sum"), "blocks done in a unit, and sums of their scores")


def new_curve(rules: Sequence[str], n_features: Iterable[int], n_samples: Iterable[int]) -> xr.Dataset:
    import xarray as xr

    # Object arrays become Zarr's standard strings, which plain xarray reads without a warning.
    values = np.array(rules, object), np.array(n_features, np.int64), np.array(n_samples, np.int64)
    labels = zip(CELL, values, strict=True)
    curve = xr.Dataset(coords={name: (name, axis, {"long_name": COORDINATES[name]}) for name, axis in labels})
    return with_blanks(curve, MEASURED)


def with_blanks(dataset: xr.Dataset, variables: dict[str, Variable]) -> xr.Dataset:
    """A copy in which `variables` hold their not-yet-computed values."""
    import xarray as xr

    blanks = {}
    for name, (dims, long_name, blank) in variables.items():
        values = np.full(
            [dataset.sizes[dim] for dim in dims], blank, object if isinstance(blank, str) else None
        )
        blanks[name] = xr.Variable(dims, values, {"long_name": long_name})
    return dataset.assign(blanks)


def stack_sweep(parts: Sequence[xr.Dataset], sweep: Mapping[str, Sequence[Any]]) -> xr.Dataset:
    """One Dataset from those of every point of the sweep, whose last parameter varies fastest."""
    import xarray as xr

    for name, values in reversed(list(sweep.items())):
        dim = f"problem_{name}" if name in parts[0].variables else name
        labels = np.array(values, object if isinstance(values[0], str) else None)
        axis = xr.DataArray(labels, dims=dim, name=dim, attrs={"long_name": f"the problem's {name}"})
        runs = [parts[start : start + len(values)] for start in range(0, len(parts), len(values))]
        parts = [xr.concat(run, axis, data_vars="all") for run in runs]
    return parts[0]


def dataset_of(values: dict[str, Any], variables: dict[str, Variable]) -> xr.Dataset:
    import xarray as xr

    return xr.Dataset(
        {
            name: (variables[name].dims, value, {"long_name": variables[name].long_name})
            for name, value in values.items()
        }
    )


def provenance(kind: str, spec: dict[str, Any]) -> dict[str, Any]:
    """The attributes of every result. Nested values are JSON text, so that netCDF export works."""
    return {
        "format_version": _FORMATS.get(kind, 1),
        "kind": kind,
        "spec": json.dumps(spec),
        "versions": json.dumps(_versions()),
    }


@cache
def _versions() -> dict[str, str]:
    return {package: version(package) for package in _PACKAGES}
