"""Computing an open job, the same way inside and outside Prefect."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import PurePath

from nnscale_dask.jobs.cluster import connect
from nnscale_dask.jobs.job import Job, Progress
from nnscale_dask.jobs.runner import run_units
from nnscale_dask.specs.cluster import ClusterSettings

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
    with ExitStack() as stack:
        if cluster:
            from distributed import span

            client = stack.enter_context(connect(cluster))
            stack.enter_context(span(f"{job.attributes['kind']} {PurePath(str(job.store)).name}"))
            note(f"Dask dashboard: {client.dashboard_link}")
            on_dashboard(client.dashboard_link)
        show = stack.enter_context(progress_display())

        def report(progress: Progress) -> None:
            show(progress)
            on_progress(progress)

        run_units(job, report, wait_seconds=(cluster or ClusterSettings()).wait_seconds)
