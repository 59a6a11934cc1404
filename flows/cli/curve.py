"""nnscale curve"""

import json as json_module
from pathlib import PurePath
from typing import Annotated, Literal

from cyclopts import Parameter

from ..display import note, say, show_paths
from .files import FileOptions
from .outputs import write_beside
from .report import error_rate
from .running import Output, Place, RunOptions, print_json, run


def curve(
    table: Place,
    /,
    *,
    target: str | None = None,
    labels: Place | None = None,
    output: Output = None,
    target_error: str | None = None,
    scale: Literal["auto", "none", "standard", "unit"] = "auto",
    drop_duplicates: bool = False,
    rules: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    n_samples: Annotated[list[int] | None, Parameter(consume_multiple=True)] = None,
    seed: int = 0,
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
    target
        The label column: a name, a position from 1, or last.
    labels
        A file with the labels, in place of --target.
    output
        The Zarr store. By default it is named after the table.
    target_error
        Say how many rows reach this error, such as 0.05 or 5%.
    scale
        auto uses the better of raw and standardised features. unit gives cosine distance, for embeddings.
    drop_duplicates
        Keep one of the rows that share features and label.
    rules
        For example 1-NN 5-NN. By default, 1-NN.
    n_samples
        Training sizes. By default, two per doubling.
    seed
        For the jackknife groups, and the blocks of small sizes.
    json
        Print one JSON object.
    """
    from nnscale_dask.jobs.file_curve import FileCurveSpec, file_curve
    from nnscale_dask.report.table_text import sentences, summary
    from nnscale_dask.spec import validated

    wanted = None if target_error is None else error_rate(target_error)
    given = vars(file) | {
        "table": table,
        "target": target,
        "labels": labels,
        "scale": scale,
        "drop_duplicates": drop_duplicates,
        "rules": rules,
        "n_samples": n_samples,
        "seed": seed,
    }
    spec = validated(FileCurveSpec, {key: value for key, value in given.items() if value is not None})
    job = file_curve(spec)
    store = job.use_store(output, PurePath(table).name.partition(".")[0] + "-curve")
    show = note if json else say
    show("Data check")
    for line in json_module.loads(job.attributes["data_check"])["notes"]:
        show(f"- {line}")
    result = run(job, "curve:curve", spec, options)
    paths = write_beside(store, result, wanted)
    if json:
        print_json(summary(result, wanted) | paths)
    else:
        say("\n".join(["", *sentences(result, wanted)]))
        show_paths(paths)
