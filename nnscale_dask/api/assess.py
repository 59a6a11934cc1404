"""The whole answer for a user's table: one job for `assess`, the command and the flow."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr

from ..cores import thread_count
from ..curves.exact.large import LargeTable, is_large
from ..curves.measurement import Measurement, has_models
from ..curves.rows import LabelledPoints
from ..diagnostics.assessment import Assessment, assess_table
from ..diagnostics.large_input import assess_large
from ..diagnostics.row_scores import score_rows
from ..interface import setting
from ..io.formats.opener import title_of
from ..io.formats.source import MOST_VALUES
from ..io.tables.table import open_table
from ..io.tables.whole import open_labelled, read_whole
from ..jobs.table_curve import TableCurve
from ..paths import Location
from ..report.table.notebook import Answer
from ..specs.base import validated
from ..specs.curve import AssessSpec, FileCurveSpec, Score
from .arguments import split_rules

_SHAPLEY_K = 5


def _assessed(
    data: object, spec: AssessSpec, *, whole: bool
) -> tuple[Assessment, LabelledPoints | LargeTable]:
    source = open_labelled(data, spec, spec.labels)
    needs_all = (
        whole or has_models(spec) or spec.drop_duplicates or spec.group is not None or spec.time is not None
    )
    n_values = sum(column.row_bytes for column in source.columns) / 4  # At most, for floats of either width.
    if not needs_all and is_large(source.n_rows, int(n_values)):
        table = open_table(source, spec, title_of(data), needs_labels=True)
        n_features = sum(field.width for field in table.choice.features)
        if is_large(table.survey.n_rows, n_features):
            if found := assess_large(table, spec):
                return found
            if table.n_rows * n_features > MOST_VALUES:
                raise ValueError(
                    f"Rows of {table.title} belong together or are copies, and allowing for that needs them all in "
                    f"memory. Take a sample of whole groups, or use {setting('independent', True)}."
                )
    assessment = assess_table(read_whole(data, spec, source), spec)
    return assessment, assessment.table


def assessment_job(
    data: object, spec: AssessSpec, estimators: Mapping[str, object] | None = None, *, whole: bool = False
) -> tuple[TableCurve, Assessment]:
    """`whole` holds the table in memory, however large."""
    assessment, table = _assessed(data, spec, whole=whole)
    measurement = Measurement(table, spec, assessment.score, estimators, assessment.model_points)
    job = TableCurve(measurement, assessment.rivals, assessment.about, assessment.findings)
    # An earlier target is cleared, so that a report never answers a question that was not asked.
    job.attributes |= {
        "target_error": json.dumps(spec.target_error),
        "label_cost": json.dumps(spec.label_cost),
        "actions": json.dumps(list(map(asdict, assessment.actions))),
    }
    return job, assessment


def row_table(assessment: Assessment) -> list[dict[str, Any]]:
    """The scores of each row that the curve used, in the table's order, with its number and any id."""
    table, source = assessment.table._replace(rows=assessment.source_rows), assessment.source
    scores = score_rows(table, min(_SHAPLEY_K, len(table.points) - 1), thread_count())
    columns = {"row": scores.row.values}
    if field := source.choice.row_id:
        name = f"id {field.name}" if field.name in ("row", *scores) else field.name
        columns[name] = np.concatenate([ids for _, ids in source.id_pieces()])[scores.row.values]
    columns |= {str(name): own.values for name, own in scores.items()}
    return [
        dict(zip(columns, row, strict=True))
        for row in zip(*(own.tolist() for own in columns.values()), strict=True)
    ]


def assess(
    table: object,
    target: str | int | None = None,
    *,
    group: str | int | None = None,
    time: str | int | None = None,
    independent: bool = False,
    score: Score | None = None,
    target_error: float | str | None = None,
    rules: object | Sequence[object] | Mapping[str, object] = ("1-NN",),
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
    rules : rule, sequence of rules, or dict of them by name
        As for `learning_curve`. The verdict is on the first.
    store : path, optional
        A Zarr store to write. Calling again resumes it.
    **options
        Those of `read_table`, and labels, model, label_cost, scale, drop_duplicates, n_samples and seed.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> assess(load_digits(as_frame=True).frame, "target").verdict
    'helps'
    """
    definitions, estimators = split_rules(rules)
    given = options | {
        "target": target,
        "group": group,
        "time": time,
        "independent": independent,
        "score": score,
        "target_error": target_error,
        "rules": definitions,
    }
    if "labels" in given:
        given["labels"] = given["labels"] and str(given["labels"])
    is_path = isinstance(table, str) or hasattr(table, "__fspath__")
    spec = (
        validated(FileCurveSpec, given | {"table": str(table)}) if is_path else validated(AssessSpec, given)
    )
    curve = assessment_job(table, spec, estimators)[0].run(store, n_jobs)
    return Answer(curve.data_vars, curve.coords, curve.attrs)
