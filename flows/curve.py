"""The flow of a table's learning curve."""

from nnscale_dask.jobs.cluster import ClusterSettings
from nnscale_dask.jobs.file_curve import FileCurveSpec, file_curve
from nnscale_dask.report.table_text import forecast_table

from .artifacts import publish_table
from .tasks import job_flow, run_stages


@job_flow
def curve(store: str, spec: FileCurveSpec, cluster: ClusterSettings = ClusterSettings()) -> str:
    """Measure a table's learning curve and forecast it. Running it again resumes it.

    Args:
        store: Where to write the Zarr store: an absolute path, or s3://BUCKET/NAME.
        spec: The files, and what to compute.
        cluster: Where Dask runs.
    """
    result = run_stages(lambda: file_curve(spec), store, cluster, "forecast")
    publish_table("forecast", forecast_table(result), "The error with more rows")
    return store
