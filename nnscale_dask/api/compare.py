"""Sets of features, compared on the same rows."""

import xarray as xr

from ..cores import using_threads
from ..forecasting.comparison import compared
from ..jobs.assessing import Sets, comparison_jobs
from .arguments import table_spec


def compare(
    table: object,
    target: str | int | None = None,
    *,
    sets: Sets,
    n_jobs: int | None = None,
    **options: object,
) -> xr.Dataset:
    """Which set of features, or which embedding, predicts the same rows best? As `nnscale compare`.

    Parameters
    ----------
    table, target, **options
        As for `assess`, with at most one rule. By default each set has its own best model.
    sets : dict
        The columns of each set, by its name.
    n_jobs : int, optional
        The number of threads. By default, all cores.

    Returns
    -------
    xarray.Dataset
        With the sets along `rule`, best first: each one's curve and `score`; its `difference` from the best, with a
        paired standard error; and `times_the_rows` that it would need to match the best, infinite if out of reach.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> from sklearn.datasets import load_iris
    >>> sets = {"sepals": ["sepal length (cm)", "sepal width (cm)"], "petals": ["petal width (cm)"]}
    >>> nn.compare(load_iris(as_frame=True).frame, "target", sets=sets, rules="1-NN").rule.values.tolist()
    ['petals', 'sepals']
    """
    table, spec, estimators = table_spec(table, options | {"target": target})
    with using_threads(n_jobs):
        jobs = comparison_jobs(table, spec, sets, estimators)
        return compared({name: job.run(None, n_jobs) for name, job in jobs.items()})
