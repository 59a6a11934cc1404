"""The flow of a Monte Carlo study."""

from nnscale_dask.jobs.study import Study
from nnscale_dask.report.study.terminal import fit_table
from nnscale_dask.specs.cluster import ClusterSettings
from nnscale_dask.specs.study import StudySpec, load_spec

from .artifacts import publish_table
from .tasks import job_flow, run_stages


@job_flow
def simulate(
    store: str, spec: StudySpec | str = "paper", cluster: ClusterSettings = ClusterSettings()
) -> str:
    """Measure a grid of error rates and fit the power law. Running it again resumes it.

    Args:
        store: Where to write the Zarr store: an absolute path, or s3://BUCKET/NAME.
        spec: The grid; or a preset's name, or a spec file.
        cluster: Where Dask runs.
    """
    grid = load_spec(spec.strip()) if isinstance(spec, str) else spec
    study = run_stages(lambda: Study(grid), store, cluster, "fit-power-law")
    publish_table("power-law", fit_table(study), "Fitted exponents beside theory")
    return store.strip()
