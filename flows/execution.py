"""Computing an open job, the same way inside and outside Prefect."""

from collections.abc import Callable
from contextlib import nullcontext

from nnscale_dask.jobs.cluster import ClusterSettings, connect
from nnscale_dask.jobs.runner import Job, Progress, run_units

from .display import note, progress_display


def compute(
    job: Job,
    cluster: ClusterSettings | None,
    on_dashboard: Callable[[str], None] = lambda _: None,
    on_progress: Callable[[Progress], None] = lambda _: None,
) -> None:
    """On local threads if `cluster` is None. A finished job starts no cluster."""
    if job.is_computed:
        return
    with nullcontext() if cluster is None else connect(cluster) as client:
        if client:
            note(f"Dask dashboard: {client.dashboard_link}")
            on_dashboard(client.dashboard_link)
        with progress_display() as show:

            def report(progress: Progress) -> None:
                show(progress)
                on_progress(progress)

            run_units(job, report)
