"""The flow of a Monte Carlo study."""

from collections.abc import Mapping

import xarray as xr

from nnscale_dask.api.study_job import study_job
from nnscale_dask.io.store.zarr_store import Store
from nnscale_dask.jobs.study import Study
from nnscale_dask.report.study.terminal import fit_table
from nnscale_dask.specs.cluster import ClusterSettings
from nnscale_dask.specs.study import StudySpec, load_spec

from .artifacts import publish_table
from .cli.outputs import write_beside
from .job_flow import job_flow
from .parameters import StorePath, StudyGiven, as_text
from .tasks import handover, run_stages


def _job(spec: StudyGiven) -> Study:
    if isinstance(spec, Mapping):
        return study_job(spec)
    return Study(spec if isinstance(spec, StudySpec) else load_spec(str(as_text(spec))))


def _report(store: Store, study: xr.Dataset) -> None:
    if not handover.get():  # A command writes the report itself.
        write_beside(store, study)
    publish_table("power-law", fit_table(study), "Fitted exponents beside theory")


@job_flow
def simulate(
    store: StorePath, spec: StudyGiven = "paper", cluster: ClusterSettings = ClusterSettings()
) -> str:
    """Measure a grid of error rates, fit the power law, and write the report. Running it again resumes it.

    Args:
        store: Where to write the Zarr store: an absolute path, or s3://BUCKET/NAME.
        spec: The grid; or a preset's name, or a spec file.
        cluster: Where Dask runs.
    """
    return run_stages(lambda: _job(spec), store, cluster, "fit-power-law", _report)
