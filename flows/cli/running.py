"""Options that mean the same in every command, and running a job under them."""

import gc
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from ..display import note

if TYPE_CHECKING:
    from nnscale_dask.jobs.cluster import ClusterSettings
    from nnscale_dask.jobs.job import Job, Result

if TYPE_CHECKING:
    Place = str
else:
    # Naming Path makes shells complete files. The value stays text, since Path would spoil s3://.
    Place = Annotated[str | Path, Parameter(metavar="PATH")]
Output = Annotated[Place | None, Parameter(name=["--output", "-o"], metavar="PATH")]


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
    tls_ca_file
        For a tls:// scheduler, the authority's certificate.
    tls_cert
        This client's certificate.
    tls_key
        Its key, unless the certificate's file holds it.
    cluster
        A TOML file of these settings, or of a cluster class such as SLURM's. By default, NNSCALE_CLUSTER.
    prefect
        Run as a Prefect flow. This is the default for simulate only.
    """

    workers: int | None = None
    memory_limit: str | None = None
    scheduler: str | None = None
    tls_ca_file: Place | None = None
    tls_cert: Place | None = None
    tls_key: Place | None = None
    cluster: Place | None = None
    prefect: Annotated[bool | None, Parameter(negative="--no-prefect")] = None

    def settings(self) -> "ClusterSettings":
        from nnscale_dask.jobs.cluster import load_cluster

        given = {key: value for key, value in vars(self).items() if key not in ("cluster", "prefect")}
        return load_cluster(self.cluster, **given)


def run(job: "Job[Result]", flow: str, spec: Any, options: RunOptions, *, prefect: bool = False) -> "Result":
    """Finish the job, by itself or through its flow. Bad input fails before anything starts."""
    from nnscale_dask.io.paths import storage_faults

    from ..execution import compute

    cluster = options.settings()
    gc.freeze()  # What is imported by now lasts, so it need not be scanned at exit.
    try:
        with storage_faults(), job:
            note(f"Writing {job.store}")
            if prefect if options.prefect is None else options.prefect:
                from ..server import run_flow

                if (result := run_flow(flow, job, spec, cluster)) is not None:
                    return result
            compute(job, cluster if cluster.is_given else None)
            return job.finish()
    except (OSError, MemoryError) as error:  # A full disk, or a lost cluster.
        cause = str(error) or "Out of memory"
        note(f"error: {cause}. Finished work is saved: fix that, and repeat the command to resume.")
        sys.exit(1)


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False))
