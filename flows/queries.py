"""The flows that answer a file of queries. Running one again resumes it."""

from nnscale_dask.jobs.queries import QueryJob
from nnscale_dask.specs.cluster import ClusterSettings
from nnscale_dask.specs.queries import DensitySpec, NeighborsSpec, PredictSpec

from .tasks import job_flow, run_stages


@job_flow
def neighbors(store: str, spec: NeighborsSpec, cluster: ClusterSettings = ClusterSettings()) -> str:
    """Find each query's exact nearest reference rows.

    Args:
        store: Where to write the Zarr store: an absolute path, or s3://BUCKET/NAME.
        spec: The files, and what to compute.
        cluster: Where Dask runs.
    """
    run_stages(lambda: QueryJob(spec), store, cluster)
    return store.strip()


@job_flow
def density(store: str, spec: DensitySpec, cluster: ClusterSettings = ClusterSettings()) -> str:
    """Estimate the log density at each query with a Parzen window.

    Args:
        store: Where to write the Zarr store: an absolute path, or s3://BUCKET/NAME.
        spec: The files, and what to compute.
        cluster: Where Dask runs.
    """
    run_stages(lambda: QueryJob(spec), store, cluster)
    return store.strip()


@job_flow
def predict(store: str, spec: PredictSpec, cluster: ClusterSettings = ClusterSettings()) -> str:
    """Predict each query's class or value, by its neighbours or by Parzen windows.

    Args:
        store: Where to write the Zarr store: an absolute path, or s3://BUCKET/NAME.
        spec: The files, and what to compute.
        cluster: Where Dask runs.
    """
    run_stages(lambda: QueryJob(spec), store, cluster)
    return store.strip()
