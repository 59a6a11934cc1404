"""The flows that answer a file of queries. Running one again resumes it."""

from nnscale_dask.jobs.queries import QueryJob
from nnscale_dask.specs.cluster import ClusterSettings
from nnscale_dask.specs.queries import DensitySpec, NeighborsSpec, PredictSpec

from .job_flow import job_flow
from .parameters import DensityGiven, NeighborsGiven, PredictGiven, StorePath, as_spec
from .tasks import run_stages


@job_flow
def neighbors(store: StorePath, spec: NeighborsGiven, cluster: ClusterSettings = ClusterSettings()) -> str:
    """Find each query's exact nearest reference rows.

    Args:
        store: Where to write the Zarr store: an absolute path, or s3://BUCKET/NAME.
        spec: The files, and what to compute.
        cluster: Where Dask runs.
    """
    return run_stages(lambda: QueryJob(as_spec(NeighborsSpec, spec)), store, cluster)


@job_flow
def density(store: StorePath, spec: DensityGiven, cluster: ClusterSettings = ClusterSettings()) -> str:
    """Estimate the log density at each query with a Parzen window.

    Args:
        store: Where to write the Zarr store: an absolute path, or s3://BUCKET/NAME.
        spec: The files, and what to compute.
        cluster: Where Dask runs.
    """
    return run_stages(lambda: QueryJob(as_spec(DensitySpec, spec)), store, cluster)


@job_flow
def predict(store: StorePath, spec: PredictGiven, cluster: ClusterSettings = ClusterSettings()) -> str:
    """Predict each query's class or value, by its neighbours or by Parzen windows.

    Args:
        store: Where to write the Zarr store: an absolute path, or s3://BUCKET/NAME.
        spec: The files, and what to compute.
        cluster: Where Dask runs.
    """
    return run_stages(lambda: QueryJob(as_spec(PredictSpec, spec)), store, cluster)
