"""nnscale neighbors, density and predict"""

import shlex
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from ..display import note, say
from .files import FileOptions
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
    json
        Print one JSON object.
    """

    reference: Place
    queries: Place | None = None
    _: KW_ONLY
    output: Output = None
    target: str | None = None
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
        widths = self.bandwidth or ["cv"]
        return {"bandwidth": widths[0] if widths[0].isalpha() else widths, "window": self.window}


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
    spec = validated(SPECS[kind], inputs | settings)
    job = QueryJob(spec)
    for line in job.notes:
        note(line)
    store = job.use_store(files.output, f"{Path(files.queries or files.reference).stem}-{kind}")
    result = run(job, f"queries:{kind}", spec, options)
    if files.json:
        print_json({"store": str(store), "variables": sorted(map(str, result)), "sizes": dict(result.sizes)})
    else:
        say(
            f"Wrote {' and '.join(sorted(map(str, result)))} for {result.sizes['query']:,} queries to {store}"
        )
        say(f"For a CSV file: nnscale report {shlex.quote(str(store))} --csv .")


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
    """
    method = method or ("parzen" if parzen != WindowOptions() else "knn")
    if (parzen if method == "knn" else search) not in (WindowOptions(), NeighborOptions()):
        raise ValueError(f"Some of these options do not apply to --method {method}. Drop them.")
    _answer("predict", files, {"method": method} | vars(search) | parzen.settings() | vars(labelled), options)
