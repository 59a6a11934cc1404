"""Computing an open job, the same way inside and outside Prefect."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import PurePath

from nnscale_dask.jobs.job import Job, Progress
from nnscale_dask.jobs.runner import run_units
from nnscale_dask.pairwise.reduction import active_client
from nnscale_dask.specs.cluster import ClusterSettings

from .display import note, progress_display


def compute(
    job: Job,
    cluster: ClusterSettings,
    on_dashboard: Callable[[str], None] = lambda _: None,
    on_progress: Callable[[Progress], None] = lambda _: None,
    *,
    is_cluster_needed: bool = True,
) -> None:
    """On the cluster that is given, or else the active client. With neither, on a local cluster or on threads.

    A finished job starts no cluster.
    """
    if job.is_computed:
        return
    with ExitStack() as stack:
        client = active_client()
        if cluster.is_given or (is_cluster_needed and not client):
            from nnscale_dask.jobs.cluster import connect

            # A flow in another thread must not borrow a cluster that ends with this one.
            client = stack.enter_context(connect(cluster, job.store, for_all_threads=False))
        if client:
            from distributed import span

            stack.enter_context(span(f"{job.attributes['kind']} {PurePath(str(job.store)).name}"))
            note(f"Dask dashboard: {(link := client.dashboard_link)}")
            on_dashboard(link)
        show = stack.enter_context(progress_display())

        def report(progress: Progress) -> None:
            show(progress)
            on_progress(progress)

        run_units(job, report, wait_seconds=cluster.wait_seconds)
