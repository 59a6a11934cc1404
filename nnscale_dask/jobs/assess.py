"""The whole answer for a user's table: one job for `assess`, the command and the flow."""

import json
from collections.abc import Sequence
from typing import Any

import xarray as xr
from pydantic import Field

from ..curves.assessment import AssessSpec, assess_table
from ..io.paths import Location
from ..io.tables.options import InputPath
from ..report.answer import data_check
from ..report.notebook import Answer
from ..spec import Score, Settings, validated
from .table_curve import TableCurve


class _TablePath(Settings):
    table: InputPath = Field(description="The table file.")


class FileCurveSpec(AssessSpec, _TablePath):
    """In this order of bases, the path comes first in a form."""


def assessment_job(data: object, spec: AssessSpec) -> TableCurve:
    table, score, findings, rivals, about = assess_table(data, spec)
    job = TableCurve(table, spec, score, rivals)
    # An earlier target is cleared, so that a report never answers a question that was not asked.
    job.attributes |= {
        "data_check": json.dumps(data_check(about, findings)),
        "target_error": json.dumps(spec.target_error),
    }
    return job


def assess(
    table: object,
    target: str | int | None = None,
    *,
    group: str | int | None = None,
    time: str | int | None = None,
    independent: bool = False,
    score: Score | None = None,
    target_error: float | str | None = None,
    rules: str | Sequence[str] = ("1-NN",),
    store: Location | None = None,
    n_jobs: int | None = None,
    **options: Any,
) -> xr.Dataset:
    """Will more data help, and how much is enough? The answer of `nnscale curve`, with the same defaults.

    It reads and checks the table, measures the error on a new case, and forecasts it. In a notebook the result
    shows as the report, and `summary()` gives what the command prints as JSON.

    Parameters
    ----------
    table : path or data frame
        Anything that `read_table` takes.
    target : str or int
        The label column.
    group : str or int, optional
        Rows that share its value are left out together. By default, a repeating id or a subject's column.
    time : str or int, optional
        Test only on rows that are later in this column, or in "file-order".
    independent : bool
        Take the rows as independent: find no groups or copies, and do not doubt their order.
    score : "error" or "balanced", optional
        What the verdict and the target are judged on. By default balanced, if one class has 80% of the rows.
    target_error : float or str, optional
        Say how much data reaches this score, such as 0.05 or "5%".
    rules : str or sequence of str
        The verdict is on the first.
    store : path, optional
        A Zarr store to write. Calling again resumes it.
    **options
        Those of `read_table`, and labels, scale, drop_duplicates, n_samples and seed.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> assess(load_digits(as_frame=True).frame, "target").verdict
    'helps'
    """
    given = options | {
        "target": target,
        "group": group,
        "time": time,
        "independent": independent,
        "score": score,
        "target_error": target_error,
        "rules": [rules] if isinstance(rules, str) else list(rules),
    }
    if "labels" in given:
        given["labels"] = given["labels"] and str(given["labels"])
    is_path = isinstance(table, str) or hasattr(table, "__fspath__")
    spec = (
        validated(FileCurveSpec, given | {"table": str(table)}) if is_path else validated(AssessSpec, given)
    )
    curve = assessment_job(table, spec).run(store, n_jobs)
    return Answer(curve.data_vars, curve.coords, curve.attrs)
