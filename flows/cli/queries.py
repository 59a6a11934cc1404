"""nnscale neighbors, density and predict"""

import json
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from ..display import note, say
from .files import FileOptions
from .outputs import export_path, write_answers
from .running import Output, Place, RunOptions, print_json, run

Numbers = Annotated[list[float] | None, Parameter(consume_multiple=True)]


@Parameter(name="*")
@dataclass(frozen=True)
class Files:
    """
    Parameters
    ----------
    reference
        The reference rows: Zarr, Parquet or .npy of any size, or another table that fits in memory.
    queries
        The queries. Without them, each reference row is one and leaves itself out.
    output
        The Zarr store, by default named after the queries. Repeating the command resumes it.
    target
        The reference's label column (a name, a position from 1, or last), or label array in a Zarr group.
    scale
        Learnt on the reference: none, standard, unit (length one), or auto, which takes the better of the first two.
        By default none, but predict takes auto for a table with text or dates.
    export
        Also write the answers, with the input's ids, to this .csv or .parquet file.
    json
        Print one JSON object.
    """

    reference: Place
    queries: Place | None = None
    _: KW_ONLY
    output: Output = None
    target: str | None = None
    scale: Literal["auto", "none", "standard", "unit"] | None = None
    export: Place | None = None
    reading: FileOptions = FileOptions()
    json: bool = False


@Parameter(name="*", group="Neighbours")
@dataclass(frozen=True)
class NeighborOptions:
    """
    Parameters
    ----------
    n_neighbors
        How many neighbours.
    metric
        The distance.
    p
        The Minkowski power.
    period
        Wrap distances around a box of this size, or of one size per feature.
    """

    n_neighbors: Annotated[int, Parameter(alias="-k")] = 1
    metric: Literal["euclidean", "manhattan", "chebyshev", "minkowski", "cosine"] = "euclidean"
    p: Annotated[float | None, Parameter(alias="-p")] = None
    period: Numbers = None


@Parameter(name="*", group="Parzen windows")
@dataclass(frozen=True)
class WindowOptions:
    """
    Parameters
    ----------
    bandwidth
        The Gaussian's standard deviation, the hypercube's side or the Epanechnikov radius; or one per feature;
        or a method: cv (the default), scott, silverman, volume or width.
    window
        The window's shape.
    """

    bandwidth: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None
    window: Literal["gaussian", "hypercube", "epanechnikov"] = "gaussian"

    def settings(self) -> dict[str, Any]:
        if not self.bandwidth:
            return {"window": self.window}
        is_method = self.bandwidth[0].isalpha()
        return {"bandwidth": self.bandwidth[0] if is_method else self.bandwidth, "window": self.window}


@Parameter(name="*")
@dataclass(frozen=True)
class LabelOptions:
    """
    Parameters
    ----------
    labels
        A file with the reference's labels, in place of --target.
    reduce
        Shrink the labelled reference first, in memory: Wilson's editing, Hart's condensing, or prototypes.
    """

    labels: Place | None = None
    reduce: Literal["edit", "condense", "quantize"] | None = None


def _answer(kind: str, files: Files, settings: dict[str, Any], options: RunOptions) -> None:
    from nnscale_dask.jobs.queries import QueryJob
    from nnscale_dask.jobs.query_specs import SPECS
    from nnscale_dask.spec import validated

    inputs = {key: value for key, value in vars(files.reading).items() if value is not None}
    inputs |= {"reference": files.reference, "queries": files.queries, "target": files.target}
    spec = validated(SPECS[kind], inputs | {"scale": files.scale} | settings)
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
        findings = json.loads(job.attributes["findings"])
        print_json(about | score | {"export": str(export) if export else None, "findings": findings})
        return
    say(f"Wrote {', '.join(variables)} for {sizes['query']:,} queries to {store}")
    if score:
        from nnscale_dask.report.answers import score_sentence

        say(score_sentence(score, leaves_one_out=spec.queries is None))
    if export:
        say(f"Table: {export}")
    else:
        say("For a CSV or Parquet file, repeat the command with --export FILE.csv")


def neighbors(
    files: Files, *, search: NeighborOptions = NeighborOptions(), options: RunOptions = RunOptions()
) -> None:
    """Find each query's exact nearest reference rows.

    Example: nnscale neighbors reference.parquet queries.parquet -k 10 -o found.zarr
    """
    _answer("neighbors", files, vars(search), options)


def density(
    files: Files,
    *,
    parzen: WindowOptions = WindowOptions(),
    labelled: LabelOptions = LabelOptions(),
    options: RunOptions = RunOptions(),
) -> None:
    """Estimate the log density at each query with a Parzen window.

    Example: nnscale density reference.npy queries.npy --bandwidth 0.3
    """
    _answer("density", files, parzen.settings() | vars(labelled), options)


def predict(
    files: Files,
    *,
    method: Literal["knn", "parzen"] | None = None,
    search: NeighborOptions = NeighborOptions(),
    weights: Annotated[
        Literal["uniform", "distance", "samworth"] | None, Parameter(group="Neighbours")
    ] = None,
    parzen: WindowOptions = WindowOptions(),
    labelled: LabelOptions = LabelOptions(),
    options: RunOptions = RunOptions(),
) -> None:
    """Classify each query, with the posterior of every class.

    Example: nnscale predict train.csv test.csv --target label -k 5

    Parameters
    ----------
    method
        By default knn, or parzen if a bandwidth or window is given.
    weights
        Of the votes: equal (the default), by inverse distance, or Samworth's optimal weights by rank.
    """
    _answer(
        "predict",
        files,
        {"method": method, "weights": weights} | vars(search) | parzen.settings() | vars(labelled),
        options,
    )
