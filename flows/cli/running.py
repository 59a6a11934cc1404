"""Options that mean the same in every command, and running a job under them."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from ..display import note

if TYPE_CHECKING:
    import xarray as xr

    from nnscale_dask.jobs.cluster import ClusterSettings
    from nnscale_dask.jobs.runner import Job

Output = Annotated[str | None, Parameter(name=["--output", "-o"])]


@Parameter(name="*", group="Where it runs")
@dataclass(frozen=True)
class RunOptions:
    """
    Parameters
    ----------
    workers
        Start a Dask cluster of this many worker processes.
    memory_limit
        Memory per local worker, for example 2GB.
    scheduler
        Use the Dask scheduler at this address.
    prefect
        Run as a Prefect flow. This is the default for simulate only.
    """

    workers: int | None = None
    memory_limit: str | None = None
    scheduler: str | None = None
    prefect: Annotated[bool | None, Parameter(negative="--no-prefect")] = None

    def cluster(self) -> "ClusterSettings":
        from nnscale_dask.jobs.cluster import ClusterSettings
        from nnscale_dask.spec import validated

        given = {key: value for key, value in vars(self).items() if value is not None and key != "prefect"}
        return validated(ClusterSettings, given)


def run(
    job: "Job", flow: Callable[["ClusterSettings"], Any], options: RunOptions, *, prefect: bool = False
) -> "xr.Dataset":
    """Finish the job, by itself or through its flow. Bad input fails before anything starts."""
    from ..execution import compute
    from ..server import prefect_api

    cluster = options.cluster()
    uses_prefect = prefect if options.prefect is None else options.prefect
    try:
        with job:
            note(f"Store: {job.store}")
            if not uses_prefect:
                compute(job, cluster if cluster.model_fields_set else None)
                return job.finish()
        with prefect_api(job.warm_up):
            flow(cluster)
        assert job.store is not None
        return job.store.open()
    except KeyboardInterrupt:
        note("Stopped. Finished work is saved: repeat the command to resume.")
        sys.exit(130)
    except OSError as error:  # A full disk, or a scheduler that does not answer.
        note(f"error: {error}. Finished work is saved: fix that, and repeat the command to resume.")
        sys.exit(1)


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False))
