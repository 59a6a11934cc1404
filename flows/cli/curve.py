"""nnscale curve"""

import os
import sys
from pathlib import PurePath
from typing import Annotated, Any

from cyclopts import Parameter

from nnscale_dask.specs.base import validated
from nnscale_dask.specs.curve import AssessSpec, FileCurveSpec
from nnscale_dask.specs.reading import FileOptions

from ..display import note, say, show_paths
from .options import Output, Place, Reading, given, options_of, own_fields
from .outputs import rows_path, write_beside, write_file
from .running import RunOptions, print_json, run

_Settings: Any = options_of(AssessSpec, own_fields(AssessSpec, FileOptions))


def curve(
    table: Place,
    /,
    *,
    settings: _Settings = _Settings(),
    output: Output = None,
    rows: Annotated[Place | None, Parameter(metavar="FILE.csv")] = None,
    json: bool = False,
    verbose: bool = False,
    reading: Reading = Reading(),
    options: RunOptions = RunOptions(),
) -> None:
    """Will more data help, and how much is enough? The best model's learning curve, and a forecast.

    Example: nnscale curve cells.csv --target diagnosis --target-error 5%

    Parameters
    ----------
    table
        A table of any format that the manual lists, such as CSV, Excel, Parquet or Zarr.
    output
        The Zarr store. By default it is named after the table.
    rows
        Write the rows to this CSV file, likeliest wrong label first, each with a suggestion and its Shapley value.
    json
        Print one JSON object.
    verbose
        Also print the whole data check, other options and models, the exact curve of 1-NN, the back-test and the floor.
    """
    from nnscale_dask.diagnostics.row_table import row_table
    from nnscale_dask.forecasting.conclusion import answer_of, stored_findings
    from nnscale_dask.jobs.assessing import assessment_job
    from nnscale_dask.report.export import to_csv
    from nnscale_dask.report.findings.words import in_words
    from nnscale_dask.report.table.plain_data import stored_check, summary
    from nnscale_dask.report.table.wording import Wording, is_in_the_answer

    spec = validated(FileCurveSpec, given(settings, reading) | {"table": table})
    scores_file = rows and rows_path(rows, [spec.table, spec.labels, spec.picks])
    sys.path.append(os.getcwd())  # As for a script, a model's module may lie here.
    job, assessment = assessment_job(spec.table, spec, whole=bool(rows))
    store = job.use_store(output, PurePath(table).name.partition(".")[0] + "-curve")
    if json or verbose:
        show = note if json else say
        show("Data check")
        for finding in stored_findings(job.attributes):
            if json or not is_in_the_answer(finding):
                show(f"- {in_words(finding)}")
        show("")
    result = run(job, "curve:curve", spec, options)
    paths = write_beside(store, result)
    if scores_file:
        write_file(scores_file, [to_csv(row_table(assessment, job.measurement.model_of(result)))])
        paths["rows"] = str(scores_file)
    if spec.pick:
        paths["picks"] = result.attrs["picks_file"]
    answer = answer_of(result)
    if json:
        print_json(summary(answer, stored_check(result.attrs)) | paths)
        return
    wording = Wording(answer)
    say("\n".join([*wording.sentences(), *(wording.details() if verbose else ())]))
    show_paths(paths)
