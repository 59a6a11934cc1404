"""nnscale simulate"""

from pathlib import Path
from typing import TYPE_CHECKING

from ..display import say, show_table
from .running import Output, RunOptions, print_json, run

if TYPE_CHECKING:
    import xarray as xr

    from nnscale_dask.jobs.cluster import ClusterSettings


def show_study(study: "xr.Dataset", paths: dict[str, str], *, as_json: bool) -> None:
    from nnscale_dask import schema
    from nnscale_dask.report.study_text import fit_table, records, remarks

    if as_json:
        print_json(paths | {"fits": records(study, schema.CURVE), "cells": records(study, schema.CELL)})
        return
    show_table(fit_table(study))
    for sentence in remarks(study):
        say(sentence)
    for name, path in paths.items():
        say(f"{name.capitalize()}: {path}")


def simulate(
    spec: str,
    /,
    *,
    output: Output = None,
    quick: bool = False,
    seed: int | None = None,
    json: bool = False,
    options: RunOptions = RunOptions(),
) -> None:
    """Measure error against sample size on a known problem, and fit the power law.

    Repeating the command resumes it. A spec with more sizes, dimensions or precision extends it.

    Parameters
    ----------
    spec
        A preset (paper, grid), or a TOML file.
    output
        The Zarr store. By default it is named after the spec.
    quick
        Run the laptop-size version in the spec's quick table.
    seed
        Replace the spec's seed.
    json
        Print one JSON object.
    """
    from nnscale_dask.jobs.study import Study
    from nnscale_dask.spec import load_spec

    grid = load_spec(spec, quick=quick, seed=seed)
    study = Study(grid)
    store = study.use_store(output, Path(spec).stem + "-quick" * quick)

    def flow(cluster: "ClusterSettings") -> None:
        from ..study import simulate

        simulate(str(store), grid, cluster)

    run(study, flow, options, prefect=True)
    from nnscale_dask.report.curves import save_curves

    result, figure = store.open().load(), store.beside(".png")
    save_curves(result, figure)
    show_study(result, {"store": str(store), "figure": str(figure)}, as_json=json)
