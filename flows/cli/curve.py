"""nnscale curve"""

import os
import sys
from dataclasses import dataclass
from pathlib import PurePath
from typing import Annotated, Literal

from cyclopts import Parameter

from ..display import note, say, show_paths
from .files import FileOptions
from .outputs import rows_path, write_beside, write_rows
from .running import Output, Place, RunOptions, print_json, run


@Parameter(name="*")
@dataclass(frozen=True)
class RowOptions:
    """
    Parameters
    ----------
    target
        The label column: a name, a position from 1, or last.
    labels
        A file with the labels, in place of --target.
    group
        Rows that share its value are left out together. By default, a repeating id or a column named for a subject.
        Ids that never repeat are grouped by their prefix.
    time
        Test only on rows that are later in this column, or in file-order.
    independent
        Take the rows as independent: find no groups or copies, and do not doubt their order.
    score
        What the verdict and the target are judged on. By default balanced, if one class has 80% of the rows.
    drop_duplicates
        Keep one of the rows that share features and label.
    seed
        For the jackknife's folds, the blocks of small sizes, and any drawn subsets.
    """

    target: str | None = None
    labels: Place | None = None
    group: Annotated[str | None, Parameter(metavar="COLUMN")] = None
    time: Annotated[str | None, Parameter(metavar="COLUMN")] = None
    independent: bool = False
    score: Literal["error", "balanced"] | None = None
    drop_duplicates: bool = False
    seed: int = 0


def curve(
    table: Place,
    /,
    *,
    row_options: RowOptions = RowOptions(),
    output: Output = None,
    target_error: str | None = None,
    model: Annotated[str | None, Parameter(metavar="NAME")] = None,
    rows: Annotated[Place | None, Parameter(metavar="FILE.csv")] = None,
    label_cost: Annotated[float | None, Parameter(metavar="AMOUNT")] = None,
    scale: Literal["auto", "none", "standard", "unit"] = "auto",
    rules: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    n_samples: Annotated[list[int] | None, Parameter(consume_multiple=True)] = None,
    json: bool = False,
    file: FileOptions = FileOptions(),
    options: RunOptions = RunOptions(),
) -> None:
    """Will more data help, and how much is enough? A table's exact learning curve, and a forecast.

    Example: nnscale curve cells.csv --target diagnosis --target-error 5%

    Parameters
    ----------
    table
        CSV or other delimited text, Excel, Parquet, JSON Lines, ARFF, LIBSVM, .npy, .npz or Zarr.
    output
        The Zarr store. By default it is named after the table.
    target_error
        Say how much data reaches this error, such as 0.05 or 5%.
    model
        Answer for boosting, logistic, or your own classifier as module:name. It is fitted at each size.
    rows
        Write each row's suspicion, suggested label and Shapley value to this CSV file.
    label_cost
        The price of one label, to put on the advice.
    scale
        auto uses the better of raw and standardised features. unit gives cosine distance, for embeddings.
    rules
        For example 1-NN 5-NN. By default, 1-NN.
    n_samples
        Training sizes. By default, two per doubling.
    json
        Print one JSON object.
    """
    from nnscale_dask.jobs.assess import FileCurveSpec, assessment_job
    from nnscale_dask.report import answer
    from nnscale_dask.report.finding_text import in_words
    from nnscale_dask.spec import validated

    given = vars(file) | vars(row_options)
    given |= {"table": table, "target_error": target_error, "model": model, "label_cost": label_cost}
    given |= {"scale": scale, "rules": rules, "n_samples": n_samples}
    spec = validated(FileCurveSpec, {key: value for key, value in given.items() if value is not None})
    scores_file = rows and rows_path(rows, [spec.table, spec.labels])
    sys.path.append(os.getcwd())  # As for a script, a model's module may lie here.
    job, assessment = assessment_job(spec.table, spec, whole=bool(rows))
    store = job.use_store(output, PurePath(table).name.partition(".")[0] + "-curve")
    show = note if json else say
    show("Data check")
    for finding in answer.stored_findings(job.attributes):
        if json or not answer.is_in_the_answer(finding):
            show(f"- {in_words(finding)}")
    result = run(job, "curve:curve", spec, options)
    paths = write_beside(store, result, spec.target_error)
    if scores_file:
        paths["rows"] = write_rows(scores_file, assessment)
    if json:
        print_json(answer.summary(result, spec.target_error) | paths)
    else:
        say("\n".join(["", *answer.Wording(result, spec.target_error).sentences()]))
        show_paths(paths)
