"""nnscale simulate"""

from pathlib import Path
from typing import TYPE_CHECKING

from ..display import say, show_paths, show_table
from .options import Output, Place
from .outputs import write_beside
from .running import RunOptions, print_json, run

if TYPE_CHECKING:
    import xarray as xr

    from nnscale_dask.simulation.budget import Budget


def show_study(study: "xr.Dataset", paths: dict[str, str], *, as_json: bool) -> None:
    from nnscale_dask.report.study.terminal import curve_dims, difference_table, fit_table, records, remarks

    if as_json:
        dims = curve_dims(study)
        print_json(paths | {"fits": records(study, dims), "cells": records(study, (*dims, "n_samples"))})
        return
    show_table(fit_table(study))
    if differences := difference_table(study):
        show_table(differences)
    for sentence in remarks(study):
        say(sentence)
    show_paths(paths)


def _show_budget(budget: "Budget", *, as_json: bool) -> None:
    if as_json:
        print_json(budget._asdict())
        return
    say(
        f"Cells: {budget.n_cells:,} ({budget.n_chunked_cells:,} in Dask chunks), in about {budget.n_units:,} units"
    )
    say(
        f"CPU hours: about {budget.cpu_hours:.2g}; {budget.cpu_hours_at_least:.2g} if every cell stops at once, "
        f"{budget.cpu_hours_at_most:.2g} if all hit the cap"
    )
    say(f"Memory: about {budget.worker_memory_bytes / 1e9:.1f} GB per worker")
    say(f"Store size: about {budget.store_bytes / 1e6:.0f} MB")


def simulate(
    spec: Place,
    /,
    *,
    output: Output = None,
    quick: bool = False,
    dry_run: bool = False,
    seed: int | None = None,
    json: bool = False,
    options: RunOptions = RunOptions(),
) -> None:
    """Measure error against sample size on a known problem, and fit the power law.

    Repeating the command resumes it. A spec with more sizes, dimensions or precision extends it.

    Example: nnscale simulate paper -o paper.zarr

    Parameters
    ----------
    spec
        A preset (paper, grid, regression), or a TOML file.
    output
        The Zarr store. By default it is named after the spec.
    quick
        Run the laptop-size version in the spec's quick table.
    dry_run
        Estimate CPU time, memory and store size, and compute nothing.
    seed
        Replace the spec's seed.
    json
        Print one JSON object.
    """
    from nnscale_dask.jobs.study import Study
    from nnscale_dask.simulation.budget import estimate_budget
    from nnscale_dask.specs.study import load_spec

    grid = load_spec(spec, quick=quick, seed=seed)
    study = Study(grid)
    if dry_run:
        _show_budget(estimate_budget(study.grid.cells.values()), as_json=json)
        return
    store = study.use_store(output, Path(spec).stem + "-quick" * quick)
    result = run(study, "study:simulate", grid, options, prefect=True)
    show_study(result, write_beside(store, result), as_json=json)
