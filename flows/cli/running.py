"""Options that mean the same in every command, and running a job under them."""

import gc
import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from nnscale_dask.specs.base import Settings
from nnscale_dask.specs.cluster import ClusterSettings, load_cluster

from ..display import note
from .options import Place, given, options_of

if TYPE_CHECKING:
    from nnscale_dask.jobs.job import Job, Result

_ClusterOptions: Any = options_of(
    ClusterSettings,
    ("workers", "memory_limit", "scheduler", "tls_ca_file", "tls_cert", "tls_key"),
    "Where it runs",
)


@Parameter(name="*", group="Where it runs")
@dataclass(frozen=True)
class RunOptions:
    """
    Parameters
    ----------
    cluster
        A TOML file of these settings, or of a cluster class such as SLURM's. By default, NNSCALE_CLUSTER.
    prefect
        Run as a Prefect flow. This is the default for simulate only.
    """

    dask: _ClusterOptions = _ClusterOptions()
    cluster: Place | None = None
    prefect: Annotated[bool | None, Parameter(negative="--no-prefect")] = None

    def settings(self) -> ClusterSettings:
        return load_cluster(self.cluster, **given(self.dask))


def run(
    job: "Job[Result]", flow: str, spec: Settings, options: RunOptions, *, prefect: bool = False
) -> "Result":
    """Finish the job, by itself or through its flow. Bad input fails before anything starts."""
    from nnscale_dask.paths import storage_faults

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
            compute(job, cluster, is_cluster_needed=False)
            return job.finish()
    except (OSError, MemoryError) as error:  # A full disk, or a lost cluster.
        cause = str(error) or "Out of memory"
        note(f"error: {cause}. Finished work is saved: fix that, and repeat the command to resume.")
        sys.exit(1)


def print_json(result: Mapping[str, object]) -> None:
    print(json.dumps(dict(result), allow_nan=False))
