"""nnscale neighbors, density and predict"""

import json
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from nnscale_dask.specs.base import validated
from nnscale_dask.specs.queries import SPECS, DensitySpec, NeighborsSpec, PredictSpec, QueryFiles

from ..display import note, say
from .options import Output, Place, Reading, given, options_of, own_fields
from .outputs import export_path, write_answers
from .running import RunOptions, print_json, run

_Columns: Any = options_of(QueryFiles, ("target", "scale"))
_Search: Any = options_of(NeighborsSpec, own_fields(NeighborsSpec, QueryFiles), "Neighbours")
_Windows: Any = options_of(DensitySpec, ("bandwidth", "window"), "Parzen windows")
_Labels: Any = options_of(DensitySpec, ("labels", "task", "reduce"))
_Method: Any = options_of(PredictSpec, own_fields(PredictSpec, DensitySpec, NeighborsSpec))


@Parameter(name="*")
@dataclass(frozen=True)
class Files:
    """
    Parameters
    ----------
    output
        The Zarr store, by default named after the queries. Repeating the command resumes it.
    export
        Also write the answers, with the input's ids, to this .csv or .parquet file.
    json
        Print one JSON object.
    """

    reference: Annotated[Place, Parameter(help=QueryFiles.model_fields["reference"].description)]
    queries: Annotated[Place | None, Parameter(help=QueryFiles.model_fields["queries"].description)] = None
    _: KW_ONLY
    output: Output = None
    columns: _Columns = _Columns()
    export: Place | None = None
    reading: Reading = Reading()
    json: bool = False


def _answer(kind: str, files: Files, settings: dict[str, Any], options: RunOptions) -> None:
    from nnscale_dask.jobs.queries import QueryJob

    if (words := settings.get("bandwidth")) and words[0].isalpha():  # A method, and not numbers.
        settings = settings | {"bandwidth": words[0]}
    inputs = {"reference": files.reference, "queries": files.queries}
    spec = validated(SPECS[kind], inputs | given(files.columns, files.reading) | settings)
    export = files.export and export_path(
        files.export, [spec.reference, spec.queries, settings.get("labels")]
    )
    job = QueryJob(spec)
    for line in job.notes:
        note(line)
    store = job.use_store(files.output, f"{Path(files.queries or files.reference).stem}-{kind}")
    result = run(job, f"queries:{kind}", spec, options)
    if export:
        write_answers(export, store, store.open())
    variables, sizes, score = result
    if files.json:
        about = {"store": str(store), "variables": variables, "sizes": sizes}
        if "task" in job.attributes:
            about["task"] = job.attributes["task"]
        findings = json.loads(job.attributes["findings"])
        print_json(about | score | {"export": str(export) if export else None, "findings": findings})
        return
    say(f"Wrote {', '.join(variables)} for {sizes['query']:,} queries to {store}")
    if score:
        from nnscale_dask.report.query_results import score_sentence

        say(score_sentence(score, leaves_one_out=spec.queries is None))
    if export:
        say(f"Table: {export}")
    else:
        say("For a CSV or Parquet file, repeat the command with --export FILE.csv")


def neighbors(files: Files, *, search: _Search = _Search(), options: RunOptions = RunOptions()) -> None:
    """Find each query's exact nearest reference rows.

    Example: nnscale neighbors reference.parquet queries.parquet -k 10 -o found.zarr
    """
    _answer("neighbors", files, given(search), options)


def density(
    files: Files,
    *,
    parzen: _Windows = _Windows(),
    labelled: _Labels = _Labels(),
    options: RunOptions = RunOptions(),
) -> None:
    """Estimate the log density at each query with a Parzen window.

    Example: nnscale density reference.npy queries.npy --bandwidth 0.3
    """
    _answer("density", files, given(parzen, labelled), options)


def predict(
    files: Files,
    *,
    method: _Method = _Method(),
    search: _Search = _Search(),
    parzen: _Windows = _Windows(),
    labelled: _Labels = _Labels(),
    options: RunOptions = RunOptions(),
) -> None:
    """Predict each query's class, with the posterior of every class, or its value of a numeric target.

    Example: nnscale predict train.csv test.csv --target label -k 5
    """
    _answer("predict", files, given(method, search, parzen, labelled), options)
