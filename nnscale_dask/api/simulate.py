"""A study from Python."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..jobs.runner import run_units
from ..paths import Location
from ..problems.base import Problem
from .study_job import study_job


def simulate(
    problem: Problem,
    n_features: ArrayLike,
    n_samples: ArrayLike,
    rules: object | Sequence[object] | Mapping[str, object] = ("1-NN",),
    *,
    sweep: Mapping[str, ArrayLike] | None = None,
    target_rse: float | None = None,
    target_se: float | None = None,
    n_trials: int | None = None,
    rng: int | np.random.Generator | np.random.SeedSequence | None = 0,
    store: Location | None = None,
    n_jobs: int | None = None,
    **settings: object,
) -> xr.Dataset:
    """Measure the error of each rule over a grid of dimensions and sizes, and fit the law.

    It runs on the active Dask client, or else on `n_jobs` local threads (by default all cores).
    The result depends on the arguments alone, bit for bit.

    Parameters
    ----------
    problem : Problem
        On a `RegressionProblem`, the error is the mean squared error.
    n_features, n_samples : int or sequence of int
    rules : rule, sequence of rules, or dict of them by name
        A rule is a name such as "1-NN", "3-NN(p=1)", "best-NN" or "parzen-density"; a scikit-learn estimator;
        or a function of (n_samples, n_features) that makes one. All see the same reference sets.
    sweep : dict, optional
        Values for some of the problem's parameters. Each becomes a dimension.
    target_rse, target_se : float, optional
        The standard error wanted in each cell: as a share of its excess over the limit (0.01 if
        neither is given), or absolute. With both, the easier one ends a cell.
    n_trials : int, optional
        In place of a target, exactly this many reference sets in each cell.
    rng : int, Generator or None
        The seed; None draws a fresh one. It is kept in the attribute `seed`.
    store : path, optional
        A Zarr store to write. Calling again resumes it, or adds to it, and returns all that it holds.
    n_jobs : int, optional
        The number of local threads.
    **settings
        Other keys of a spec: method, max_units, unit_seconds, min_replicates, max_set_values.

    Returns
    -------
    xarray.Dataset
        `error` and `error_se` over `rule`, `n_features`, `n_samples` and any swept parameters, with what theory
        predicts and the results of `fit_power_law`.

    Examples
    --------
    >>> from nnscale_dask.problems import GaussianPair
    >>> study = simulate(GaussianPair(mu=1), n_features=2, n_samples=[10, 100])
    >>> study.error.round(2).values
    array([[[0.26, 0.23]]])
    """
    if not isinstance(problem, Problem):
        raise ValueError(
            f"problem must be an instance of nnscale_dask.problems.Problem, but got {problem!r}."
        )
    values = {
        "problem": problem,
        "n_features": n_features,
        "n_samples": n_samples,
        "rules": rules,
        "sweep": sweep,
        "target_rse": target_rse,
        "target_se": target_se,
        "n_trials": n_trials,
        "rng": rng,
    }
    with study_job(values | settings, store) as study:
        run_units(study, n_jobs=n_jobs)
        return study.finish()
