"""The curve of arrays, from Python."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..curves.arrays import measurement_of_arrays
from ..jobs.table_curve import TableCurve
from ..paths import Location
from ..specs.base import validated
from ..specs.curve import CurveSpec
from .arguments import seed_from, split_rules


def learning_curve(
    X: ArrayLike,
    y: ArrayLike,
    rules: object | Sequence[object] | Mapping[str, object] = ("1-NN",),
    n_samples: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    score: str = "error",
    positive: object = None,
    rng: int | np.random.Generator | None = 0,
    store: Location | None = None,
    n_jobs: int | None = None,
) -> xr.Dataset:
    """The error of k-NN on a table at each training size, averaged over all training subsets.

    It takes the rows as given; `assess` also checks them. 1-NN, and the RMSE of any k, is exact to 1e-6 from a tenth
    of the rows up, and at every size for up to 2,000 rows. Smaller sizes, and votes too costly to sum, are unbiased;
    `is_exact` says which. Tied distances and votes are split evenly. Row order and the names of classes
    and groups change nothing. Standard errors come from a jackknife.

    Parameters
    ----------
    X : (n_rows, n_features) NumPy, pandas, Zarr or Dask
        Used as given, without scaling. Above a million rows, a sample of the rows is scored against all the others,
        and a Zarr or Dask array is never held whole. With groups or estimators it must fit in memory.
    y : (n_rows,)
        Classes, or numbers if the score is "rmse" or "mae". A rule then predicts the mean of its neighbours.
    rules : rule, sequence of rules, or dict of them by name
        For example "1-NN", "5-NN" or "3-NN(p=1)"; or a scikit-learn estimator, or a function of
        (n_samples, n_features) that makes one, which is fitted at each size in up to ten folds.
    n_samples : sequence of int, optional
        Training sizes below n_rows. By default two per doubling, up to n_rows - 1.
    groups : (n_rows,), optional
        Rows of one group are left out and drawn together, and `n_samples` then counts groups.
    score : str
        What `score_value` and the forecast hold: "error", "balanced", "auc", "average-precision", "f1" or "log-loss"
        for classes, and "rmse" or "mae" for numbers. `error` holds it too if it is an error, an RMSE or an MAE.
        The first two and the last two come from neighbour ranks, and the others from held-out predictions.
    positive : optional
        The class that F1 and average precision are about. By default, the rarer of two.
    rng : int, Generator or None
        Seeds the jackknife's folds, the blocks of the small sizes, and any drawn subsets.
    store : path, optional
        A Zarr store to write. Calling again resumes it.
    n_jobs : int, optional
        The number of threads. By default, all cores.

    Returns
    -------
    xarray.Dataset
        `error` and `error_se` over `rule`, `n_features` and `n_samples`. `forecast`, `samples_needed` and `plot_curve`
        take it.

    Examples
    --------
    >>> curve = learning_curve([0, 0, 1, 2, 2, 3, 5, 6], list("AAABABCC"), n_samples=[1, 7])
    >>> curve.error.values.round(5)
    array([[[0.71429, 0.34375]]])
    >>> curve = learning_curve([0, 1, 3, 6], [10.0, 12.0, 15.0, 21.0], n_samples=3, score="mae")
    >>> curve.error.values
    array([[[3.25]]])
    """
    sizes = None if n_samples is None else np.atleast_1d(n_samples).tolist()
    definitions, estimators = split_rules(rules)
    settings = {"rules": definitions, "n_samples": sizes, "positive": positive, "seed": seed_from(rng)}
    # The default is left unset, as in the stores of releases without a score.
    spec = validated(CurveSpec, settings | {"score": None if score == "error" else score})
    return TableCurve(measurement_of_arrays(X, y, groups, spec, estimators)).run(store, n_jobs)
