"""The whole answer for a user's table."""

from collections.abc import Mapping, Sequence

import xarray as xr

from ..cores import using_threads
from ..jobs.assessing import assessment_job
from ..paths import Location
from ..report.notebook import AssessedCurve
from .arguments import table_spec


def assess(
    table: object,
    target: str | int | None = None,
    *,
    group: str | int | None = None,
    time: str | int | None = None,
    independent: bool = False,
    score: str | None = None,
    target_error: float | str | None = None,
    target_score: float | str | None = None,
    model: object = None,
    rules: object | Sequence[object] | Mapping[str, object] = None,
    store: Location | None = None,
    n_jobs: int | None = None,
    **options: object,
) -> xr.Dataset:
    """Will more data help, and how much is enough? The answer of `nnscale curve`, with the same defaults.

    It reads and checks the table, tries neighbours, a linear model and boosted trees, measures the best one's score
    on a new case, and forecasts it. In a notebook the result shows as the report, and `summary()` gives what the
    command prints as JSON.

    Parameters
    ----------
    table : path or data frame
        Anything that `read_table` takes.
    target : str or int
        The label column.
    group : str or int, optional
        Rows that share its value are left out together. By default, the checks decide.
    time : str or int, optional
        Test only on rows that are later in this column, or in "file-order".
    independent : bool
        Take the rows as independent: look for no groups, copies or order.
    score : str, optional
        What the verdict and the target are judged on: "error", "balanced", "auc", "average-precision", "f1" or
        "log-loss" for classes, and "rmse" or "mae" for numbers. By default the error, but the balanced error if one
        class has 80% of the rows, and the RMSE for numbers.
    target_error, target_score : float or str, optional
        Say how much data reaches this score, such as 0.05 or "5%". The second also serves where higher is better.
    model : str or estimator, optional
        Answer for this model: "boosting", "logistic", "ridge", "best-NN", "module:name" or a scikit-learn estimator.
    rules : rule, sequence of rules, or dict of them by name, optional
        As for `learning_curve`. The answer is then for the first, unless there is a `model`.
    n_jobs : int, optional
        The number of threads. By default, all cores.
    store : path, optional
        A Zarr store to write. Calling again resumes it.
    **options
        Those of `read_table`, and labels, task, positive, label_cost, scale, drop_duplicates, n_samples,
        seed, pick, picks and train_only.

    Returns
    -------
    xarray.Dataset
        The curves, with the model that the answer is for first along `rule`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> assess(load_digits(as_frame=True).frame, "target").verdict
    'helps'
    """
    given = {
        "target": target,
        "group": group,
        "time": time,
        "independent": independent,
        "score": score,
        "target_error": target_error,
        "target_score": target_score,
        "model": model,
        "rules": rules,
    }
    with using_threads(n_jobs):
        curve = assessment_job(*table_spec(table, options | given))[0].run(store, n_jobs)
    return AssessedCurve(curve.data_vars, curve.coords, curve.attrs)
